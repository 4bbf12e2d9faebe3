//! The SQLite driver: one process, one writer, a few readers, and the journal in front.
//!
//! Its statements block, so it is used only on threads that may.

use std::fs::{File, TryLockError};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rusqlite::types::{Assign, ValueRef};
use rusqlite::{OpenFlags, ToSql, ffi};
use tokio::sync::OwnedMutexGuard;

use super::connection::{self, Answer, Connection};
use super::journal::{Journal, Records};
use super::sql::{Sql, sql};
use super::value::{Json, Row, Value};
use super::{Batch, Pace, StoreError, migrate};
use crate::Durability;

const IDLE_READERS: usize = 4;

/// Entries are decoded and written this many at a time, which keeps them in the processor's cache.
const ROWS_AT_A_TIME: usize = 256;

/// A background flush gives its core to calls after this many rows, or they would wait whole time slices for it.
const ROWS_A_TURN: usize = 32;
/// A core that is never idle would starve a flush that went on giving way.
const GIVE_WAY_FOR: Duration = Duration::from_millis(400);

type Readers = Arc<Mutex<Vec<rusqlite::Connection>>>;

pub(crate) struct Sqlite {
    path: PathBuf,
    writer: Arc<tokio::sync::Mutex<rusqlite::Connection>>,
    readers: Readers,
    pub journal: Journal,
    webhooks: Vec<String>,
    _lock: File,
}

impl Sqlite {
    pub async fn open(path: &Path, durability: Durability) -> Result<Self, StoreError> {
        // Made here so that only its owner can read it; SQLite gives its other files the same mode.
        private_file(path).map_err(|error| cannot_open(path, error))?;
        let lock = lock(path)?;
        let writer = connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        // Commits always sync: the journal may hold charges against a grant, so the grant must outlive it.
        let settings = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -32768;
            PRAGMA wal_autocheckpoint = 8192; PRAGMA journal_size_limit = 134217728; PRAGMA foreign_keys = ON";
        writer.execute_batch(settings).map_err(|error| cannot_open(path, error))?;
        let writer = Arc::new(tokio::sync::Mutex::new(writer));

        let mut connection = Link::Writer(Arc::clone(&writer).lock_owned().await, None).into();
        migrate::run(&mut connection).await?;
        let identity = connection.first(Sql::new("SELECT identity, journal_position FROM meta"), |row| {
            Ok((row.take::<Vec<u8>>()?, row.take()?))
        });
        let (identity, position) = identity.await?.unwrap_or_default();
        let webhooks = connection
            .value(Sql::new("SELECT webhooks FROM meta"))
            .await?
            .map(|Json(list)| list)
            .unwrap_or_default();
        drop(connection);

        let journal = Journal::open(path, &identity, position, durability)?;
        let sqlite = Self {
            path: path.to_owned(),
            writer,
            readers: Readers::default(),
            journal,
            webhooks,
            _lock: lock,
        };
        sqlite.checkpoint(Pace::AtOnce).await?;
        Ok(sqlite)
    }

    /// They are kept in the database, so that whatever replays the journal needs no config.
    pub async fn set_webhooks(&mut self, webhooks: &[String]) -> Result<(), StoreError> {
        self.write(|| ()).await?.execute(sql!("UPDATE meta SET webhooks = $1", Json(webhooks))).await?;
        self.webhooks = webhooks.to_vec();
        Ok(())
    }

    pub async fn read(&self) -> Result<Connection, StoreError> {
        if self.journal.backlog_bytes() > 0 {
            self.write(|| ()).await?;
        }
        self.peek()
    }

    pub fn peek(&self) -> Result<Connection, StoreError> {
        let idle = self.readers.lock().pop();
        let reader = idle.map_or_else(|| connect(&self.path, OpenFlags::SQLITE_OPEN_READ_ONLY), Ok)?;
        Ok(Link::Reader(Some(reader), Arc::clone(&self.readers)).into())
    }

    pub async fn write(&self, pause: impl FnOnce()) -> Result<Connection, StoreError> {
        self.flushed_writer(None, pause).await
    }

    async fn flushed_writer(
        &self,
        gives_way_until: Option<Instant>,
        pause: impl FnOnce(),
    ) -> Result<Connection, StoreError> {
        let writer = Arc::clone(&self.writer).lock_owned().await;
        let mut connection = Link::Writer(writer, gives_way_until).into();
        pause();
        self.flush(&mut connection).await?;
        Ok(connection)
    }

    pub async fn checkpoint(&self, pace: Pace) -> Result<(), StoreError> {
        let gives_way = pace == Pace::BehindCalls && !self.journal.slows_calls();
        let until = gives_way.then(|| Instant::now() + GIVE_WAY_FOR);
        let _writer = self.flushed_writer(until, || self.journal.rotate()).await?;
        self.journal.trim()
    }

    async fn flush(&self, connection: &mut Connection) -> Result<(), StoreError> {
        let backlog = self.journal.take_backlog()?;
        if backlog.is_empty() {
            return Ok(());
        }
        match save(connection, &backlog, &self.webhooks).await {
            Ok(position) => self.journal.flushed(backlog, position),
            Err(error) => {
                self.journal.put_back(backlog);
                return Err(error);
            }
        }
        Ok(())
    }
}

/// Saves journal records, with the position that they reach, in one transaction.
async fn save(connection: &mut Connection, records: &[u8], webhooks: &[String]) -> Result<u64, StoreError> {
    connection.execute(connection.begin_writing()).await?;
    let (mut batch, mut position) = (Batch::new(webhooks), 0);
    for (count, record) in (1..).zip(Records::new(records)) {
        let record = record.map_err(StoreError::other)?;
        position = record.position;
        batch.add_entry(record.entry().map_err(StoreError::other)?);
        if count % ROWS_AT_A_TIME == 0 {
            batch.save_new_rows(connection).await?;
        }
    }
    connection.execute(sql!("UPDATE meta SET journal_position = $1", position)).await?;
    batch.save_and_commit(connection).await?;
    Ok(position)
}

pub fn inspect(path: &Path) -> Result<Connection, StoreError> {
    path.metadata().map_err(|error| cannot_open(path, error))?;
    Ok(Link::Reader(Some(connect(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?), Readers::default()).into())
}

/// The database's name with a suffix, for the files that belong to it.
pub fn beside(database: &Path, suffix: &str) -> PathBuf {
    // Through a link, a second process would otherwise find a lock and a journal of its own.
    let mut name = database.canonicalize().unwrap_or_else(|_| database.to_owned()).into_os_string();
    name.push(suffix);
    name.into()
}

/// Opens a file to read and append, making it if need be.
pub fn private_file(path: &Path) -> std::io::Result<File> {
    File::options().read(true).append(true).create(true).mode(0o600).open(path)
}

fn lock(path: &Path) -> Result<File, StoreError> {
    let file = private_file(&beside(path, ".lock")).map_err(|error| cannot_open(path, error))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(StoreError::InUse(path.to_owned())),
        Err(TryLockError::Error(error)) => Err(cannot_open(path, error)),
    }
}

fn connect(path: &Path, flags: OpenFlags) -> Result<rusqlite::Connection, StoreError> {
    let connection = rusqlite::Connection::open_with_flags(path, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX)
        .map_err(|error| cannot_open(path, error))?;
    connection.busy_timeout(Duration::from_secs(4))?;
    connection.set_prepared_statement_cache_capacity(128);
    Ok(connection)
}

fn cannot_open(path: &Path, error: impl std::fmt::Display) -> StoreError {
    StoreError::Other(format!("cannot open the database {}: {error}", path.display()))
}

pub(super) enum Link {
    /// With the time until which it gives way to calls, if no one waits for its work.
    Writer(OwnedMutexGuard<rusqlite::Connection>, Option<Instant>),
    Reader(Option<rusqlite::Connection>, Readers),
}

impl From<Link> for Connection {
    fn from(link: Link) -> Self {
        Self::new(connection::Link::Sqlite(link))
    }
}

impl Link {
    fn driver(&self) -> Result<&rusqlite::Connection, StoreError> {
        match self {
            Self::Writer(writer, _) => Ok(writer),
            Self::Reader(reader, _) => {
                reader.as_ref().ok_or_else(|| StoreError::Other("it was closed".to_owned()))
            }
        }
    }

    fn gives_way(&self) -> bool {
        let Self::Writer(writer, Some(until)) = self else { return false };
        // The store and this guard each hold the lock's `Arc`, and so does everyone who waits for it.
        Arc::strong_count(OwnedMutexGuard::mutex(writer)) <= 2 && Instant::now() < *until
    }

    pub fn in_transaction(&self) -> bool {
        self.driver().is_ok_and(|driver| !driver.is_autocommit())
    }

    pub fn script(&self, script: &str) -> Result<(), StoreError> {
        Ok(self.driver()?.execute_batch(script)?)
    }

    pub fn run(&self, sql: &Sql<'_>) -> Result<Answer, StoreError> {
        let driver = self.driver()?;
        let mut statement = driver.prepare_cached(&sql.for_sqlite())?;
        let mut answer = Answer::default();
        if let Some(bulk) = sql.bulk {
            for (count, row) in sql.values.chunks(bulk.columns.len()).enumerate() {
                if count % ROWS_A_TURN == 0 && self.gives_way() {
                    std::thread::yield_now();
                }
                answer.changed += statement.execute(rusqlite::params_from_iter(row))? as u64;
            }
            return Ok(answer);
        }
        let width = statement.column_count();
        let mut rows = statement.query(rusqlite::params_from_iter(&sql.values))?;
        while let Some(row) = rows.next()? {
            let values: Result<Vec<_>, _> = (0..width).map(|column| row.get_ref(column).map(owned)).collect();
            answer.rows.push(Row(values?.into_iter()));
        }
        answer.changed = driver.changes();
        Ok(answer)
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        if self.in_transaction()
            && let Err(error) = self.script("ROLLBACK")
        {
            tracing::error!(%error, "a transaction could not be rolled back");
        }
        if let Self::Reader(reader, readers) = self {
            let mut idle = readers.lock();
            if idle.len() < IDLE_READERS {
                idle.extend(reader.take());
            }
        }
    }
}

fn owned(value: ValueRef<'_>) -> Value<'static> {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(integer) => Value::Int(integer),
        // No column holds one, so whoever reads it reports a wrong type.
        ValueRef::Real(real) => real.to_string().into(),
        ValueRef::Text(text) => String::from_utf8_lossy(text).into_owned().into(),
        ValueRef::Blob(bytes) => Value::Blob(bytes.to_vec().into()),
    }
}

impl ToSql for Value<'_> {
    fn to_sql(&self, parameter: Assign) -> rusqlite::Result<()> {
        match self {
            Self::Null => parameter.assign_null(),
            Self::Int(integer) => parameter.assign_int(*integer),
            Self::Text(text) => parameter.assign_transient_text(text),
            Self::Blob(bytes) => parameter.assign_transient_blob(bytes),
            Self::List(_) => parameter.assign_transient_text(as_json(self).to_string()),
        }
    }
}

fn as_json(value: &Value<'_>) -> serde_json::Value {
    match value {
        Value::Null | Value::Blob(_) => serde_json::Value::Null,
        Value::Int(integer) => (*integer).into(),
        Value::Text(text) => text.as_ref().into(),
        Value::List(items) => items.iter().map(as_json).collect(),
    }
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        if let rusqlite::Error::SqliteFailure(failure, Some(message)) = &error
            && matches!(
                failure.extended_code.get(),
                ffi::SQLITE_CONSTRAINT_UNIQUE | ffi::SQLITE_CONSTRAINT_PRIMARYKEY
            )
            && let Some((table, _)) = message.rsplit(' ').next().and_then(|column| column.split_once('.'))
        {
            // SQLite names the columns; constraints are named after theirs.
            let columns: Vec<&str> =
                message.split([' ', ',']).filter_map(|word| Some(word.split_once('.')?.1)).collect();
            return Self::Conflict(format!("{table}_{}_key", columns.join("_")));
        }
        Self::Other(error.to_string())
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_flush_stops_giving_way_once_the_writer_is_wanted() {
        let writer = Arc::new(tokio::sync::Mutex::new(rusqlite::Connection::open_in_memory().unwrap()));
        let until = Instant::now() + Duration::from_secs(3600);
        let flush = Link::Writer(Arc::clone(&writer).lock_owned().await, Some(until));
        assert!(flush.gives_way());

        let mut waiter = Box::pin(Arc::clone(&writer).lock_owned());
        assert!((&mut waiter).now_or_never().is_none());
        assert!(!flush.gives_way());
    }
}
