//! Local books: one process, with every account in memory, and a journal in front of SQLite.

pub mod copy;
pub mod journal;
mod packer;
mod replay;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use paystile_ledger::{Moment, Standing};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use self::journal::{Contents, Journal, Layout, Unflushed};
use self::packer::Packer;
use super::Status;
use super::cache::CachedAccount;
use super::calls::charge;
use crate::books::{Books, CallState};
use crate::model::{CustomerId, Durability, StoreError};
use crate::store::{Connection, Sqlite, accounts, claims, meta, outbox, sqlite};

const FLUSH_EVERY: Duration = Duration::from_secs(1);

/// A periodic flush yields the processor to calls for at most this long, or a busy one would starve it.
const YIELD_FOR: Duration = Duration::from_millis(400);

pub(super) struct Local {
    pub sqlite: Sqlite,
    pub journal: Journal,
    destinations: Vec<String>,
    rows_rejected: AtomicU64,
    /// Wakes the charges that found their account paused.
    resumed: Notify,
}

/// The account lock of local books: charges to these accounts wait until it is dropped.
pub(super) struct Pause<'a> {
    local: &'a Local,
    accounts: Vec<Arc<CachedAccount>>,
}

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        for account in &self.accounts {
            account.state.lock().pauses -= 1;
        }
        self.local.resumed.notify_waiters();
    }
}

impl Local {
    /// Saves what the last run left in the journal. Those records' events go to that run's destinations.
    pub async fn open(
        path: &Path,
        durability: Durability,
        destinations: Vec<String>,
    ) -> Result<Self, StoreError> {
        let sqlite = Sqlite::open(path).await?;
        let mut connection = sqlite.writer(None).await;
        let mark = meta::journal_mark(&mut connection).await?;
        let contents = Contents::of_both(path, &mark)?;
        let Unflushed { records, last_position } = Unflushed::of(&contents, &mark)?;
        let saved = replay::save(&mut connection, &records, &mark.destinations).await?;
        let journal = Journal::open(path, contents, &mark.identity, last_position, durability)?;
        Ok(Self {
            sqlite,
            journal,
            destinations,
            rows_rejected: saved.rows_rejected.into(),
            resumed: Notify::new(),
        })
    }

    /// From now until [`Self::close`], the database is incomplete without the journal.
    pub async fn start(self: &Arc<Self>, books: &Arc<Books>) -> Result<(), StoreError> {
        let mut connection = self.writer().await?;
        let read_at = std::time::Instant::now();
        books.cache.reserve(accounts::count(&mut connection).await?);
        accounts::load_all(&mut connection, |customer| books.cache.install(customer, read_at)).await?;
        // Only now, so that a refused start does not look like a crash.
        meta::start_journal(&mut connection, &self.destinations).await?;
        drop(connection);

        books.close_orphans().await?;
        let mut connection = self.writer().await?;
        claims::make_all_due(&mut connection, books.now()).await?;
        outbox::end_leases(&mut connection).await?;
        let closing = &books.tasks.closing;
        books.tasks.keep_running("journal flush", Arc::clone(self).flush_until(closing.clone()));
        books.tasks.keep_running("journal sync", Arc::clone(self).sync_until(closing.clone()));
        Ok(())
    }

    /// Leaves everything in the database's own file.
    pub async fn close(&self, now: Moment) {
        let closed = async {
            meta::note_time(&mut self.writer().await?, now).await?;
            // Each empties one of the journal's two files.
            self.checkpoint(None).await?;
            self.checkpoint(None).await?;
            let mut connection = self.writer().await?;
            meta::end_journal(&mut connection).await?;
            sqlite::empty_wal(&mut connection).await
        };
        if let Err(error) = closed.await {
            tracing::error!(%error, "the last charges stay in the journal until the next start");
        }
    }

    pub fn status(&self) -> Status {
        let calls_rejected = self.rows_rejected.load(Ordering::Relaxed);
        Status { backlog_bytes: self.journal.backlog_bytes(), calls_rejected, ..Status::default() }
    }

    /// Returns once the charge would survive a crash, or `None` at the deadline.
    pub async fn settle(&self, books: &Books, call: &mut CallState, deadline: Instant) -> Option<Standing> {
        let mut appended = self.append(books, call);
        if appended.is_none() {
            appended = Box::pin(self.append_once_resumed(books, call, deadline)).await;
        }
        if let Some((position, standing)) = appended
            && self.journal.stored(position, deadline).await
        {
            return Some(standing);
        }
        books.abandon(call);
        None
    }

    /// Decides and appends under the account's lock, so that the journal has an account's movements in order.
    /// `None` while the account is paused.
    fn append(&self, books: &Books, call: &mut CallState) -> Option<(u64, Standing)> {
        let state = &mut *call.key.account.state.lock();
        if state.pauses > 0 {
            return None;
        }
        let (at, rules) = (books.now(), books.rules.load());
        let changes = charge(
            &mut state.account,
            (&rules, &state.plan.name),
            (&mut call.row, call.write),
            call.quote.cap,
            at,
        );
        let position =
            self.journal.append(&Layout::new(at, &call.row, call.write, changes.movements, changes.events));
        Some((position, state.account.standing()))
    }

    async fn append_once_resumed(
        &self,
        books: &Books,
        call: &mut CallState,
        deadline: Instant,
    ) -> Option<(u64, Standing)> {
        loop {
            let resumed = std::pin::pin!(self.resumed.notified());
            if let Some(appended) = self.append(books, call) {
                return Some(appended);
            }
            timeout_at(deadline, resumed).await.ok()?;
        }
    }

    pub async fn flushed_reader(&self) -> Result<Connection, StoreError> {
        if self.journal.backlog_bytes() > 0 {
            self.writer().await?;
        }
        self.sqlite.reader()
    }

    /// The writer, once the database has every charge in the journal.
    pub async fn writer(&self) -> Result<Connection, StoreError> {
        self.flush(self.sqlite.writer(None).await).await
    }

    /// The accounts are paused before the flush, so the database then has every charge to them.
    pub async fn writer_pausing(
        &self,
        books: &Books,
        customers: &[CustomerId],
    ) -> Result<(Connection, Pause<'_>), StoreError> {
        let connection = self.sqlite.writer(None).await;
        let accounts = Vec::from_iter(customers.iter().filter_map(|&id| books.cache.account(id)));
        accounts.iter().for_each(|account| account.state.lock().pauses += 1);
        let pause = Pause { local: self, accounts };
        Ok((self.flush(connection).await?, pause))
    }

    /// Flushes the journal, and empties the one of its files that is not being written.
    async fn checkpoint(&self, yields_until: Option<std::time::Instant>) -> Result<(), StoreError> {
        let connection = self.sqlite.writer(yields_until).await;
        self.journal.rotate();
        let _writer = self.flush(connection).await?;
        self.journal.trim()
    }

    async fn flush(&self, mut connection: Connection) -> Result<Connection, StoreError> {
        let backlog = self.journal.take_backlog()?;
        if backlog.is_empty() {
            return Ok(connection);
        }
        match replay::save(&mut connection, &backlog, &self.destinations).await {
            Ok(saved) => {
                self.rows_rejected.fetch_add(saved.rows_rejected, Ordering::Relaxed);
                self.journal.flushed(backlog, saved.position);
                Ok(connection)
            }
            Err(error) => {
                self.journal.put_back(backlog);
                Err(error)
            }
        }
    }

    async fn flush_until(self: Arc<Self>, closing: CancellationToken) {
        let mut packer = Packer::default();
        while closing.run_until_cancelled(tokio::time::sleep(FLUSH_EVERY)).await.is_some() {
            let yields_until = (!self.journal.slows_calls()).then(|| std::time::Instant::now() + YIELD_FOR);
            if let Err(error) = self.checkpoint(yields_until).await {
                tracing::error!(%error, "charges could not be moved from the journal to the database");
            } else if let Err(error) = packer.pack(&self.sqlite, yields_until).await {
                tracing::error!(%error, "usage rows could not be packed into blocks");
            }
        }
    }

    async fn sync_until(self: Arc<Self>, closing: CancellationToken) {
        while closing.run_until_cancelled(self.journal.sync_wanted()).await.is_some() {
            self.journal.sync();
        }
    }
}
