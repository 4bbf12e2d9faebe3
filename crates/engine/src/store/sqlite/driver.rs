//! The SQLite driver. Its statements block, so it is used only on threads that may.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rusqlite::types::{Assign, ValueRef};
use rusqlite::{OpenFlags, ToSql, ffi};
use tokio::sync::OwnedMutexGuard;

use super::files::cannot_open;
use crate::model::StoreError;
use crate::store::connection::{Connection, Driver, QueryResult};
use crate::store::sql::Sql;
use crate::store::value::{Row, Value};

const IDLE_READERS: usize = 4;

/// A background flush gives its core to calls after this many rows, or they would wait whole time slices for it.
const ROWS_BETWEEN_YIELDS: usize = 32;

pub(super) type Readers = Arc<Mutex<Vec<rusqlite::Connection>>>;

pub(super) fn for_reading(path: &Path) -> Result<rusqlite::Connection, StoreError> {
    connect(path, OpenFlags::SQLITE_OPEN_READ_ONLY)
}

pub(super) fn for_writing(path: &Path, pragmas: &str) -> Result<rusqlite::Connection, StoreError> {
    let driver = connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    driver.execute_batch(pragmas).map_err(|error| cannot_open(path, StoreError::from(error)))?;
    Ok(driver)
}

fn connect(path: &Path, flags: OpenFlags) -> Result<rusqlite::Connection, StoreError> {
    let connection = rusqlite::Connection::open_with_flags(path, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX)
        .map_err(|error| cannot_open(path, error))?;
    connection.busy_timeout(Duration::from_secs(4))?;
    connection.set_prepared_statement_cache_capacity(128);
    Ok(connection)
}

/// The one connection that may write, and how many wait for it.
pub(super) struct Writer {
    driver: Arc<tokio::sync::Mutex<rusqlite::Connection>>,
    waiters: Arc<AtomicUsize>,
}

impl Writer {
    pub fn new(driver: rusqlite::Connection) -> Self {
        Self { driver: Arc::new(driver.into()), waiters: Arc::default() }
    }

    /// Store work is never cancelled, so the count always comes down again.
    pub async fn lock(&self, yields_until: Option<Instant>) -> SqliteConnection {
        self.waiters.fetch_add(1, Ordering::Relaxed);
        let driver = Arc::clone(&self.driver).lock_owned().await;
        self.waiters.fetch_sub(1, Ordering::Relaxed);
        SqliteConnection::Writer { driver, yields_until, waiters: Arc::clone(&self.waiters) }
    }
}

pub(in crate::store) enum SqliteConnection {
    Writer {
        driver: OwnedMutexGuard<rusqlite::Connection>,
        yields_until: Option<Instant>,
        waiters: Arc<AtomicUsize>,
    },
    Reader(Option<rusqlite::Connection>, Readers),
}

impl From<SqliteConnection> for Connection {
    fn from(link: SqliteConnection) -> Self {
        Self::new(Driver::Sqlite(link))
    }
}

impl SqliteConnection {
    /// A connection that belongs to no store.
    pub(super) fn alone(driver: rusqlite::Connection) -> Connection {
        Self::Reader(Some(driver), Readers::default()).into()
    }

    fn driver(&self) -> Result<&rusqlite::Connection, StoreError> {
        match self {
            Self::Writer { driver, .. } => Ok(driver),
            Self::Reader(reader, _) => {
                reader.as_ref().ok_or_else(|| StoreError::Other("it was closed".to_owned()))
            }
        }
    }

    fn should_yield(&self) -> bool {
        let Self::Writer { yields_until: Some(until), waiters, .. } = self else { return false };
        waiters.load(Ordering::Relaxed) == 0 && Instant::now() < *until
    }

    pub fn give_way(&self) {
        if self.should_yield() {
            std::thread::yield_now();
        }
    }

    pub fn in_transaction(&self) -> bool {
        self.driver().is_ok_and(|driver| !driver.is_autocommit())
    }

    pub fn script(&self, script: &str) -> Result<(), StoreError> {
        Ok(self.driver()?.execute_batch(script)?)
    }

    pub fn run(&self, sql: &Sql<'_>) -> Result<QueryResult, StoreError> {
        let driver = self.driver()?;
        let mut statement = driver.prepare_cached(&sql.for_sqlite())?;
        let mut result = QueryResult::default();
        if let Some(bulk) = sql.bulk {
            let mut last: &[Value<'_>] = &[];
            for (count, row) in sql.values.chunks(bulk.columns.len()).enumerate() {
                if count % ROWS_BETWEEN_YIELDS == 0 {
                    self.give_way();
                }
                // SQLite keeps a parameter until it is bound again, and most columns repeat from row to row.
                for (index, value) in
                    row.iter().enumerate().filter(|&(index, value)| last.get(index) != Some(value))
                {
                    statement.raw_bind_parameter(index + 1, value)?;
                }
                result.changed += statement.raw_execute()? as u64;
                last = row;
            }
            return Ok(result);
        }
        let width = statement.column_count();
        let mut rows = statement.query(rusqlite::params_from_iter(&sql.values))?;
        while let Some(row) = rows.next()? {
            if result.rows.len() % ROWS_BETWEEN_YIELDS == ROWS_BETWEEN_YIELDS - 1 {
                self.give_way();
            }
            let values: Result<Vec<_>, _> = (0..width).map(|column| row.get_ref(column).map(owned)).collect();
            result.rows.push(Row(values?.into_iter()));
        }
        result.changed = driver.changes();
        Ok(result)
    }
}

impl Drop for SqliteConnection {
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
        if matches!(&error, rusqlite::Error::SqliteFailure(failure, _)
            if matches!(failure.extended_code.get() & 0xff, ffi::SQLITE_CONSTRAINT | ffi::SQLITE_TOOBIG | ffi::SQLITE_MISMATCH))
        {
            return Self::Rejected(error.to_string());
        }
        let could_not_write = matches!(&error, rusqlite::Error::SqliteFailure(failure, _)
            if matches!(failure.extended_code.get() & 0xff, ffi::SQLITE_FULL | ffi::SQLITE_IOERR));
        Self::Other(format!("{error}{}", if could_not_write { "; check that the disk has room" } else { "" }))
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_flush_stops_giving_way_once_the_writer_is_wanted() {
        let writer = Writer::new(rusqlite::Connection::open_in_memory().unwrap());
        let until = Instant::now() + Duration::from_secs(3600);
        let flush = writer.lock(Some(until)).await;
        assert!(flush.should_yield());

        let mut waiter = Box::pin(writer.lock(None));
        assert!((&mut waiter).now_or_never().is_none());
        assert!(!flush.should_yield());
    }
}
