//! The SQLite store: one process, one writer, a few readers, and the journal in front.

pub mod copy;
pub mod files;
mod link;
mod replay;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

pub(super) use link::Link;
use link::Readers;

use super::journal::Journal;
use super::{Connection, StoreError, meta, migrate};
use crate::Durability;

/// Commits always sync: the journal may hold charges against a grant, so the grant must outlive it.
const PRAGMAS: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -32768;
    PRAGMA wal_autocheckpoint = 8192; PRAGMA journal_size_limit = 134217728; PRAGMA foreign_keys = ON";

/// A core that is never idle would starve a flush that went on giving way.
const GIVE_WAY_FOR: Duration = Duration::from_millis(400);

/// How a checkpoint shares its core.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pace {
    AtOnce,
    BehindCalls,
}

pub(crate) struct Sqlite {
    path: PathBuf,
    writer: Arc<tokio::sync::Mutex<rusqlite::Connection>>,
    readers: Readers,
    pub journal: Journal,
    pub rows_rejected: AtomicU64,
    webhooks: Vec<String>,
    _lock: File,
}

impl Sqlite {
    pub async fn open(path: &Path, durability: Durability) -> Result<Self, StoreError> {
        let lock = files::lock(path)?;
        files::prepare(path)?;
        let writer = Arc::new(tokio::sync::Mutex::new(link::for_writing(path, PRAGMAS)?));

        let mut connection = Link::Writer(Arc::clone(&writer).lock_owned().await, None).into();
        migrate::run(&mut connection).await?;
        let mark = meta::journal_mark(&mut connection).await?;
        drop(connection);

        let sqlite = Self {
            path: path.to_owned(),
            writer,
            readers: Readers::default(),
            journal: Journal::open(path, &mark, durability)?,
            rows_rejected: AtomicU64::new(0),
            webhooks: mark.webhooks,
            _lock: lock,
        };
        sqlite.checkpoint(Pace::AtOnce).await?;
        Ok(sqlite)
    }

    /// From now until [`Self::close`], the books are not whole without the journal.
    pub async fn start(&mut self, webhooks: &[String]) -> Result<(), StoreError> {
        meta::start_journal(&mut self.write(|| ()).await?, webhooks).await?;
        self.webhooks = webhooks.to_vec();
        Ok(())
    }

    /// Leaves everything in the database's own file.
    pub async fn close(&self) -> Result<(), StoreError> {
        // Each empties one of the journal's two files.
        self.checkpoint(Pace::AtOnce).await?;
        self.checkpoint(Pace::AtOnce).await?;
        let mut connection = self.write(|| ()).await?;
        meta::end_journal(&mut connection).await?;
        connection.script("PRAGMA wal_checkpoint(TRUNCATE)").await
    }

    pub async fn read(&self) -> Result<Connection, StoreError> {
        if self.journal.backlog_bytes() > 0 {
            self.write(|| ()).await?;
        }
        self.peek()
    }

    pub fn peek(&self) -> Result<Connection, StoreError> {
        let idle = self.readers.lock().pop();
        let reader = idle.map_or_else(|| link::for_reading(&self.path), Ok)?;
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
        match replay::save(connection, &backlog, &self.webhooks).await {
            Ok(replay::Saved { position, rows_rejected }) => {
                self.rows_rejected.fetch_add(rows_rejected, Ordering::Relaxed);
                self.journal.flushed(backlog, position);
            }
            Err(error) => {
                self.journal.put_back(backlog);
                return Err(error);
            }
        }
        Ok(())
    }
}

/// A connection that only reads, and takes no lock.
pub fn inspect(path: &Path) -> Result<Connection, StoreError> {
    files::require(path)?;
    Ok(Link::alone(link::for_reading(path)?))
}
