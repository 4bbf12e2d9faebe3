//! Which payment a payment intent or a charge belongs to.

use super::sql::sql;
use super::{Connection, StoreError};

/// False if the source has an owner already, which it then keeps.
pub async fn add(connection: &mut Connection, id: &str, owner: &str) -> Result<bool, StoreError> {
    let text = "INSERT INTO payment_sources (id, owner_id) VALUES ($1, $2) ON CONFLICT (id) DO NOTHING";
    Ok(connection.execute_and_count(sql!(text, id, owner)).await? == 1)
}

/// Replaces any earlier owner.
pub async fn set(connection: &mut Connection, id: &str, owner: &str) -> Result<(), StoreError> {
    let text = "INSERT INTO payment_sources (id, owner_id) VALUES ($1, $2)
        ON CONFLICT (id) DO UPDATE SET owner_id = $2";
    connection.execute(sql!(text, id, owner)).await
}

pub async fn intent_of(connection: &mut Connection, owner: &str) -> Result<Option<String>, StoreError> {
    let text = "SELECT min(id) FROM payment_sources WHERE owner_id = $1 AND substr(id, 1, 3) = 'pi_'";
    connection.value(sql!(text, owner)).await
}
