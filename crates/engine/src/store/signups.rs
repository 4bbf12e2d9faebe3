//! Sign-ups that wait for their confirmation, and the mailboxes that have had a trial.

use paystile_ledger::Moment;

use super::sql::sql;
use super::value::Row;
use super::{Connection, StoreError};
use crate::model::{Address, CustomerId, KeyHash, Language};

const FIELDS: &str = "name, email, language";

pub struct PendingSignup {
    pub name: String,
    pub email: String,
    pub language: Language,
}

fn read(row: &mut Row) -> Result<PendingSignup, StoreError> {
    Ok(PendingSignup { name: row.take()?, email: row.take()?, language: row.take()? })
}

pub async fn insert(
    connection: &mut Connection,
    id: i64,
    (name, address, language): (&str, &Address, Language),
    expires_at: Moment,
) -> Result<(), StoreError> {
    let text =
        format!("INSERT INTO signups (id, {FIELDS}, mailbox, expires_at) VALUES ($1, $2, $3, $4, $5, $6)");
    connection.execute(sql!(text, id, name, address.as_str(), language, address.mailbox(), expires_at)).await
}

/// It replaces the link of an earlier try to send the mail.
pub async fn set_link(
    connection: &mut Connection,
    id: i64,
    hash: KeyHash,
    now: Moment,
) -> Result<Option<PendingSignup>, StoreError> {
    let text = format!("UPDATE signups SET hash = $2 WHERE id = $1 AND expires_at > $3 RETURNING {FIELDS}");
    connection.first(sql!(text, id, &hash.0[..], now), read).await
}

pub async fn find(
    connection: &mut Connection,
    hash: KeyHash,
    now: Moment,
) -> Result<Option<PendingSignup>, StoreError> {
    let text = format!("SELECT {FIELDS} FROM signups WHERE hash = $1 AND expires_at > $2");
    connection.first(sql!(text, &hash.0[..], now), read).await
}

/// Deletes it. Of racing requests, one gets it.
pub async fn take(
    connection: &mut Connection,
    hash: KeyHash,
    now: Moment,
) -> Result<Option<PendingSignup>, StoreError> {
    let text = format!("DELETE FROM signups WHERE hash = $1 AND expires_at > $2 RETURNING {FIELDS}");
    connection.first(sql!(text, &hash.0[..], now), read).await
}

pub async fn delete_expired(connection: &mut Connection, now: Moment) -> Result<u64, StoreError> {
    let expired = connection.unlocked("SELECT id FROM signups WHERE expires_at <= $1 LIMIT 2000");
    connection.execute_and_count(sql!(format!("DELETE FROM signups WHERE id IN ({expired})"), now)).await
}

fn hash_of(address: &Address) -> KeyHash {
    KeyHash::of(format!("trial {}", address.mailbox()).as_bytes())
}

/// Gives the mailbox to `customer`, and returns the customer that it made before. Another transaction for the same
/// mailbox waits here until this one ends.
pub async fn claim_mailbox(
    connection: &mut Connection,
    address: &Address,
    customer: CustomerId,
) -> Result<Option<CustomerId>, StoreError> {
    let hash = hash_of(address);
    let lock = "INSERT INTO trials VALUES ($1, $2)
        ON CONFLICT (mailbox_hash) DO UPDATE SET customer_id = trials.customer_id RETURNING customer_id";
    let holder = connection.value::<CustomerId>(sql!(lock, &hash.0[..], customer)).await?;
    connection
        .execute(sql!("UPDATE trials SET customer_id = $2 WHERE mailbox_hash = $1", &hash.0[..], customer))
        .await?;
    Ok(holder.filter(|holder| *holder != customer))
}
