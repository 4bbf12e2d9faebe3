use paystile_ledger::Moment;

use super::sql::sql;
use super::{Connection, StoreError};
use crate::model::KeyHash;

/// Says whether it is new. With it, only the sender's newest `keep` stay.
pub async fn insert(
    connection: &mut Connection,
    id: KeyHash,
    (sender, keep): (&str, usize),
    expires_at: Moment,
) -> Result<bool, StoreError> {
    let excess = connection.unlocked(
        "SELECT id FROM submissions WHERE sender = $1 AND expires_at <=
             (SELECT expires_at FROM submissions WHERE sender = $1 ORDER BY expires_at DESC LIMIT 1 OFFSET $2)",
    );
    connection
        .execute(sql!(format!("DELETE FROM submissions WHERE id IN ({excess})"), sender, keep - 1))
        .await?;
    let insert =
        "INSERT INTO submissions (id, sender, expires_at) VALUES ($1, $2, $3) ON CONFLICT (id) DO NOTHING";
    Ok(connection.execute_and_count(sql!(insert, &id.0[..], sender, expires_at)).await? > 0)
}

pub async fn set_reply(connection: &mut Connection, id: KeyHash, reply: Vec<u8>) -> Result<(), StoreError> {
    connection.execute(sql!("UPDATE submissions SET reply = $2 WHERE id = $1", &id.0[..], &reply[..])).await
}

pub async fn reply(connection: &mut Connection, id: KeyHash) -> Result<Option<Vec<u8>>, StoreError> {
    connection
        .value(sql!("SELECT reply FROM submissions WHERE id = $1 AND reply IS NOT NULL", &id.0[..]))
        .await
}

pub async fn delete_expired(connection: &mut Connection, now: Moment) -> Result<u64, StoreError> {
    let expired = connection.unlocked("SELECT id FROM submissions WHERE expires_at <= $1 LIMIT 2000");
    connection.execute_and_count(sql!(format!("DELETE FROM submissions WHERE id IN ({expired})"), now)).await
}
