//! The outbox's rows for the search index. Each only names a customer, who is read when it is sent.

use paystile_ledger::Moment;

use super::sql::{Sql, sql, values};
use super::value::{Row, Value};
use super::{Connection, StoreError, outbox};
use crate::model::{CustomerId, DeliveryId};

const DESTINATION: &str = "search-index";

pub struct Entry {
    id: DeliveryId,
    pub customer: CustomerId,
}

/// Goes before [`add`], so that an outage costs one row a customer. The new row has a new id, so a send that read
/// the customer before the change cannot delete it.
pub async fn delete_earlier(connection: &mut Connection, customers: &[CustomerId]) -> Result<(), StoreError> {
    // The destination is spelled out for the partial index. A locked row is being deleted already.
    let earlier =
        format!("SELECT id FROM outbox WHERE destination = '{DESTINATION}' AND message_id = ANY($1)");
    let text = format!("DELETE FROM outbox WHERE id IN ({})", connection.unlocked(&earlier));
    let delete = sql!(text, Value::list(customers.iter().map(ToString::to_string)));
    connection.execute(Sql { ad_hoc: true, ..delete }).await
}

pub async fn add(
    connection: &mut Connection,
    customers: &[CustomerId],
    at: Moment,
) -> Result<(), StoreError> {
    let rows =
        customers.iter().map(|id| values![DESTINATION, id.to_string(), "customer.changed", "", at, at]);
    connection.execute(outbox::INSERT.of(rows)).await
}

pub async fn oldest(connection: &mut Connection, most: usize) -> Result<Vec<Entry>, StoreError> {
    let text = "SELECT id, message_id FROM outbox WHERE destination = $1 ORDER BY due_at, id LIMIT $2";
    let read = |row: &mut Row| {
        Ok(Entry { id: row.take()?, customer: row.take::<String>()?.parse().map_err(StoreError::other)? })
    };
    connection.all(sql!(text, DESTINATION, most), read).await
}

pub async fn delete(connection: &mut Connection, entries: Vec<Entry>) -> Result<(), StoreError> {
    let ids = Value::list(entries.iter().map(|entry| entry.id));
    connection.execute(sql!("DELETE FROM outbox WHERE id = ANY($1)", ids)).await
}

pub async fn count(connection: &mut Connection) -> Result<u64, StoreError> {
    let query = sql!("SELECT count(*) FROM outbox WHERE destination = $1", DESTINATION);
    Ok(connection.value(query).await?.unwrap_or(0))
}
