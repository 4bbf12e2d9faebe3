use super::sql::sql;
use super::value::{Row, Value};
use super::{Connection, StoreError};
use crate::model::{CustomerId, Subscription, SubscriptionStatus};

const FIELDS: &str = "id, customer_id, plan, credits, started_at, status, status_at";

fn read(row: &mut Row) -> Result<Subscription, StoreError> {
    Ok(Subscription {
        id: row.take()?,
        customer_id: row.take()?,
        plan: row.take()?,
        credits: row.take()?,
        started_at: row.take()?,
        status: row.take()?,
        status_at: row.take()?,
    })
}

/// A new one if none is stored.
pub async fn get(connection: &mut Connection, id: &str) -> Result<Subscription, StoreError> {
    let query = sql!(format!("SELECT {FIELDS} FROM subscriptions WHERE id = $1"), id);
    Ok(connection.first(query, read).await?.unwrap_or_else(|| Subscription::new(id)))
}

pub async fn save(connection: &mut Connection, subscription: &Subscription) -> Result<(), StoreError> {
    let statement = sql!(
        format!(
            "INSERT INTO subscriptions ({FIELDS}) VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT (id) DO UPDATE
             SET customer_id = $2, plan = $3, credits = $4, started_at = $5, status = $6, status_at = $7"
        ),
        subscription.id.as_str(),
        subscription.customer_id,
        subscription.plan.as_deref(),
        subscription.credits,
        subscription.started_at,
        subscription.status,
        subscription.status_at,
    );
    connection.execute(statement).await
}

pub async fn newest_live(
    connection: &mut Connection,
    customer: CustomerId,
) -> Result<Option<Subscription>, StoreError> {
    let live = SubscriptionStatus::ALL.iter().copied().filter(|status| status.is_live());
    let text = format!(
        "SELECT {FIELDS} FROM subscriptions WHERE customer_id = $1 AND status = ANY($2)
         ORDER BY started_at DESC, id DESC LIMIT 1"
    );
    connection.first(sql!(text, customer, Value::list(live)), read).await
}

pub async fn any_sold(connection: &mut Connection) -> Result<bool, StoreError> {
    let query = sql!("SELECT id FROM subscriptions WHERE plan IS NOT NULL LIMIT 1");
    Ok(connection.value::<String>(query).await?.is_some())
}
