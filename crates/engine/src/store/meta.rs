//! The one row that describes the database itself.

use paystile_ledger::Moment;

use super::sql::{Sql, sql};
use super::value::{Json, Row};
use super::{Connection, StoreError};
use crate::model::UsageId;
use crate::model::ids::RECORD_SHIFT;

/// What the database knows of its journal.
pub struct JournalMark {
    pub identity: Vec<u8>,
    /// The last record that the database has.
    pub position: u64,
    /// A gateway is running, or did not stop cleanly, so there may be later records.
    pub in_use: bool,
    /// Where those records' events go. They are kept here so that a replay needs no config.
    pub webhooks: Vec<String>,
}

fn new_identity() -> Result<[u8; 16], StoreError> {
    let mut identity = [0; 16];
    getrandom::fill(&mut identity).map_err(|error| StoreError::Other(error.to_string()))?;
    Ok(identity)
}

pub async fn insert(connection: &mut Connection) -> Result<(), StoreError> {
    let identity = new_identity()?;
    let insert = sql!("INSERT INTO meta (schema_version, identity) VALUES (0, $1)", &identity[..]);
    connection.execute(insert).await
}

/// A restore asks this of every earlier schema too.
pub async fn journal_mark(connection: &mut Connection) -> Result<JournalMark, StoreError> {
    let query = Sql::new("SELECT identity, journal_position, journal_in_use, webhooks FROM meta");
    let read = |row: &mut Row| {
        Ok(JournalMark {
            identity: row.take()?,
            position: row.take()?,
            in_use: row.take()?,
            webhooks: row.take::<Json<_>>()?.0,
        })
    };
    let mark = connection.first(query, read).await?;
    mark.ok_or_else(|| StoreError::Other("the table `meta` is empty".to_owned()))
}

pub async fn set_journal_position(connection: &mut Connection, position: u64) -> Result<(), StoreError> {
    connection.execute(sql!("UPDATE meta SET journal_position = $1", position)).await
}

pub async fn start_journal(connection: &mut Connection, webhooks: &[String]) -> Result<(), StoreError> {
    connection.execute(sql!("UPDATE meta SET journal_in_use = 1, webhooks = $1", Json(webhooks))).await
}

pub async fn end_journal(connection: &mut Connection) -> Result<(), StoreError> {
    connection.execute(Sql::new("UPDATE meta SET journal_in_use = 0")).await
}

/// Makes a copy a database of its own, which no journal of the original fits.
pub async fn disown_journal(connection: &mut Connection) -> Result<(), StoreError> {
    let identity = new_identity()?;
    connection.execute(sql!("UPDATE meta SET journal_in_use = 0, identity = $1", &identity[..])).await
}

pub async fn note_time(connection: &mut Connection, now: Moment) -> Result<(), StoreError> {
    connection.execute(sql!("UPDATE meta SET time_reached = $1 WHERE time_reached < $1", now)).await
}

/// No id, grant or booked day is later than this. Each part is the end of an index.
pub async fn time_reached(connection: &mut Connection) -> Result<Moment, StoreError> {
    let query = format!(
        "SELECT max(at) FROM (
             SELECT time_reached AS at FROM meta
             UNION ALL SELECT max(seq) / $1 FROM usage
             UNION ALL SELECT max(day) * 86400000 FROM usage_daily
             UNION ALL SELECT max(created_at) FROM grants
             UNION ALL SELECT max(id) >> {RECORD_SHIFT} FROM customers
             UNION ALL SELECT max(id) >> {RECORD_SHIFT} FROM keys
             UNION ALL SELECT max(id) >> {RECORD_SHIFT} FROM payments
         ) AS times"
    );
    Ok(connection.value(sql!(query, UsageId::first_seq(Moment(1)))).await?.unwrap_or_default())
}
