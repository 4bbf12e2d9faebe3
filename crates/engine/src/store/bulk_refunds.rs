//! Refunds of many calls: how far each has come, and each customer's share.

use std::collections::BTreeMap;

use compact_str::CompactString;
use paystile_ledger::{Credits, Moment};
use serde::Serialize;
use utoipa::ToSchema;

use super::sql::{Bulk, INT, Sql, TEXT, sql, values};
use super::usage_search::{Index, Search, Span};
use super::value::{Json, Row, Value};
use super::{Connection, StoreError};
use crate::model::{CustomerId, UsageFilter};

static ADD_TO_SHARES: Bulk = Bulk {
    text: "INSERT INTO bulk_refund_shares {rows} ON CONFLICT (reference, customer_id) DO UPDATE SET
           calls = bulk_refund_shares.calls + excluded.calls, credits = bulk_refund_shares.credits + excluded.credits",
    columns: &[("reference", TEXT), ("customer_id", INT), ("calls", INT), ("credits", INT)],
};

const SELECT: &str = "SELECT reference, filter, reason, next_seq, end_seq FROM bulk_refunds";

pub(crate) struct Run {
    pub reference: String,
    pub filter: UsageFilter,
    pub reason: Option<String>,
    /// The rows from here to short of `end_seq` are still to be marked.
    pub next_seq: i64,
    pub end_seq: i64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, ToSchema)]
pub struct RefundTotals {
    pub calls: u64,
    pub customers: u64,
    pub credits: u64,
}

fn read(row: &mut Row) -> Result<Run, StoreError> {
    Ok(Run {
        reference: row.take()?,
        filter: row.take::<Json<_>>()?.0,
        reason: row.take()?,
        next_seq: row.take()?,
        end_seq: row.take()?,
    })
}

async fn totals(connection: &mut Connection, query: Sql<'_>) -> Result<RefundTotals, StoreError> {
    let read =
        |row: &mut Row| Ok(RefundTotals { calls: row.take()?, customers: row.take()?, credits: row.take()? });
    Ok(connection.first(query, read).await?.unwrap_or_default())
}

/// The usage table, read in the order of its rows.
fn usage(connection: &Connection) -> &'static str {
    if connection.is_sqlite() { "usage NOT INDEXED" } else { "usage" }
}

fn add_refundable<'a>(query: &mut Sql<'a>, search: Search<'a>, span: Span) {
    // An open socket is still being charged.
    query.push(" WHERE charged > 0 AND refunded_at IS NULL AND outcome <> 'streaming'");
    query.push(" AND customer_id NOT IN (SELECT id FROM customers WHERE erased_at IS NOT NULL)");
    search.add_conditions(query, &Index::ALL, span);
    search.add_labels(query);
}

pub async fn preview(
    connection: &mut Connection,
    search: Search<'_>,
    span: Span,
) -> Result<RefundTotals, StoreError> {
    let sums = "count(*), count(DISTINCT customer_id), CAST(coalesce(sum(charged), 0) AS BIGINT)";
    let mut query = Sql::new(format!("SELECT {sums} FROM {}", usage(connection)));
    add_refundable(&mut query, search, span);
    totals(connection, query).await
}

/// Stores the run unless its reference has one. Says whether it did.
pub async fn insert(connection: &mut Connection, run: &Run, now: Moment) -> Result<bool, StoreError> {
    let text =
        "INSERT INTO bulk_refunds (reference, filter, reason, next_seq, end_seq, is_finished, created_at)
        VALUES ($1, $2, $3, $4, $5, 0, $6) ON CONFLICT (reference) DO NOTHING";
    let insert = sql!(
        text,
        run.reference.as_str(),
        Json(&run.filter),
        run.reason.as_deref(),
        run.next_seq,
        run.end_seq,
        now
    );
    Ok(connection.execute_and_count(insert).await? > 0)
}

/// Holds the run until the transaction ends, so that two requests for it take turns.
pub async fn lock(connection: &mut Connection, reference: &str) -> Result<Run, StoreError> {
    let query = sql!(format!("{SELECT} WHERE reference = $1 {}", connection.for_update()), reference);
    connection
        .first(query, read)
        .await?
        .ok_or_else(|| StoreError::Other("a refund's record is missing".to_owned()))
}

pub async fn unfinished(
    connection: &mut Connection,
    started_before: Moment,
) -> Result<Option<Run>, StoreError> {
    let query = sql!(
        format!("{SELECT} WHERE is_finished = 0 AND created_at < $1 ORDER BY created_at LIMIT 1"),
        started_before
    );
    connection.first(query, read).await
}

/// Marks the matching rows among the first `search.limit` of the span. Returns each with its route and its charge,
/// and where the rest of the span starts.
pub async fn mark(
    connection: &mut Connection,
    search: Search<'_>,
    (first, end): Span,
    now: Moment,
) -> Result<(Vec<(CustomerId, CompactString, Credits)>, i64), StoreError> {
    let table = usage(connection);
    let next = sql!(
        format!("SELECT seq FROM {table} WHERE seq > $1 AND seq < $2 ORDER BY seq LIMIT 1 OFFSET $3"),
        first,
        end,
        search.limit
    );
    let next = connection.value(next).await?.unwrap_or(end);
    let mut update = sql!(format!("UPDATE {table} SET refunded_at = $1"), now);
    add_refundable(&mut update, search, (first, next));
    update.push(" RETURNING customer_id, route, charged");
    Ok((connection.all(update, |row| Ok((row.take()?, row.take()?, row.take()?))).await?, next))
}

/// `shares` has the calls and the credits that were marked for each customer.
pub async fn advance(
    connection: &mut Connection,
    reference: &str,
    next_seq: i64,
    shares: &BTreeMap<CustomerId, (u64, Credits)>,
) -> Result<(), StoreError> {
    if !shares.is_empty() {
        let rows =
            shares.iter().map(|(&customer, &(calls, credits))| values![reference, customer, calls, credits]);
        connection.execute(ADD_TO_SHARES.of(rows)).await?;
    }
    connection
        .execute(sql!("UPDATE bulk_refunds SET next_seq = $1 WHERE reference = $2", next_seq, reference))
        .await
}

pub async fn not_given(
    connection: &mut Connection,
    reference: &str,
    most: usize,
) -> Result<Vec<CustomerId>, StoreError> {
    let text = "SELECT customer_id FROM bulk_refund_shares WHERE reference = $1 AND is_given = 0 ORDER BY customer_id LIMIT $2";
    connection.all(sql!(text, reference, most), Row::take).await
}

/// Marks these customers' shares as given, and returns those that were not yet.
pub async fn take_shares(
    connection: &mut Connection,
    reference: &str,
    customers: &[CustomerId],
) -> Result<Vec<(CustomerId, Credits)>, StoreError> {
    let text = "UPDATE bulk_refund_shares SET is_given = 1 WHERE reference = $1 AND customer_id = ANY($2) AND is_given = 0
        RETURNING customer_id, credits";
    let update = sql!(text, reference, Value::list(customers.iter().copied()));
    connection.all(update, |row| Ok((row.take()?, Credits::saturating(row.take()?)))).await
}

pub async fn finish(connection: &mut Connection, reference: &str) -> Result<RefundTotals, StoreError> {
    connection
        .execute(sql!("UPDATE bulk_refunds SET is_finished = 1 WHERE reference = $1", reference))
        .await?;
    let text =
        "SELECT CAST(coalesce(sum(calls), 0) AS BIGINT), count(*), CAST(coalesce(sum(credits), 0) AS BIGINT)
        FROM bulk_refund_shares WHERE reference = $1";
    totals(connection, sql!(text, reference)).await
}
