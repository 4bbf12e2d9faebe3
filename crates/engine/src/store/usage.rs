//! Writing and searching usage rows.

use paystile_ledger::{ChargeOn, Ending, Outcome};

use super::chunks::Chunks;
use super::sql::{Bulk, INT, Sql, TEXT, sql, values};
use super::value::{Json, Row, Value};
use super::{Connection, StoreError, nodes};
use crate::{CustomerId, KeyId, UsageFilter, UsageId, UsageRow};

static INSERT: Bulk = Bulk {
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
    ],
};

static REWRITE: Bulk = Bulk {
    text: "UPDATE usage SET status = @status, outcome = @outcome, reason = @reason, units = @units, price = @price,
           charged = @charged, forgiven = @forgiven, refunded_at = @refunded_at, duration_ms = @duration_ms
           {from} WHERE usage.seq = @seq AND usage.tail = @tail",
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
    ],
};

const SELECT: &str = "SELECT seq, tail, customer_id, key_id, plan, route, method, path, query, client_ip,
    idempotency_key, status, outcome, reason, units, price, charged, forgiven, refunded_at, duration_ms, attempts";

/// The bound of the `usage_slow` index.
const SLOW_MS: u64 = 100;

pub(super) fn insert<'a>(rows: &'a [UsageRow], chunks: &Chunks) -> Sql<'a> {
    INSERT.of(rows.iter().map(|row| {
        values![
            row.id.seq,
            row.id.tail,
            chunks.of(row.id.seq),
            row.customer_id,
            row.key_id,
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
        ]
    }))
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
        ]
    }))
}

fn read(row: &mut Row) -> Result<UsageRow, StoreError> {
    let id = UsageId { seq: row.take()?, tail: row.take()? };
    Ok(UsageRow {
        id,
        time: id.time(),
        customer_id: row.take()?,
        key_id: row.take()?,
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
    })
}

pub async fn rows(connection: &mut Connection, ids: &[UsageId]) -> Result<Vec<UsageRow>, StoreError> {
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    let query =
        sql!(format!("{SELECT} FROM usage WHERE seq = ANY($1)"), Value::list(ids.iter().map(|id| id.seq)));
    let mut rows = connection.all(query, read).await?;
    rows.retain(|row| ids.contains(&row.id));
    Ok(rows)
}

pub async fn last_seq(connection: &mut Connection) -> Result<i64, StoreError> {
    Ok(connection.value(Sql::new("SELECT max(seq) FROM usage")).await?.unwrap_or(0))
}

/// Closes the rows of streams whose node has stopped. A keyed one is closed with its claim.
pub async fn interrupt_orphaned_streams(connection: &mut Connection) -> Result<(), StoreError> {
    let verdict = Ending::Interrupted.verdict(&ChargeOn::default());
    let text = format!(
        "UPDATE usage SET outcome = $1, reason = $2 WHERE (seq, tail) IN (SELECT seq, tail FROM usage
             WHERE outcome <> 'served' AND outcome = 'streaming' AND idempotency_key IS NULL AND {} {})",
        nodes::is_gone(connection, &nodes::of_tail()),
        connection.skip_locked(),
    );
    connection.execute(sql!(text, verdict.outcome, verdict.reason)).await.map(drop)
}

/// A [`UsageFilter`] with its ids read.
pub struct Search<'a> {
    pub filter: &'a UsageFilter,
    pub customer: Option<CustomerId>,
    pub key: Option<KeyId>,
    pub before: Option<UsageId>,
    pub limit: usize,
}

pub async fn search(connection: &mut Connection, search: &Search<'_>) -> Result<Vec<UsageRow>, StoreError> {
    let query = search.query(connection.is_sqlite());
    connection.all(query, read).await
}

impl Search<'_> {
    fn query(&self, sqlite: bool) -> Sql<'_> {
        let filter = self.filter;
        let first = filter.from.map(UsageId::first_seq);
        let end = filter.to.map(UsageId::first_seq);
        let by_chunk = sqlite && self.customer.is_some() && filter.idempotency_key.is_none();
        let mut query = Sql::new(SELECT);
        query.push(match by_chunk {
            true => {
                " FROM usage_chunks CROSS JOIN usage INDEXED BY usage_by_customer USING (chunk) WHERE TRUE"
            }
            false => " FROM usage WHERE TRUE",
        });
        query.and("customer_id = ?", self.customer).and("key_id = ?", self.key);
        query.and("route = ?", filter.route.as_deref());
        query.and("method = ?", filter.method.as_deref().map(str::to_ascii_uppercase));
        query.and("idempotency_key = ?", filter.idempotency_key.as_deref());
        query.and("seq >= ?", first).and("seq < ?", end);
        if let Some(before) = self.before {
            query.bind(" AND seq <= ? AND (seq < ?", before.seq).bind(" OR tail < ?)", before.tail);
        }

        // A partial index is used only by a query that repeats its condition to the letter.
        if let Some(statuses) = &filter.status {
            if statuses.start() == statuses.end() {
                query.bind(" AND status = ?", *statuses.start());
            } else {
                query.bind(" AND status BETWEEN ?", *statuses.start()).bind(" AND ?", *statuses.end());
            }
            query.push(if statuses.contains(&200) { "" } else { " AND status <> 200" });
        }
        query.and("outcome = ?", filter.outcome).and("duration_ms >= ?", filter.min_duration_ms);
        if filter.outcome.is_some_and(|outcome| outcome != Outcome::Served) {
            query.push(" AND outcome <> 'served'");
        }
        if filter.min_duration_ms >= Some(SLOW_MS) {
            query.push(&format!(" AND duration_ms >= {SLOW_MS}"));
        }

        query.push(match (sqlite, by_chunk) {
            (true, true) => " ORDER BY usage_chunks.chunk DESC, seq DESC",
            (true, false) => " ORDER BY seq DESC",
            (false, _) => " ORDER BY seq DESC, tail DESC",
        });
        query.bind(" LIMIT ?", self.limit);
        query
    }
}
