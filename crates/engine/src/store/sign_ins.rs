use paystile_ledger::Moment;

use super::sql::sql;
use super::{Connection, StoreError};
use crate::model::{CustomerId, KeyHash, KeyId};

const MOST_A_CUSTOMER: usize = 100;

pub struct Stored {
    pub customer: CustomerId,
    pub key: Option<KeyId>,
    pub is_link: bool,
    pub expires_at: Moment,
}

/// Also drops the customer's expired sign-ins, and the oldest of too many.
pub async fn insert(
    connection: &mut Connection,
    hash: KeyHash,
    new: &Stored,
    now: Moment,
) -> Result<(), StoreError> {
    let tidy = sql!(
        "DELETE FROM sign_ins WHERE customer_id = $1 AND is_link = $2 AND hash NOT IN (SELECT hash FROM sign_ins
             WHERE customer_id = $1 AND is_link = $2 AND expires_at > $3 ORDER BY expires_at DESC LIMIT $4)",
        new.customer,
        new.is_link,
        now,
        MOST_A_CUSTOMER,
    );
    let insert = sql!(
        "INSERT INTO sign_ins VALUES ($1, $2, $3, $4, $5)",
        &hash.0[..],
        new.customer,
        new.key,
        new.is_link,
        new.expires_at
    );
    connection.pipeline(vec![tidy, insert]).await.map(drop)
}

/// Deletes a link and returns whose it was. Of racing requests, one gets it.
pub async fn take_link(
    connection: &mut Connection,
    hash: KeyHash,
    now: Moment,
) -> Result<Option<CustomerId>, StoreError> {
    let take =
        "DELETE FROM sign_ins WHERE hash = $1 AND is_link = 1 AND expires_at > $2 RETURNING customer_id";
    connection.value(sql!(take, &hash.0[..], now)).await
}

pub async fn find(
    connection: &mut Connection,
    hash: KeyHash,
    now: Moment,
) -> Result<Option<(CustomerId, Option<KeyId>)>, StoreError> {
    let query =
        "SELECT customer_id, key_id FROM sign_ins WHERE hash = $1 AND is_link = 0 AND expires_at > $2";
    connection.first(sql!(query, &hash.0[..], now), |row| Ok((row.take()?, row.take()?))).await
}

pub async fn delete(connection: &mut Connection, hash: KeyHash) -> Result<(), StoreError> {
    connection.execute(sql!("DELETE FROM sign_ins WHERE hash = $1", &hash.0[..])).await
}

pub async fn delete_all_of(connection: &mut Connection, customer: CustomerId) -> Result<(), StoreError> {
    connection.execute(sql!("DELETE FROM sign_ins WHERE customer_id = $1", customer)).await
}
