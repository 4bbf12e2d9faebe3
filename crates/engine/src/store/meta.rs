//! The one row that describes the database itself.

use paystile_ledger::{Calendar, Day, Moment};

use super::sql::{Sql, sql};
use super::value::{Json, Row};
use super::{Connection, StoreError, blocks};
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
    pub destinations: Vec<String>,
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
            destinations: row.take::<Json<_>>()?.0,
        })
    };
    let mark = connection.first(query, read).await?;
    mark.ok_or_else(|| StoreError::Other("the table `meta` is empty".to_owned()))
}

pub async fn set_journal_position(connection: &mut Connection, position: u64) -> Result<(), StoreError> {
    connection.execute(sql!("UPDATE meta SET journal_position = $1", position)).await
}

pub async fn start_journal(connection: &mut Connection, destinations: &[String]) -> Result<(), StoreError> {
    connection.execute(sql!("UPDATE meta SET journal_in_use = 1, webhooks = $1", Json(destinations))).await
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
             UNION ALL SELECT CAST($2 AS BIGINT)
             UNION ALL SELECT CAST($3 AS BIGINT) / $1
             UNION ALL SELECT max(created_at) FROM grants
             UNION ALL SELECT max(id) >> {RECORD_SHIFT} FROM customers
             UNION ALL SELECT max(id) >> {RECORD_SHIFT} FROM keys
             UNION ALL SELECT max(id) >> {RECORD_SHIFT} FROM payments
             UNION ALL SELECT max(id) >> {RECORD_SHIFT} FROM audit
         ) AS times"
    );
    let last_day =
        connection.value::<Option<Day>>(Sql::new("SELECT max(day) FROM usage_daily")).await?.flatten();
    let calendar = calendar(connection).await?;
    let last_day = last_day.map(|day| calendar.start(day));
    let packed = blocks::newest_seq(connection).await?;
    Ok(connection
        .value(sql!(query, UsageId::first_seq(Moment(1)), last_day, packed))
        .await?
        .unwrap_or_default())
}

pub async fn calendar(connection: &mut Connection) -> Result<Calendar, StoreError> {
    let stored = connection.value::<Json<Calendar>>(Sql::new("SELECT calendar FROM meta")).await?;
    Ok(stored.map(|stored| stored.0).unwrap_or_default())
}

/// The settings of the books that outlive a config.
pub struct Settings {
    pub calendar: Calendar,
    pub currency: Option<String>,
}

/// They stay locked until the transaction ends.
pub async fn lock_settings(connection: &mut Connection) -> Result<Settings, StoreError> {
    let query = Sql::new(format!("SELECT currency FROM meta {}", connection.for_update()));
    let currency = connection.value::<Option<String>>(query).await?.flatten();
    Ok(Settings { calendar: calendar(connection).await?, currency })
}

pub async fn save_settings(connection: &mut Connection, settings: &Settings) -> Result<(), StoreError> {
    let Settings { calendar, currency } = settings;
    connection
        .execute(sql!("UPDATE meta SET calendar = $1, currency = $2", Json(calendar), currency.as_deref()))
        .await
}

pub async fn has_days(connection: &mut Connection) -> Result<bool, StoreError> {
    connection.has_rows(Sql::new("SELECT 1 FROM usage_daily UNION ALL SELECT 1 FROM grants LIMIT 1")).await
}

pub async fn has_money(connection: &mut Connection) -> Result<bool, StoreError> {
    let text =
        "SELECT 1 FROM grants WHERE amount > 0 UNION ALL SELECT 1 FROM repayments WHERE amount > 0 LIMIT 1";
    connection.has_rows(Sql::new(text)).await
}

/// Gives a copy of the books the settings of its original.
pub async fn copy_settings(source: &mut Connection, target: &mut Connection) -> Result<(), StoreError> {
    save_settings(target, &lock_settings(source).await?).await
}
