use paystile_ledger::Moment;

use super::sql::{BLOB, Bulk, INT, Sql, TEXT, sql, values};
use super::value::{Json, Row, Value};
use super::{Connection, StoreError, nodes};
use crate::model::{Claim, UsageId};

const COLUMNS: &[(&str, &str)] = &[
    ("name", TEXT),
    ("customer_id", INT),
    ("fingerprint", BLOB),
    ("has_effect", INT),
    ("is_metered", INT),
    ("undos", INT),
    ("state", TEXT),
    ("call_seq", INT),
    ("call_tail", INT),
    ("running", TEXT),
    ("node", INT),
    ("unknown_since", INT),
    ("due_at", INT),
    ("failures", INT),
    ("expires_at", INT),
    ("response", BLOB),
    ("response_start", INT),
];

/// No `ON CONFLICT`: the unique name is the last defence against two calls with one key.
pub(super) static INSERT: Bulk = Bulk { text: "INSERT INTO claims {rows}", columns: COLUMNS };

pub(super) static UPDATE: Bulk = Bulk {
    text: "UPDATE claims SET fingerprint = @fingerprint, has_effect = @has_effect, is_metered = @is_metered,
           undos = @undos, state = @state, call_seq = @call_seq, call_tail = @call_tail, running = @running,
           node = @node, unknown_since = @unknown_since, due_at = @due_at, failures = @failures,
           expires_at = @expires_at, response = @response, response_start = @response_start
           {from} WHERE claims.name = @name",
    columns: COLUMNS,
};

pub(super) static DROP_RESPONSES: Bulk = Bulk {
    text: "UPDATE claims SET response = NULL, response_start = NULL {from}
           WHERE customer_id = @owner AND response_start < @first_kept",
    columns: &[("owner", INT), ("first_kept", INT)],
};

pub(super) fn delete(names: Vec<&str>) -> Option<Sql<'_>> {
    (!names.is_empty()).then(|| sql!("DELETE FROM claims WHERE name = ANY($1)", Value::list(names)))
}

const FIELDS: &str =
    "name, customer_id, fingerprint, has_effect, is_metered, undos, state, call_seq, call_tail, running,
    unknown_since, due_at, failures, expires_at";

pub(super) fn row_of(claim: &Claim) -> [Value<'_>; 17] {
    values![
        claim.name.as_str(),
        claim.customer,
        &claim.fingerprint[..],
        claim.has_effect,
        claim.is_metered,
        claim.undos,
        claim.state,
        claim.call.map(|id| id.seq),
        claim.call.map(|id| id.tail),
        claim.running.as_ref().map(Json),
        claim.running.as_ref().map(|call| call.id.node()),
        claim.unknown_since,
        claim.due_at,
        claim.failures,
        claim.expires_at,
        claim.response.as_deref(),
        claim.response_start,
    ]
}

fn read(row: &mut Row) -> Result<Claim, StoreError> {
    Ok(Claim {
        name: row.take()?,
        customer: row.take()?,
        fingerprint: row.take()?,
        has_effect: row.take()?,
        is_metered: row.take()?,
        undos: row.take()?,
        state: row.take()?,
        call: row.take::<Option<i64>>()?.zip(row.take()?).map(|(seq, tail)| UsageId { seq, tail }),
        running: row.take::<Option<Json<_>>>()?.map(|running| running.0),
        unknown_since: row.take()?,
        due_at: row.take()?,
        failures: row.take()?,
        expires_at: row.take()?,
        response: None,
        response_start: None,
    })
}

/// The lock keeps the sweep of expired claims away; the account's lock does the rest.
pub async fn lock(connection: &mut Connection, names: &[&str]) -> Result<Vec<Claim>, StoreError> {
    let text = format!("SELECT {FIELDS} FROM claims WHERE name = ANY($1) {}", connection.for_update());
    connection.all(sql!(text, Value::list(names.iter().copied())), read).await
}

pub async fn response(connection: &mut Connection, name: &str) -> Result<Option<Vec<u8>>, StoreError> {
    connection.value(sql!("SELECT response FROM claims WHERE name = $1", name)).await
}

/// Some of the claims whose calls were running when their node stopped.
pub async fn orphans(connection: &mut Connection) -> Result<Vec<Claim>, StoreError> {
    let gone = nodes::is_gone(connection, "node");
    connection
        .all(
            Sql::new(format!("SELECT {FIELDS} FROM claims WHERE state = 'running' AND {gone} LIMIT 500")),
            read,
        )
        .await
}

pub async fn any_due(connection: &mut Connection, now: Moment) -> Result<bool, StoreError> {
    connection.has_rows(sql!("SELECT 1 FROM claims WHERE due_at <= $1 LIMIT 1", now)).await
}

pub async fn take_due(
    connection: &mut Connection,
    now: Moment,
    until: Moment,
    most: usize,
) -> Result<Vec<Claim>, StoreError> {
    let due = connection.unlocked("SELECT name FROM claims WHERE due_at <= $1 ORDER BY due_at LIMIT $3");
    let text = format!("UPDATE claims SET due_at = $2 WHERE name IN ({due}) RETURNING {FIELDS}");
    connection.all(sql!(text, now, until, most), read).await
}

/// A node that stopped may have taken checks and undos that it never finished.
pub async fn make_all_due(connection: &mut Connection, now: Moment) -> Result<(), StoreError> {
    let waiting = connection.unlocked("SELECT name FROM claims WHERE due_at > $1");
    connection.execute(sql!(format!("UPDATE claims SET due_at = $1 WHERE name IN ({waiting})"), now)).await
}

pub async fn delete_expired(connection: &mut Connection, now: Moment) -> Result<u64, StoreError> {
    let expired = connection.unlocked("SELECT name FROM claims WHERE expires_at <= $1 LIMIT 2000");
    let text = format!("DELETE FROM claims WHERE name IN ({expired})");
    connection.execute_and_count(sql!(text, now)).await
}
