//! The SQLite store: one process, one writer, a few readers, and the journal in front.

pub mod copy;
pub mod files;
mod link;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

pub(super) use link::Link;
use link::Readers;
use paystile_ledger::Moment;

use super::journal::{self, Journal};
use super::{Batch, Connection, StoreError, meta, migrate};
use crate::Durability;

/// Commits always sync: the journal may hold charges against a grant, so the grant must outlive it.
const PRAGMAS: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -32768;
    PRAGMA wal_autocheckpoint = 8192; PRAGMA journal_size_limit = 134217728; PRAGMA foreign_keys = ON";

/// Entries are decoded and written this many at a time, which keeps them in the processor's cache.
const ROWS_AT_A_TIME: usize = 256;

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
    let (mut batch, mut position, mut latest) = (Batch::new(webhooks), 0, Moment::default());
    for (count, record) in (1..).zip(journal::entries(records)) {
        let entry;
        (position, entry) = record?;
        latest = latest.max(entry.at);
        batch.add_entry(entry);
        if count % ROWS_AT_A_TIME == 0 {
            batch.save_new_rows(connection).await?;
        }
    }
    meta::set_journal_position(connection, position).await?;
    meta::note_time(connection, latest).await?;
    batch.save_and_commit(connection).await?;
    Ok(position)
}

/// A connection that only reads, and takes no lock.
pub fn inspect(path: &Path) -> Result<Connection, StoreError> {
    files::require(path)?;
    Ok(Link::alone(link::for_reading(path)?))
}
