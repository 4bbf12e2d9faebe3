use super::sql::sql;
use super::value::Row;
use super::{Connection, StoreError};
use crate::model::Reversal;

const FIELDS: &str = "id, source_id, kind, stage, amount, currency";

fn read(row: &mut Row) -> Result<Reversal, StoreError> {
    Ok(Reversal {
        id: row.take()?,
        source_id: row.take()?,
        kind: row.take()?,
        stage: row.take()?,
        amount: row.take()?,
        currency: row.take()?,
    })
}

pub async fn get(connection: &mut Connection, id: &str) -> Result<Option<Reversal>, StoreError> {
    connection.first(sql!(format!("SELECT {FIELDS} FROM reversals WHERE id = $1"), id), read).await
}

pub async fn save(connection: &mut Connection, reversal: &Reversal) -> Result<(), StoreError> {
    let statement = sql!(
        format!(
            "INSERT INTO reversals ({FIELDS}) VALUES ($1, $2, $3, $4, $5, $6)
             ON CONFLICT (id) DO UPDATE SET stage = $4, amount = $5, currency = $6"
        ),
        reversal.id.as_str(),
        reversal.source_id.as_str(),
        reversal.kind,
        reversal.stage,
        reversal.amount,
        reversal.currency.as_deref(),
    );
    connection.execute(statement).await
}

/// By the id of a payment's session or invoice.
pub async fn of_session(connection: &mut Connection, id: &str) -> Result<Vec<Reversal>, StoreError> {
    let text = format!(
        "SELECT {FIELDS} FROM reversals WHERE source_id IN (
             SELECT id FROM payment_sources WHERE owner_id = $1
             UNION SELECT charge.id FROM payment_sources AS intent
                 JOIN payment_sources AS charge ON charge.owner_id = intent.id WHERE intent.owner_id = $1
         )"
    );
    connection.all(sql!(text, id), read).await
}
