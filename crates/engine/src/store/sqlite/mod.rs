//! A SQLite database: one process, one writer and a few readers.

mod driver;
pub mod files;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

pub(super) use driver::SqliteConnection;
use driver::{Readers, Writer};

use super::sql::{Sql, sql};
use super::{Connection, StoreError, migrate};

/// Commits always sync: the journal may hold charges against a grant, so the grant must outlive it.
const PRAGMAS: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -24576;
    PRAGMA wal_autocheckpoint = 8192; PRAGMA journal_size_limit = 134217728; PRAGMA foreign_keys = ON";

/// A copy that fails is thrown away, and one that is kept is synced once.
const PRAGMAS_OF_A_COPY: &str =
    "PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF; PRAGMA foreign_keys = ON";

pub(crate) struct Sqlite {
    path: PathBuf,
    writer: Writer,
    readers: Readers,
    _lock: File,
}

impl Sqlite {
    /// Locks the file against other processes, and migrates it.
    pub async fn open(path: &Path) -> Result<Self, StoreError> {
        let lock = files::lock(path)?;
        files::prepare(path)?;
        let writer = Writer::new(driver::for_writing(path, PRAGMAS)?);
        migrate::run(&mut writer.lock(None).await.into()).await?;
        Ok(Self { path: path.to_owned(), writer, readers: Readers::default(), _lock: lock })
    }

    pub fn reader(&self) -> Result<Connection, StoreError> {
        let idle = self.readers.lock().pop();
        let reader = idle.map_or_else(|| driver::for_reading(&self.path), Ok)?;
        Ok(SqliteConnection::Reader(Some(reader), Arc::clone(&self.readers)).into())
    }

    /// Until `yields_until`, its bulk writes often yield the processor to calls, unless someone waits for the writer.
    pub async fn writer(&self, yields_until: Option<Instant>) -> Connection {
        self.writer.lock(yields_until).await.into()
    }
}

/// A connection that only reads, and takes no lock.
pub fn inspect(path: &Path) -> Result<Connection, StoreError> {
    files::require(path)?;
    Ok(SqliteConnection::alone(driver::for_reading(path)?))
}

pub async fn check_integrity(connection: &mut Connection) -> Result<(), StoreError> {
    let verdict: String = connection.value(Sql::new("PRAGMA integrity_check(1)")).await?.unwrap_or_default();
    if verdict == "ok" {
        Ok(())
    } else {
        Err(StoreError::Other(format!("it is damaged: {}", verdict.replace('\n', " "))))
    }
}

/// Copies a database into the empty file at `path`, migrates the copy and returns a connection to it.
pub async fn copy(mut source: Connection, path: &Path) -> Result<Connection, StoreError> {
    source.execute(sql!("VACUUM INTO CAST($1 AS TEXT)", path.as_os_str().as_encoded_bytes())).await?;
    drop(source);
    let mut copy = SqliteConnection::alone(driver::for_writing(path, PRAGMAS_OF_A_COPY)?);
    migrate::run(&mut copy).await?;
    Ok(copy)
}

/// Leaves everything in the database's own file.
pub async fn empty_wal(connection: &mut Connection) -> Result<(), StoreError> {
    connection.script("PRAGMA wal_checkpoint(TRUNCATE)").await
}
