//! Writing and reading usage rows.

use foldhash::HashMap;
use paystile_ledger::{ChargeOn, Credits, Ending};

use super::sql::{Bulk, INT, Sql, TEXT, sql, values};
use super::value::{Json, Row, Value};
use super::{Connection, StoreError, blocks, nodes};
use crate::model::{KeyId, UsageId, UsageRow};

/// The rows that are still to change. Its first term lets the index of outcomes serve it.
pub(super) const IS_OPEN: &str = "outcome <> 'served' AND outcome IN ('unknown', 'streaming')";

/// It has every column.
pub(super) static INSERT: Bulk = Bulk {
    text: "INSERT INTO usage {rows}",
    columns: &[
        ("seq", INT),
        ("tail", INT),
        ("chunk", INT),
        ("customer_id", INT),
        ("key_id", INT),
        ("plan", TEXT),
        ("route", TEXT),
        ("method", TEXT),
        ("path", TEXT),
        ("query", TEXT),
        ("client_ip", TEXT),
        ("idempotency_key", TEXT),
        ("status", INT),
        ("outcome", TEXT),
        ("reason", TEXT),
        ("units", TEXT),
        ("price", INT),
        ("charged", INT),
        ("forgiven", INT),
        ("duration_ms", INT),
        ("attempts", INT),
        ("labels", TEXT),
        ("cost", INT),
        ("trace_id", TEXT),
        ("refunded_at", INT),
        ("refunded", INT),
    ],
};

static REWRITE: Bulk = Bulk {
    text: "UPDATE usage SET status = @status, outcome = @outcome, reason = @reason, units = @units, price = @price,
           charged = @charged, forgiven = @forgiven, refunded_at = @refunded_at, duration_ms = @duration_ms,
           refunded = @refunded, cost = @cost {from} WHERE usage.seq = @seq AND usage.tail = @tail",
    columns: &[
        ("seq", INT),
        ("tail", INT),
        ("status", INT),
        ("outcome", TEXT),
        ("reason", TEXT),
        ("units", TEXT),
        ("price", INT),
        ("charged", INT),
        ("forgiven", INT),
        ("refunded_at", INT),
        ("duration_ms", INT),
        ("refunded", INT),
        ("cost", INT),
    ],
};

pub(super) const SELECT: &str = "SELECT seq, tail, customer_id, key_id, plan, route, method, path, query, client_ip,
    idempotency_key, status, outcome, reason, units, price, charged, forgiven, refunded_at, duration_ms, attempts,
    labels, coalesce(cost, 0), CASE WHEN refunded_at IS NULL THEN 0 ELSE coalesce(refunded, charged) END, trace_id";

pub(super) fn insert(rows: &[UsageRow]) -> Sql<'_> {
    INSERT.of(rows.iter().map(values_of))
}

pub(super) fn values_of(row: &UsageRow) -> [Value<'_>; 26] {
    values![
        row.id.seq,
        row.id.tail,
        // Nothing reads `chunk`. Dropping it would rewrite every row of a released database.
        0_i64,
        row.customer_id,
        row.key_id.unwrap_or(KeyId::NONE),
        row.plan.as_str(),
        row.route.as_str(),
        row.method.as_str(),
        row.path.as_str(),
        row.query.as_deref(),
        row.client_ip.as_str(),
        row.idempotency_key.as_deref(),
        row.status,
        row.outcome,
        row.reason.as_deref(),
        row.units.as_ref().map(Json),
        row.price,
        row.charged,
        row.forgiven,
        row.duration_ms,
        row.attempts,
        row.labels.as_ref().map(Json),
        unless_zero(row.own_cost),
        row.trace_id.as_deref(),
        row.refunded_at,
        unless_zero(row.refunded),
    ]
}

pub(super) fn rewrite<'a>(rows: impl Iterator<Item = &'a UsageRow>) -> Sql<'a> {
    REWRITE.of(rows.map(|row| {
        values![
            row.id.seq,
            row.id.tail,
            row.status,
            row.outcome,
            row.reason.as_deref(),
            row.units.as_ref().map(Json),
            row.price,
            row.charged,
            row.forgiven,
            row.refunded_at,
            row.duration_ms,
            unless_zero(row.refunded),
            unless_zero(row.own_cost),
        ]
    }))
}

/// Does to the rows that are in blocks what [`rewrite`] does to those in the table. Returns how many they are.
pub(super) async fn rewrite_packed(
    connection: &mut Connection,
    rows: &HashMap<UsageId, UsageRow>,
) -> Result<u64, StoreError> {
    if rows.is_empty() || !connection.is_sqlite() {
        return Ok(0);
    }
    let seqs = Value::list(rows.keys().map(|id| id.seq));
    let in_table = sql!("SELECT seq FROM usage WHERE seq = ANY($1) ORDER BY seq", seqs);
    let in_table = connection.all(in_table, Row::take::<i64>).await?;
    let others = Vec::from_iter(rows.keys().copied().filter(|id| in_table.binary_search(&id.seq).is_err()));
    blocks::change_rows(connection, &others, |stored| {
        if let Some(row) = rows.get(&stored.id) {
            (stored.status, stored.outcome, stored.duration_ms) = (row.status, row.outcome, row.duration_ms);
            (stored.reason, stored.units) = (row.reason.clone(), row.units.clone());
            (stored.price, stored.charged, stored.forgiven) = (row.price, row.charged, row.forgiven);
            (stored.refunded_at, stored.refunded, stored.own_cost) =
                (row.refunded_at, row.refunded, row.own_cost);
        }
    })
    .await
}

fn unless_zero(credits: Credits) -> Option<Credits> {
    (!credits.is_zero()).then_some(credits)
}

pub(super) fn read(row: &mut Row) -> Result<UsageRow, StoreError> {
    let id = UsageId { seq: row.take()?, tail: row.take()? };
    Ok(UsageRow {
        id,
        time: id.time(),
        customer_id: row.take()?,
        key_id: Some(row.take()?).filter(|key| *key != KeyId::NONE),
        plan: row.take()?,
        route: row.take()?,
        method: row.take()?,
        path: row.take()?,
        query: row.take()?,
        client_ip: row.take()?,
        idempotency_key: row.take()?,
        status: row.take()?,
        outcome: row.take()?,
        reason: row.take()?,
        units: row.take::<Option<Json<_>>>()?.map(|units| units.0),
        price: row.take()?,
        charged: row.take()?,
        forgiven: row.take()?,
        refunded_at: row.take()?,
        duration_ms: row.take()?,
        attempts: row.take()?,
        labels: row.take::<Option<Json<_>>>()?.map(|labels| labels.0),
        own_cost: row.take()?,
        refunded: row.take()?,
        trace_id: row.take()?,
    })
}

/// In a transaction the rows stay locked, since a refund of many calls marks rows without their accounts' locks.
pub async fn rows(connection: &mut Connection, ids: &[UsageId]) -> Result<Vec<UsageRow>, StoreError> {
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    connection.keep_rows_in_place().await?;
    let locking = if connection.in_transaction() { connection.for_update() } else { "" };
    let query = sql!(
        format!("{SELECT} FROM usage WHERE seq = ANY($1) {locking}"),
        Value::list(ids.iter().map(|id| id.seq))
    );
    let mut rows = connection.all(query, read).await?;
    rows.retain(|row| ids.contains(&row.id));
    let others = Vec::from_iter(ids.iter().copied().filter(|id| rows.iter().all(|row| row.id != *id)));
    rows.extend(blocks::rows(connection, &others).await?);
    Ok(rows)
}

/// Closes the rows of streams whose node has stopped. A keyed one is closed with its claim. A socket keeps its charge.
pub async fn interrupt_orphaned_streams(connection: &mut Connection) -> Result<(), StoreError> {
    connection.execute(interrupt(connection)).await
}

pub(super) fn interrupt(connection: &Connection) -> Sql<'static> {
    let verdict = Ending::Interrupted.verdict(&ChargeOn::default());
    let orphans = format!(
        "outcome <> 'served' AND outcome = 'streaming' AND idempotency_key IS NULL AND {}",
        nodes::is_gone(connection, &nodes::of_tail())
    );
    let text = format!("UPDATE usage SET outcome = $1, reason = $2 WHERE {}", among(connection, &orphans));
    sql!(text, verdict.outcome, verdict.reason)
}

/// The condition of a write to the rows that `choice` picks, less those that another node has locked.
pub(super) fn among(connection: &Connection, choice: &str) -> String {
    // Given both columns, SQLite would read the whole table.
    let id = if connection.is_sqlite() { "seq" } else { "seq, tail" };
    format!("({id}) IN ({})", connection.unlocked(&format!("SELECT {id} FROM usage WHERE {choice}")))
}
