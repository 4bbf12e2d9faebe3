use paystile_ledger::Moment;

use super::sql::{Bulk, INT, Sql, TEXT, sql, values};
use super::value::{Row, Value};
use super::{Connection, StoreError};
use crate::model::{Delivery, DeliveryCount, DeliveryFilter, DeliveryId, Message};

/// The database gives the ids, and nothing else is unique or foreign, so no constraint can refuse a row.
pub(super) static INSERT: Bulk = Bulk {
    text: "INSERT INTO outbox {rows}",
    columns: &[
        ("destination", TEXT),
        ("message_id", TEXT),
        ("topic", TEXT),
        ("body", TEXT),
        ("created_at", INT),
        ("due_at", INT),
    ],
};

const STATUS: &str =
    "CASE WHEN due_at IS NULL THEN 'failed' WHEN last_error IS NULL THEN 'pending' ELSE 'failing' END";
const DUE: &str = "FROM outbox WHERE destination = $1 AND due_at <= $2 AND leased_until <= $2";
const ROWS_A_STEP: usize = 2000;

fn fields() -> String {
    format!(
        "id, destination, message_id, topic, body, {STATUS}, failures, last_error, created_at, due_at, leased_until"
    )
}

fn read(row: &mut Row) -> Result<Delivery, StoreError> {
    Ok(Delivery {
        id: row.take()?,
        destination: row.take()?,
        message_id: row.take()?,
        topic: row.take()?,
        body: row.take()?,
        status: row.take()?,
        failures: row.take()?,
        last_error: row.take()?,
        created_at: row.take()?,
        next_attempt_at: row.take()?,
        leased_until: row.take()?,
    })
}

/// A row for each message and each destination that takes it.
pub(super) fn insert<'a>(messages: &'a [Message], destinations: &'a [String]) -> Sql<'a> {
    INSERT.of(messages.iter().flat_map(|message @ Message { id, topic, at, body }| {
        let destinations = destinations.iter().filter(move |to| message.goes_to(to));
        destinations.map(move |to| values![to.as_str(), id.as_str(), *topic, body.as_str(), *at, *at])
    }))
}

pub async fn add(
    connection: &mut Connection,
    messages: &[Message],
    destinations: &[String],
) -> Result<(), StoreError> {
    connection.execute(insert(messages, destinations)).await
}

pub async fn any_due(
    connection: &mut Connection,
    destination: &str,
    now: Moment,
) -> Result<bool, StoreError> {
    connection.has_rows(sql!(format!("SELECT id {DUE} LIMIT 1"), destination, now)).await
}

pub async fn take_due(
    connection: &mut Connection,
    destination: &str,
    now: Moment,
    until: Moment,
    most: usize,
) -> Result<Vec<Delivery>, StoreError> {
    let due = connection.unlocked(&format!("SELECT id {DUE} ORDER BY due_at, id LIMIT $4"));
    let text = format!("UPDATE outbox SET leased_until = $3 WHERE id IN ({due}) RETURNING {}", fields());
    connection.all(sql!(text, destination, now, until, most), read).await
}

/// For the start of the only process that a database has.
pub async fn end_leases(connection: &mut Connection) -> Result<(), StoreError> {
    connection.execute(Sql::new("UPDATE outbox SET leased_until = 0 WHERE leased_until > 0")).await
}

pub async fn delete(connection: &mut Connection, id: DeliveryId) -> Result<(), StoreError> {
    connection.execute(sql!("DELETE FROM outbox WHERE id = $1", id)).await
}

pub async fn record_failure(
    connection: &mut Connection,
    taken: Delivery,
    error: String,
    due_at: Option<Moment>,
) -> Result<(), StoreError> {
    let text = "UPDATE outbox SET failures = failures + 1, last_error = $1, due_at = $2, leased_until = 0
                WHERE id = $3 AND leased_until = $4";
    connection.execute(sql!(text, error, due_at, taken.id, taken.leased_until)).await
}

/// Ends the lease too, so that the failure of a try that is running cannot put the delivery off again.
pub async fn make_due(
    connection: &mut Connection,
    id: DeliveryId,
    destinations: &[&str],
    now: Moment,
) -> Result<Option<Delivery>, StoreError> {
    let text = format!(
        "UPDATE outbox SET due_at = $1, leased_until = 0 WHERE id = $2 AND destination = ANY($3) RETURNING {}",
        fields()
    );
    connection.first(sql!(text, now, id, Value::list(destinations.iter().copied())), read).await
}

/// The same for all that have failed at least once. Returns how many.
pub async fn make_failing_due(
    connection: &mut Connection,
    destinations: &[&str],
    now: Moment,
) -> Result<u64, StoreError> {
    let text = "UPDATE outbox SET due_at = $1, leased_until = 0 WHERE last_error IS NOT NULL AND destination = ANY($2)";
    connection.execute_and_count(sql!(text, now, Value::list(destinations.iter().copied()))).await
}

pub async fn destination_of(
    connection: &mut Connection,
    prefix: &str,
    id: DeliveryId,
) -> Result<Option<String>, StoreError> {
    let text = "SELECT destination FROM outbox WHERE id = $1 AND destination LIKE $2";
    connection.value(sql!(text, id, format!("{prefix}%"))).await
}

pub async fn list(
    connection: &mut Connection,
    prefix: &str,
    filter: &DeliveryFilter,
    before: Option<DeliveryId>,
    limit: usize,
) -> Result<Vec<Delivery>, StoreError> {
    let mut query =
        sql!(format!("SELECT {} FROM outbox WHERE destination LIKE $1", fields()), format!("{prefix}%"));
    query.and("destination = ?", filter.destination.as_deref()).and(&format!("{STATUS} = ?"), filter.status);
    query.and("id < ?", before).bind(" ORDER BY id DESC LIMIT ?", limit);
    connection.all(query, read).await
}

/// In the order of their destinations.
pub async fn count(connection: &mut Connection, prefix: &str) -> Result<Vec<DeliveryCount>, StoreError> {
    let text = format!(
        "SELECT destination, {STATUS}, count(*) FROM outbox WHERE destination LIKE $1 GROUP BY 1, 2 ORDER BY 1"
    );
    let read = |row: &mut Row| {
        Ok(DeliveryCount { destination: row.take()?, status: row.take()?, count: row.take()? })
    };
    connection.all(sql!(text, format!("{prefix}%")), read).await
}

/// Whether a delivery that will be tried again has failed this often.
pub async fn any_still_failing(
    connection: &mut Connection,
    destination: &str,
    failures: u32,
) -> Result<bool, StoreError> {
    let text =
        "SELECT id FROM outbox WHERE destination = $1 AND due_at IS NOT NULL AND failures >= $2 LIMIT 1";
    connection.has_rows(sql!(text, destination, failures)).await
}

/// Some of those that are not among the newest `keep`.
pub async fn oldest(
    connection: &mut Connection,
    destination: &str,
    keep: u64,
    made_before: Option<Moment>,
) -> Result<Vec<DeliveryId>, StoreError> {
    let text = "SELECT id FROM outbox WHERE destination = $1
                AND id <= (SELECT id FROM outbox WHERE destination = $1 ORDER BY id DESC LIMIT 1 OFFSET $2)";
    let mut query = sql!(text, destination, keep);
    query.and("created_at < ?", made_before).bind(" LIMIT ?", ROWS_A_STEP);
    connection.all(query, Row::take).await
}

pub async fn delete_all(connection: &mut Connection, ids: Vec<DeliveryId>) -> Result<u64, StoreError> {
    connection.execute_and_count(sql!("DELETE FROM outbox WHERE id = ANY($1)", Value::list(ids))).await
}

pub async fn delete_failed(
    connection: &mut Connection,
    destination: &str,
    made_before: Moment,
) -> Result<u64, StoreError> {
    let old = "SELECT id FROM outbox WHERE destination = $1 AND due_at IS NULL AND created_at < $2 LIMIT $3";
    let text = format!("DELETE FROM outbox WHERE id IN ({})", connection.unlocked(old));
    connection.execute_and_count(sql!(text, destination, made_before, ROWS_A_STEP)).await
}

pub async fn delete_old(
    connection: &mut Connection,
    destination: &str,
    made_before: Moment,
) -> Result<u64, StoreError> {
    let old =
        connection.unlocked("SELECT id FROM outbox WHERE destination = $1 AND created_at < $2 LIMIT $3");
    let text = format!("DELETE FROM outbox WHERE id IN ({old})");
    connection.execute_and_count(sql!(text, destination, made_before, ROWS_A_STEP)).await
}

/// Fails some of those that have been due since `since`.
pub async fn give_up(
    connection: &mut Connection,
    destination: &str,
    since: Moment,
    why: &str,
) -> Result<u64, StoreError> {
    let overdue = connection.unlocked(&format!("SELECT id {DUE} LIMIT $4"));
    let text = format!("UPDATE outbox SET due_at = NULL, last_error = $3 WHERE id IN ({overdue})");
    connection.execute_and_count(sql!(text, destination, since, why, ROWS_A_STEP)).await
}
