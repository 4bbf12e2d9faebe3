//! Removes a customer's personal data from every table. A new column that can hold any belongs here.

use paystile_ledger::Moment;

use super::sql::sql;
use super::value::{Json, Row, Value};
use super::{Connection, StoreError, blocks};
use crate::model::{
    Action, ActorKind, CustomerId, CustomerStatus, ERASED_PLAN, UsageFilter, UsageId, UsageRow,
};

/// Everything but the usage rows, the claims and the outbox, which can be too large for one transaction.
pub async fn begin(connection: &mut Connection, customer: CustomerId, now: Moment) -> Result<(), StoreError> {
    delete_bulk_refunds(connection, customer).await?;
    let id = customer.to_string();
    let of_customer = |text: &'static str| sql!(text, customer);
    let statements = vec![
        // A payment that found no customer is theirs if it names them, or was made from one of their addresses.
        sql!(
            "UPDATE payments SET email = NULL, client_reference_id = NULL WHERE customer_id = $1
                 OR customer_id IS NULL AND (client_reference_id = $2 OR lower(email) IN (
                     SELECT email_folded FROM users WHERE customer_id = $1
                     UNION SELECT email_folded FROM customers WHERE id = $1))",
            customer,
            id.as_str()
        ),
        of_customer("DELETE FROM signups WHERE mailbox IN (SELECT mailbox FROM users WHERE customer_id = $1)"),
        of_customer("DELETE FROM sign_ins WHERE customer_id = $1"),
        of_customer("DELETE FROM users WHERE customer_id = $1"),
        sql!(
            "UPDATE keys SET name = NULL, prefix = NULL, revoked_at = coalesce(revoked_at, $2) WHERE customer_id = $1",
            customer,
            now
        ),
        of_customer("UPDATE grants SET reason = NULL, reference = NULL, withdrawal_reason = NULL WHERE customer_id = $1"),
        of_customer("DELETE FROM charges WHERE customer_id = $1"),
        // The reference is part of the primary key, so each gets a number.
        sql!(
            "UPDATE repayments SET reference = numbered.label FROM (
                 SELECT kind AS old_kind, reference AS old_reference,
                     CAST($2 AS TEXT) || row_number() OVER (ORDER BY created_at, reference) AS label
                 FROM repayments WHERE customer_id = $1
             ) AS numbered WHERE customer_id = $1 AND kind = old_kind AND reference = old_reference",
            customer,
            format!("erased-{}-", now.0)
        ),
        sql!(
            "UPDATE audit SET details = '{}', actor_name = CASE WHEN actor_kind = ANY($2) THEN actor_name END
             WHERE customer_id = $1",
            customer,
            Value::list([ActorKind::Operator, ActorKind::Stripe])
        ),
        sql!(
            "UPDATE customers SET name = $2, search_text = '', email = NULL, email_folded = NULL, external_id = NULL,
                 invite_code = NULL, prices = NULL, plan = $3, base_plan = NULL, status = $4, erased_at = $5,
                 is_erasing = 1
             WHERE id = $1",
            customer,
            id.as_str(),
            ERASED_PLAN,
            CustomerStatus::Suspended,
            now
        ),
    ];
    connection.pipeline(statements).await.map(drop)
}

/// Deletes the records of finished refunds that name the customer or concern it alone. One that found its calls by a
/// value that it sent, and refunded others too, keeps only its reference and figures: their grants have that reference,
/// so it must not be used again.
async fn delete_bulk_refunds(connection: &mut Connection, customer: CustomerId) -> Result<(), StoreError> {
    let theirs = sql!(
        "SELECT reference FROM bulk_refunds AS run WHERE is_finished = 1 AND (filter LIKE $2
             OR EXISTS (SELECT 1 FROM bulk_refund_shares WHERE reference = run.reference AND customer_id = $1) AND (
                 (filter::jsonb ->> 'idempotency_key') IS NOT NULL OR (filter::jsonb ->> 'labels') <> '{}'
                 OR NOT EXISTS (SELECT 1 FROM bulk_refund_shares WHERE reference = run.reference AND customer_id <> $1)))",
        customer,
        format!("%{customer}%")
    );
    let references = Value::list(connection.all(theirs, Row::take::<String>).await?);
    let audit = "UPDATE audit SET details = '{}'
        WHERE action = $2 AND (details::jsonb -> 'new' ->> 'reference') = ANY($1)";
    let statements = vec![
        sql!(audit, references.clone(), Action::RefundCalls),
        sql!(
            "UPDATE grants SET reason = NULL WHERE kind = 'refund' AND reference = ANY($1)
                 AND customer_id IN (SELECT customer_id FROM bulk_refund_shares WHERE reference = ANY($1))",
            references.clone()
        ),
        sql!(
            "DELETE FROM bulk_refund_shares WHERE reference = ANY($1) AND customer_id = $2",
            references.clone(),
            customer
        ),
        sql!(
            "DELETE FROM bulk_refunds WHERE reference = ANY($1)
                 AND NOT EXISTS (SELECT 1 FROM bulk_refund_shares WHERE reference = bulk_refunds.reference)",
            references.clone()
        ),
        sql!(
            "UPDATE bulk_refunds SET filter = $2, reason = NULL WHERE reference = ANY($1)",
            references,
            Json(&UsageFilter::default())
        ),
    ];
    connection.pipeline(statements).await.map(drop)
}

/// The names of some of the customer's claims.
pub async fn claims(connection: &mut Connection, customer: CustomerId) -> Result<Vec<String>, StoreError> {
    connection
        .all(sql!("SELECT name FROM claims WHERE customer_id = $1 LIMIT 500", customer), Row::take)
        .await
}

pub async fn delete_claims(connection: &mut Connection, names: &[&str]) -> Result<(), StoreError> {
    connection.pipeline(Vec::from_iter(super::claims::delete(names.to_vec()))).await.map(drop)
}

/// Does to the first of these stored rows what [`UsageRow::erase`] does to a new one, and returns how many it did.
/// Only an operator's charge has a typed reason.
pub async fn clear_rows(
    connection: &mut Connection,
    customer: CustomerId,
    ids: &[UsageId],
) -> Result<usize, StoreError> {
    let ids = blocks::first_step(connection, ids).await?;
    let text =
        "UPDATE usage SET path = '', query = NULL, client_ip = '', idempotency_key = NULL, labels = NULL,
            trace_id = NULL, reason = CASE WHEN method <> $3 THEN reason END
        WHERE seq = ANY($1) AND customer_id + 0 = $2";
    let seqs = Value::list(ids.iter().map(|id| id.seq));
    connection.execute(sql!(text, seqs, customer, UsageRow::CHARGE_METHOD)).await?;
    blocks::change_rows(connection, ids, |row| {
        row.erase();
        row.reason.take_if(|_| row.method == UsageRow::CHARGE_METHOD);
    })
    .await?;
    Ok(ids.len())
}

/// Deletes the events and letters that tell of the customer, and marks the erasure as complete.
pub async fn finish(connection: &mut Connection, customer: CustomerId) -> Result<(), StoreError> {
    // An event of a payment that had no customer then lacks the id, but has the address that `begin` cleared.
    let messages = sql!(
        "DELETE FROM outbox WHERE body LIKE $2 OR topic LIKE 'payment.%' AND EXISTS (
             SELECT 1 FROM payments WHERE (customer_id = $1 OR customer_id IS NULL AND email IS NULL
                 AND outbox.body LIKE '%@%') AND outbox.body LIKE '%\"' || session_id || '\"%')",
        customer,
        format!("%{customer}%")
    );
    let done = sql!("UPDATE customers SET is_erasing = 0 WHERE id = $1", customer);
    connection.pipeline(vec![messages, done]).await.map(drop)
}

pub async fn unfinished(
    connection: &mut Connection,
    begun_before: Moment,
) -> Result<Option<CustomerId>, StoreError> {
    let query = sql!(
        "SELECT id FROM customers WHERE erased_at IS NOT NULL AND is_erasing = 1 AND erased_at < $1 LIMIT 1",
        begun_before
    );
    connection.value(query).await
}
