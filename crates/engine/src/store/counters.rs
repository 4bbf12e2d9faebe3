//! Counts that all nodes share, each for a window that starts with its first use.

use std::time::Duration;

use paystile_ledger::Moment;

use super::sql::sql;
use super::{Connection, StoreError};
use crate::model::KeyHash;

#[derive(Clone, Copy)]
pub struct Limit {
    pub name: &'static str,
    pub most: u32,
    pub window: Duration,
}

/// Counts one use. Past the limit, it returns how long there is to wait.
pub async fn count(
    connection: &mut Connection,
    limit: Limit,
    subject: &str,
    now: Moment,
) -> Result<Option<Duration>, StoreError> {
    let hash = KeyHash::of(format!("{} {subject}", limit.name).as_bytes());
    let text = "INSERT INTO counters VALUES ($1, 1, $2) ON CONFLICT (subject) DO UPDATE SET
            uses = CASE WHEN counters.expires_at <= $3 THEN 1 ELSE counters.uses + 1 END,
            expires_at = CASE WHEN counters.expires_at <= $3 THEN $2 ELSE counters.expires_at END
        RETURNING uses, expires_at";
    let count = sql!(text, &hash.0[..], now.plus(limit.window), now);
    let counted = connection.first(count, |row| Ok((row.take::<u64>()?, row.take::<Moment>()?))).await?;
    Ok(counted.filter(|&(uses, _)| uses > limit.most.into()).map(|(_, end)| end.since(now)))
}

pub async fn delete_expired(connection: &mut Connection, now: Moment) -> Result<u64, StoreError> {
    let expired = connection.unlocked("SELECT subject FROM counters WHERE expires_at <= $1 LIMIT 2000");
    connection
        .execute_and_count(sql!(format!("DELETE FROM counters WHERE subject IN ({expired})"), now))
        .await
}
