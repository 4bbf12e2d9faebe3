//! What the support desk asks of several tables at once.

use paystile_ledger::Moment;

use super::bulk_refunds::ERASED;
use super::sql::{Sql, sql};
use super::value::{Row, Value};
use super::{Connection, StoreError, customers};
use crate::model::{CustomerId, KeyId, UsageId, UsageRow};

const MOST_MATCHES: usize = 25;

pub async fn keys_by_prefix(
    connection: &mut Connection,
    prefix: &str,
    customer: Option<CustomerId>,
) -> Result<Vec<KeyId>, StoreError> {
    let mut query = sql!("SELECT id FROM keys WHERE prefix = $1", prefix);
    query.and("customer_id = ?", customer).bind(" LIMIT ?", MOST_MATCHES);
    connection.all(query, Row::take).await
}

/// The customers who have `text` for their external id, address, invite code or subscription, or a user with `mailbox`.
pub async fn customers_known_by(
    connection: &mut Connection,
    text: &str,
    mailbox: Option<String>,
) -> Result<Vec<CustomerId>, StoreError> {
    let query = sql!(
        "SELECT id FROM customers WHERE external_id = $1
         UNION SELECT id FROM customers WHERE invite_code = $1
         UNION SELECT id FROM customers WHERE email_folded = $2
         UNION SELECT customer_id FROM subscriptions WHERE id = $1 AND customer_id IS NOT NULL
         UNION SELECT customer_id FROM users WHERE mailbox = $3 LIMIT $4",
        text,
        customers::fold(text),
        mailbox,
        MOST_MATCHES
    );
    connection.all(query, Row::take).await
}

/// Unknown calls, failing deliveries to `destinations`, payments to check and any unconfirmed charges, each counted up
/// to `most`.
pub async fn count_waiting(
    connection: &mut Connection,
    destinations: &[String],
    unconfirmed_since: Option<Moment>,
    most: usize,
) -> Result<u64, StoreError> {
    let unconfirmed = format!(
        "usage WHERE reason = '{}' AND seq >= $2 AND refunded_at IS NULL AND customer_id NOT IN ({ERASED})",
        UsageRow::UNCONFIRMED
    );
    let mut lists = vec![
        // The first condition lets SQLite use its partial index.
        "usage WHERE outcome <> 'served' AND outcome = 'unknown'",
        "outbox WHERE last_error IS NOT NULL AND (destination LIKE 'webhook:%' OR destination = ANY($1))",
        "payments WHERE status = 'unmatched' OR attention IS NOT NULL",
    ];
    let mut values = vec![Value::list(destinations.iter().map(String::as_str))];
    if let Some(since) = unconfirmed_since {
        lists.push(&unconfirmed);
        values.push(UsageId::first_seq(since).into());
    }
    let count = |rows| format!("(SELECT count(*) FROM (SELECT 1 FROM {rows} LIMIT {most}) AS some_rows)");
    let text = format!("SELECT {}", Vec::from_iter(lists.into_iter().map(count)).join(" + "));
    Ok(connection.value(Sql::with(text, values)).await?.unwrap_or(0))
}
