//! The references of the charges that the operator makes. They outlive their usage rows.

use super::sql::sql;
use super::value::Row;
use super::{Connection, StoreError};
use crate::model::{CustomerId, UsageId, UsageRow};

pub async fn insert(connection: &mut Connection, row: &UsageRow) -> Result<(), StoreError> {
    let insert = sql!(
        "INSERT INTO charges (customer_id, reference, seq, tail, plan, route, reason, price, charged)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)",
        row.customer_id,
        row.idempotency_key.as_deref(),
        row.id.seq,
        row.id.tail,
        row.plan.as_str(),
        row.route.as_str(),
        row.reason.as_deref(),
        row.price,
        row.charged,
    );
    connection.execute(insert).await
}

/// The charge's usage row, as it was made.
pub async fn by_reference(
    connection: &mut Connection,
    customer: CustomerId,
    reference: &str,
) -> Result<Option<UsageRow>, StoreError> {
    let query = sql!(
        "SELECT seq, tail, plan, route, reason, price, charged FROM charges WHERE customer_id = $1 AND reference = $2",
        customer,
        reference
    );
    let read = |row: &mut Row| {
        let id = UsageId { seq: row.take()?, tail: row.take()? };
        let made = UsageRow::of_charge(id, customer, reference.to_owned(), row.take()?, row.take()?);
        Ok(UsageRow { reason: row.take()?, price: row.take()?, charged: row.take()?, ..made })
    };
    connection.first(query, read).await
}

/// The error that the database gives for a second charge with one reference.
pub fn conflict() -> StoreError {
    StoreError::Conflict("charges_customer_id_reference_key".to_owned())
}
