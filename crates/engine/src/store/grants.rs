use paystile_ledger::{Credits, GrantKind, Moment, Period};

use super::sql::{Sql, sql};
use super::value::Row;
use super::{Connection, StoreError};
use crate::model::{CustomerId, Grant, GrantId};

const SELECT: &str =
    "SELECT customer_id, number, kind, credits, remaining, reason, reference, created_at, expires_at,
    expired + taken_back, amount, unearned, withdrawn_at, withdrawal_reason FROM grants WHERE TRUE";

fn read(row: &mut Row) -> Result<Grant, StoreError> {
    let id = GrantId { customer: row.take()?, number: row.take()? };
    Ok(Grant {
        id,
        customer_id: id.customer,
        kind: row.take()?,
        credits: row.take()?,
        remaining: row.take()?,
        reason: row.take()?,
        reference: row.take()?,
        created_at: row.take()?,
        expires_at: row.take()?,
        expired: row.take()?,
        amount: row.take()?,
        unearned: row.take()?,
        withdrawn_at: row.take()?,
        withdrawal_reason: row.take()?,
    })
}

pub async fn get(connection: &mut Connection, id: GrantId) -> Result<Option<Grant>, StoreError> {
    connection
        .first(sql!(format!("{SELECT} AND customer_id = $1 AND number = $2"), id.customer, id.number), read)
        .await
}

pub async fn mark_withdrawn(
    connection: &mut Connection,
    id: GrantId,
    reason: Option<&str>,
    now: Moment,
) -> Result<(), StoreError> {
    let text =
        "UPDATE grants SET withdrawn_at = $3, withdrawal_reason = $4 WHERE customer_id = $1 AND number = $2";
    connection.execute(sql!(text, id.customer, id.number, now, reason)).await
}

/// Some of the customers who have a grant to expire, or an allowance due on one of these plans.
pub async fn customers_behind(
    connection: &mut Connection,
    allowances: &[(&str, Period)],
    now: Moment,
) -> Result<Vec<CustomerId>, StoreError> {
    let expiring =
        sql!("SELECT customer_id FROM grants WHERE is_open = 1 AND expires_at <= $1 LIMIT 500", now);
    let mut customers = connection.all(expiring, Row::take).await?;
    for &(plan, every) in allowances {
        let text = format!(
            "SELECT id FROM customers JOIN accounts ON customer_id = id WHERE plan = $1 AND {}_renewal <= $2 LIMIT 500",
            every.as_str()
        );
        customers.extend(connection.all(sql!(text, plan, now), Row::take::<CustomerId>).await?);
    }
    customers.sort_unstable();
    customers.dedup();
    Ok(customers)
}

pub async fn by_reference(
    connection: &mut Connection,
    customer: CustomerId,
    kind: GrantKind,
    reference: &str,
) -> Result<Option<Grant>, StoreError> {
    let query = sql!(
        format!("{SELECT} AND customer_id = $1 AND kind = $2 AND reference = $3"),
        customer,
        kind,
        reference
    );
    connection.first(query, read).await
}

pub async fn list(
    connection: &mut Connection,
    customer: Option<CustomerId>,
    kind: Option<GrantKind>,
    (from, to): (Option<Moment>, Option<Moment>),
    before: Option<GrantId>,
    limit: usize,
) -> Result<Vec<Grant>, StoreError> {
    let mut query = Sql::new(SELECT);
    query.and("customer_id = ?", customer).and("kind = ?", kind);
    query.and("created_at >= ?", from).and("created_at < ?", to);
    if let Some(before) = before {
        query.push(
            " AND (created_at, customer_id, number) < (SELECT created_at, customer_id, number FROM grants",
        );
        query.bind(" WHERE customer_id = ?", before.customer).bind(" AND number = ?)", before.number);
    }
    query.bind(" ORDER BY created_at DESC, customer_id DESC, number DESC LIMIT ?", limit);
    connection.all(query, read).await
}

/// What is left of a customer's grants, by when it expires, soonest first.
pub async fn expiring(
    connection: &mut Connection,
    customer: CustomerId,
    now: Moment,
) -> Result<Vec<(Moment, Credits)>, StoreError> {
    let text = "SELECT expires_at, CAST(sum(remaining) AS BIGINT) FROM grants
        WHERE customer_id = $1 AND is_open = 1 AND expires_at > $2 GROUP BY expires_at ORDER BY expires_at LIMIT 20";
    connection.all(sql!(text, customer, now), |row| Ok((row.take()?, row.take()?))).await
}

/// The credits of each allowance whose period ends at `end`. On a month's last day, that can be a daily and a monthly
/// one, and a top-up then counts both.
pub async fn allowances_until(
    connection: &mut Connection,
    customer: CustomerId,
    end: Moment,
) -> Result<Vec<Credits>, StoreError> {
    let text = "SELECT credits FROM grants WHERE customer_id = $1 AND kind = 'allowance' AND expires_at = $2";
    connection.all(sql!(text, customer, end), Row::take).await
}
