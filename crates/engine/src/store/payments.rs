use paystile_ledger::{Moment, Money, Purchase};

use super::sql::{Sql, sql};
use super::value::{Json, Row};
use super::{Connection, StoreError};
use crate::model::{CustomerId, GrantId, PaidSession, Payment, PaymentId, PaymentStatus};

/// "payments" in ASCII.
const ADVISORY_LOCK: i64 = 0x7061_796d_656e_7473;

const FIELDS: &str = "id, kind, session_id, client_reference_id, payment_link_id, payment_intent_id, subscription_id,
    email, amount, currency, livemode, period_end, worth, worth_currency, created_at, status, reason, attention,
    customer_id, credits, grant_number, booked, reversed, purchase";

fn read(row: &mut Row) -> Result<Payment, StoreError> {
    let (id, kind) = (row.take()?, row.take()?);
    let session = PaidSession {
        session_id: row.take()?,
        client_reference_id: row.take()?,
        payment_link_id: row.take()?,
        payment_intent_id: row.take()?,
        subscription_id: row.take()?,
        email: row.take()?,
        amount: row.take()?,
        currency: row.take()?,
        livemode: row.take()?,
        period_end: row.take()?,
        worth: row
            .take::<Option<Money>>()?
            .zip(row.take::<Option<String>>()?.and_then(|code| code.parse().ok())),
    };
    let mut payment = Payment::new(id, kind, session, row.take()?);
    (payment.status, payment.reason, payment.attention) = (row.take()?, row.take()?, row.take()?);
    (payment.customer_id, payment.credits) = (row.take()?, row.take()?);
    payment.grant_id =
        payment.customer_id.zip(row.take()?).map(|(customer, number)| GrantId { customer, number });
    (payment.booked, payment.reversed) = (row.take()?, row.take()?);
    // Release 0.1.0 stored no purchase.
    let plain = payment.grant_id.zip(payment.credits).map(|(grant, credits)| Purchase {
        credits,
        grants: vec![grant.number],
        ..Purchase::default()
    });
    if let Some(purchase) = row.take::<Option<Json<Purchase>>>()?.map(|stored| stored.0).or(plain) {
        payment.set_purchase(purchase);
    }
    Ok(payment)
}

/// Holds all payments, reversals and subscriptions until the transaction ends, since an event may concern rows
/// that another node is about to insert. Lock accounts first.
pub async fn lock_all(connection: &mut Connection) -> Result<(), StoreError> {
    if connection.is_sqlite() {
        return Ok(());
    }
    connection.execute(sql!("SELECT pg_advisory_xact_lock($1)", ADVISORY_LOCK)).await
}

pub async fn save(connection: &mut Connection, payment: &Payment) -> Result<(), StoreError> {
    let session = &payment.session;
    let statement = sql!(
        format!(
            "INSERT INTO payments ({FIELDS}) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14,
                 $15, $16, $17, $18, $19, $20, $21, $22, $23, $24)
             ON CONFLICT (session_id) DO UPDATE SET payment_intent_id = $6, status = $16, reason = $17,
                 attention = $18, customer_id = $19, credits = $20, grant_number = $21, booked = $22,
                 reversed = $23, purchase = $24"
        ),
        payment.id,
        payment.kind,
        session.session_id.as_str(),
        session.client_reference_id.as_deref(),
        session.payment_link_id.as_deref(),
        session.payment_intent_id.as_deref(),
        session.subscription_id.as_deref(),
        session.email.as_deref(),
        session.amount,
        session.currency.as_deref(),
        session.livemode,
        session.period_end,
        session.worth.map(|(money, _)| money),
        session.worth.map(|(_, currency)| currency.code()),
        payment.created_at,
        payment.status,
        payment.reason.as_deref(),
        payment.attention,
        payment.customer_id,
        payment.credits,
        payment.grant_id.map(|grant| grant.number),
        payment.booked,
        payment.reversed,
        payment.purchase.as_ref().map(Json),
    );
    connection.execute(statement).await
}

pub async fn get(connection: &mut Connection, id: PaymentId) -> Result<Option<Payment>, StoreError> {
    connection.first(sql!(format!("SELECT {FIELDS} FROM payments WHERE id = $1"), id), read).await
}

/// By the id of its session or invoice.
pub async fn of_session(connection: &mut Connection, id: &str) -> Result<Option<Payment>, StoreError> {
    connection.first(sql!(format!("SELECT {FIELDS} FROM payments WHERE session_id = $1"), id), read).await
}

/// The payment that a payment intent or a charge belongs to.
pub async fn of_source(connection: &mut Connection, id: &str) -> Result<Option<Payment>, StoreError> {
    let text = format!(
        "SELECT {FIELDS} FROM payments WHERE session_id = (
             SELECT coalesce(parent.owner_id, own.owner_id) FROM payment_sources AS own
             LEFT JOIN payment_sources AS parent ON parent.id = own.owner_id WHERE own.id = $1
         )"
    );
    connection.first(sql!(text, id), read).await
}

/// A subscription's unmatched invoices, in the order of their periods.
pub async fn unmatched_invoices(
    connection: &mut Connection,
    subscription: &str,
) -> Result<Vec<Payment>, StoreError> {
    let text = format!(
        "SELECT {FIELDS} FROM payments WHERE subscription_id = $1 AND kind = 'invoice' AND status = 'unmatched'
         ORDER BY period_end, session_id LIMIT 1000"
    );
    connection.all(sql!(text, subscription), read).await
}

pub async fn is_period_granted(
    connection: &mut Connection,
    subscription: &str,
    end: Moment,
) -> Result<bool, StoreError> {
    let text = "SELECT 1 FROM payments WHERE subscription_id = $1 AND period_end = $2 AND status = 'granted'";
    connection.has_rows(sql!(text, subscription, end)).await
}

pub async fn list(
    connection: &mut Connection,
    customer: Option<CustomerId>,
    status: Option<PaymentStatus>,
    needs_attention: Option<bool>,
    before: Option<PaymentId>,
    limit: usize,
) -> Result<Vec<Payment>, StoreError> {
    let mut query = Sql::new(format!("SELECT {FIELDS} FROM payments WHERE TRUE"));
    if let Some(needs) = needs_attention {
        query.push(if needs { " AND " } else { " AND NOT " });
        query.push("(status = 'unmatched' OR attention IS NOT NULL)");
    }
    query.and("customer_id = ?", customer).and("status = ?", status).and("id < ?", before);
    query.bind(" ORDER BY id DESC LIMIT ?", limit);
    connection.all(query, read).await
}

/// Newest first.
pub async fn made_before(
    connection: &mut Connection,
    customer: CustomerId,
    before: Option<Moment>,
    limit: usize,
) -> Result<Vec<Payment>, StoreError> {
    let mut query = sql!(format!("SELECT {FIELDS} FROM payments WHERE customer_id = $1"), customer);
    query.and("created_at < ?", before).bind(" ORDER BY created_at DESC LIMIT ?", limit);
    connection.all(query, read).await
}
