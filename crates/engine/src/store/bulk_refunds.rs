//! Refunds of many calls: how far each has come, and each customer's share.

use std::collections::BTreeMap;

use compact_str::CompactString;
use foldhash::HashSet;
use paystile_ledger::{Credits, Moment};
use serde::Serialize;
use utoipa::ToSchema;

use super::blocks::{self, Bill, Block, Caller, Field, MOST_ROWS, Walk};
use super::sql::{Bulk, INT, Sql, TEXT, sql, values};
use super::usage_filter::{Search, Span};
use super::value::{Json, Row, Value};
use super::{Connection, StoreError};
use crate::model::{CustomerId, UsageFilter};

static ADD_TO_SHARES: Bulk = Bulk {
    text: "INSERT INTO bulk_refund_shares {rows} ON CONFLICT (reference, customer_id) DO UPDATE SET
           calls = bulk_refund_shares.calls + excluded.calls, credits = bulk_refund_shares.credits + excluded.credits",
    columns: &[("reference", TEXT), ("customer_id", INT), ("calls", INT), ("credits", INT)],
};

pub(super) const ERASED: &str = "SELECT id FROM customers WHERE erased_at IS NOT NULL";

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

/// The usage table, read in the order of its rows.
fn usage(connection: &Connection) -> &'static str {
    if connection.is_sqlite() { "usage NOT INDEXED" } else { "usage" }
}

fn add_refundable<'a>(query: &mut Sql<'a>, search: Search<'a>, span: Span) {
    // An open socket is still being charged.
    query.push(" WHERE charged > 0 AND refunded_at IS NULL AND outcome <> 'streaming'");
    query.push(&format!(" AND customer_id NOT IN ({ERASED})"));
    search.add_conditions(query, span);
}

/// The rows of a block that [`add_refundable`] would find in the table, each with its customer and its charge.
fn refundable(
    block: &Block,
    (search, span): (&Search<'_>, Span),
    erased: &HashSet<CustomerId>,
) -> Result<Vec<(usize, CustomerId, Credits)>, StoreError> {
    let matching = blocks::select(block, search, span)?;
    let customers = block.map(Field::Caller, |caller: Caller<'_>| caller.customer)?;
    let charges = block.map(Field::Bill, |bill: Bill| {
        Some(bill.charged).filter(|charged| !charged.is_zero() && bill.refunded_at.is_none())
    })?;
    let charged = matching.into_iter().filter_map(|row| Some((row, *customers.of(row), (*charges.of(row))?)));
    Ok(charged.filter(|(_, customer, _)| !erased.contains(customer)).collect())
}

/// Only blocks need the list.
async fn erased(connection: &mut Connection) -> Result<HashSet<CustomerId>, StoreError> {
    if !connection.is_sqlite() {
        return Ok(HashSet::default());
    }
    Ok(connection.all(Sql::new(ERASED), Row::take).await?.into_iter().collect())
}

pub async fn preview(
    connection: &mut Connection,
    search: Search<'_>,
    span: Span,
) -> Result<RefundTotals, StoreError> {
    connection.keep_rows_in_place().await?;
    let sums = "customer_id, count(*), CAST(sum(charged) AS BIGINT)";
    let mut query = Sql::new(format!("SELECT {sums} FROM {}", usage(connection)));
    add_refundable(&mut query, search, span);
    query.push(" GROUP BY customer_id");
    let in_table = connection.all(query, |row| Ok((row.take()?, row.take()?, row.take()?))).await?;

    let (mut totals, mut customers) = (RefundTotals::default(), HashSet::<CustomerId>::default());
    let mut add = |customer, calls: u64, credits: u64| {
        customers.insert(customer);
        (totals.calls, totals.credits) = (totals.calls + calls, totals.credits.saturating_add(credits));
    };
    in_table.into_iter().for_each(|(customer, calls, credits)| add(customer, calls, credits));
    let (mut walk, erased) = (Walk::of(&search, span), erased(connection).await?);
    while let Some(block) = walk.next(connection).await? {
        for (_, customer, charged) in refundable(&block, (&search, span), &erased)? {
            add(customer, 1, charged.get());
        }
    }
    Ok(RefundTotals { customers: customers.len() as u64, ..totals })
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

/// Marks the matching rows among about the first `search.limit` of the span. Returns each with its route and its charge,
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
    let mut next = connection.value(next).await?.unwrap_or(end);
    let most_blocks = search.limit.div_ceil(MOST_ROWS);
    if let Some(&last) = blocks::oldest(connection, (first, end), most_blocks).await?.get(most_blocks - 1) {
        next = next.min(last + 1);
    }
    let mut update = sql!(format!("UPDATE {table} SET refunded_at = $1"), now);
    add_refundable(&mut update, search, (first, next));
    update.push(" RETURNING customer_id, route, charged");
    let mut marked = connection.all(update, |row| Ok((row.take()?, row.take()?, row.take()?))).await?;

    let (mut walk, erased) = (Walk::of(&search, (first, next)), erased(connection).await?);
    while let Some(block) = walk.next(connection).await? {
        let rows = refundable(&block, (&search, (first, next)), &erased)?;
        blocks::change_at(connection, block, &Vec::from_iter(rows.iter().map(|row| row.0)), |row| {
            (row.refunded_at, row.refunded) = (Some(now), row.charged);
            marked.push((row.customer_id, row.route.clone(), row.charged));
        })
        .await?;
    }
    Ok((marked, next))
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
    let read =
        |row: &mut Row| Ok(RefundTotals { calls: row.take()?, customers: row.take()?, credits: row.take()? });
    Ok(connection.first(sql!(text, reference), read).await?.unwrap_or_default())
}
