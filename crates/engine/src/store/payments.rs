use super::sql::{Sql, sql};
use super::value::Row;
use super::{Connection, StoreError};
use crate::model::{CustomerId, GrantId, PaidSession, Payment, PaymentId, PaymentStatus};

const FIELDS: &str = "id, session_id, client_reference_id, payment_link_id, payment_intent_id, email, amount,
    currency, credits, status, reason, created_at, customer_id, grant_number";

fn read(row: &mut Row) -> Result<Payment, StoreError> {
    let mut payment = Payment {
        id: row.take()?,
        session: PaidSession {
            session_id: row.take()?,
            client_reference_id: row.take()?,
            payment_link_id: row.take()?,
            payment_intent_id: row.take()?,
            email: row.take()?,
            amount: row.take()?,
            currency: row.take()?,
        },
        credits: row.take()?,
        status: row.take()?,
        reason: row.take()?,
        created_at: row.take()?,
        customer_id: row.take()?,
        grant_id: None,
    };
    payment.grant_id =
        payment.customer_id.zip(row.take()?).map(|(customer, number)| GrantId { customer, number });
    Ok(payment)
}

/// False where `payments_session_id_key` finds that the session is stored already.
pub async fn insert(connection: &mut Connection, payment: &Payment) -> Result<bool, StoreError> {
    let session = &payment.session;
    let statement = sql!(
        format!(
            "INSERT INTO payments ({FIELDS}) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)
             ON CONFLICT (session_id) DO NOTHING"
        ),
        payment.id,
        session.session_id.as_str(),
        session.client_reference_id.as_deref(),
        session.payment_link_id.as_deref(),
        session.payment_intent_id.as_deref(),
        session.email.as_deref(),
        session.amount,
        session.currency.as_deref(),
        payment.credits,
        payment.status,
        payment.reason.as_deref(),
        payment.created_at,
        payment.customer_id,
        payment.grant_id.map(|grant| grant.number),
    );
    Ok(connection.execute_and_count(statement).await? == 1)
}

/// Holds the payment until the transaction ends.
pub async fn lock(connection: &mut Connection, id: PaymentId) -> Result<Option<Payment>, StoreError> {
    let locking = connection.for_update();
    connection.first(sql!(format!("SELECT {FIELDS} FROM payments WHERE id = $1 {locking}"), id), read).await
}

pub async fn update(connection: &mut Connection, payment: &Payment) -> Result<(), StoreError> {
    let statement = sql!(
        "UPDATE payments SET status = $1, customer_id = $2, credits = $3, grant_number = $4 WHERE id = $5",
        payment.status,
        payment.customer_id,
        payment.credits,
        payment.grant_id.map(|grant| grant.number),
        payment.id,
    );
    connection.execute(statement).await
}

pub async fn list(
    connection: &mut Connection,
    customer: Option<CustomerId>,
    status: Option<PaymentStatus>,
    before: Option<PaymentId>,
    limit: usize,
) -> Result<Vec<Payment>, StoreError> {
    let mut query = Sql::new(format!("SELECT {FIELDS} FROM payments WHERE TRUE"));
    query.and("customer_id = ?", customer).and("status = ?", status).and("id < ?", before);
    query.bind(" ORDER BY id DESC LIMIT ?", limit);
    connection.all(query, read).await
}
