use paystile_ledger::Moment;

use super::sql::Sql;
use super::value::Row;
use super::{Connection, StoreError};
use crate::model::{CustomerId, RepaymentRecord};

fn select(customer: CustomerId) -> Sql<'static> {
    let mut query = Sql::new(
        "SELECT customer_id, reference, credits, amount, created_at FROM repayments WHERE kind = 'payment'",
    );
    query.and("customer_id = ?", Some(customer));
    query
}

fn read(row: &mut Row) -> Result<RepaymentRecord, StoreError> {
    Ok(RepaymentRecord {
        customer_id: row.take()?,
        reference: row.take()?,
        credits: row.take()?,
        amount: row.take()?,
        created_at: row.take()?,
    })
}

pub async fn by_reference(
    connection: &mut Connection,
    customer: CustomerId,
    reference: &str,
) -> Result<Option<RepaymentRecord>, StoreError> {
    let mut query = select(customer);
    query.and("reference = ?", Some(reference));
    connection.first(query, read).await
}

/// Newest first. `before` is a reference.
pub async fn list(
    connection: &mut Connection,
    customer: CustomerId,
    before: Option<String>,
    limit: usize,
) -> Result<Vec<RepaymentRecord>, StoreError> {
    let mut query = select(customer);
    let older = "(created_at, reference) <
        (SELECT created_at, reference FROM repayments WHERE customer_id = $1 AND kind = 'payment' AND reference = ?)";
    query.and(older, before).bind(" ORDER BY created_at DESC, reference DESC LIMIT ?", limit);
    connection.all(query, read).await
}

/// Newest first.
pub async fn made_before(
    connection: &mut Connection,
    customer: CustomerId,
    before: Option<Moment>,
    limit: usize,
) -> Result<Vec<RepaymentRecord>, StoreError> {
    let mut query = select(customer);
    query.and("created_at < ?", before).bind(" ORDER BY created_at DESC LIMIT ?", limit);
    connection.all(query, read).await
}
