//! The portal's links and sessions.

use paystile_ledger::Moment;

use super::sql::sql;
use super::value::Row;
use super::{Connection, StoreError};
use crate::model::{CustomerId, KeyHash, KeyId, UserId};

/// Of links, and of sessions, for each user. Keys' sessions and operators' links share one such number.
const MOST_KEPT: usize = 100;

/// Whom a link or a session is for. One that an operator made has neither a key nor a user.
#[derive(Clone, Copy)]
pub struct SignIn {
    pub customer: CustomerId,
    pub(crate) key: Option<KeyId>,
    pub(crate) user: Option<UserId>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Link,
    Session,
}

fn read(row: &mut Row) -> Result<SignIn, StoreError> {
    Ok(SignIn { customer: row.take()?, key: row.take()?, user: row.take()? })
}

/// Also drops the holder's expired ones, and the oldest of too many.
pub async fn insert(
    connection: &mut Connection,
    (hash, kind): (KeyHash, Kind),
    new: SignIn,
    (now, expires_at): (Moment, Moment),
) -> Result<(), StoreError> {
    let (is_link, alike) =
        (kind == Kind::Link, "customer_id = $1 AND is_link = $2 AND coalesce(user_id, 0) = $3");
    let tidy = sql!(
        format!(
            "DELETE FROM sign_ins WHERE {alike} AND hash NOT IN
                 (SELECT hash FROM sign_ins WHERE {alike} AND expires_at > $4 ORDER BY expires_at DESC LIMIT $5)"
        ),
        new.customer,
        is_link,
        new.user.unwrap_or(UserId(0)),
        now,
        MOST_KEPT - 1,
    );
    let insert = sql!(
        "INSERT INTO sign_ins (hash, customer_id, key_id, user_id, is_link, expires_at) VALUES ($1, $2, $3, $4, $5, $6)",
        &hash.0[..],
        new.customer,
        new.key,
        new.user,
        is_link,
        expires_at
    );
    connection.pipeline(vec![tidy, insert]).await.map(drop)
}

pub async fn find(
    connection: &mut Connection,
    (hash, kind): (KeyHash, Kind),
    now: Moment,
) -> Result<Option<SignIn>, StoreError> {
    let text = "SELECT customer_id, key_id, user_id FROM sign_ins WHERE hash = $1 AND is_link = $2 AND expires_at > $3";
    connection.first(sql!(text, &hash.0[..], kind == Kind::Link, now), read).await
}

/// Says whether it was there. Of racing requests, one finds it.
pub async fn delete(connection: &mut Connection, hash: KeyHash) -> Result<bool, StoreError> {
    Ok(connection.execute_and_count(sql!("DELETE FROM sign_ins WHERE hash = $1", &hash.0[..])).await? > 0)
}

pub async fn delete_all_of(connection: &mut Connection, customer: CustomerId) -> Result<(), StoreError> {
    connection.execute(sql!("DELETE FROM sign_ins WHERE customer_id = $1", customer)).await
}
