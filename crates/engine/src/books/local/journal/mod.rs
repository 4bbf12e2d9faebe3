//! What makes a SQLite charge crash-safe before it is in SQLite.
//!
//! A call appends its entry in memory and waits for one `write` shared by all the calls that are ready. The
//! backlog moves to SQLite in large transactions. Two files take turns, so that one can be emptied while the
//! other is written.

mod contents;
mod layout;
mod record;
mod segment;
#[cfg(test)]
mod tests;
mod unflushed;

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::time::Duration;

pub(super) use contents::Contents;
pub(super) use layout::Layout;
use parking_lot::Mutex;
pub(crate) use record::entries;
use segment::Segment;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, timeout_at};
pub(crate) use unflushed::Unflushed;

use crate::model::{Durability, StoreError};
use crate::store::files;

/// Past this backlog calls wait for SQLite to catch up; past twice as much they are refused.
const SLOW_PAST_BYTES: usize = 24 << 20;
const RETRY_EVERY: Duration = Duration::from_millis(20);

pub(crate) struct Journal {
    /// Taken under account locks, so never held across I/O.
    pending: Mutex<Pending>,
    files: Mutex<Files>,
    /// The last position that is in a file.
    written: AtomicU64,
    /// The last position that is on the disk, in a file or in SQLite.
    synced: watch::Sender<u64>,
    backlog_bytes: AtomicUsize,
    failing: AtomicBool,
    /// Handles for syncing outside the lock, where `durability = "power"`.
    to_sync: Vec<File>,
    sync_wanted: Notify,
    /// After a failed sync, a later one proves nothing until SQLite has this position.
    doubted: AtomicU64,
}

struct Pending {
    records: Vec<u8>,
    last_position: u64,
}

struct Files {
    active: Segment,
    resting: Segment,
    /// The records that are not in SQLite. Those from `unwritten` on are in no file either.
    backlog: Vec<u8>,
    unwritten: usize,
    /// A flushed backlog's memory, to use again.
    spare: Vec<u8>,
    flushed: u64,
}

impl Journal {
    /// Starts with empty files, once the database has every record in `contents`, up to `flushed`.
    pub(super) fn open(
        database: &Path,
        contents: [Contents; 2],
        identity: &[u8],
        flushed: u64,
        durability: Durability,
    ) -> Result<Self, StoreError> {
        let [resting, active] = contents.map(|contents| Segment::open(contents, identity));
        let (resting, active) = (resting?, active?);
        files::sync_folder_of(&files::real_path(database))?;
        let to_sync = match durability {
            Durability::Power => vec![active.file.try_clone()?, resting.file.try_clone()?],
            Durability::Process => Vec::new(),
        };
        Ok(Self {
            pending: Mutex::new(Pending { records: Vec::new(), last_position: flushed }),
            written: AtomicU64::new(flushed),
            synced: watch::Sender::new(flushed),
            backlog_bytes: AtomicUsize::new(0),
            files: Mutex::new(Files {
                active,
                resting,
                unwritten: 0,
                backlog: Vec::new(),
                spare: Vec::new(),
                flushed,
            }),
            failing: AtomicBool::new(false),
            to_sync,
            sync_wanted: Notify::new(),
            doubted: AtomicU64::new(0),
        })
    }

    /// Returns the entry's position. It is safe only once [`Self::stored`] says so.
    pub fn append(&self, entry: &Layout<'_>) -> u64 {
        let pending = &mut *self.pending.lock();
        pending.last_position += 1;
        record::encode(&mut pending.records, pending.last_position, entry);
        pending.last_position
    }

    /// Waits until `position` would survive a crash. False if the deadline comes first.
    pub async fn stored(&self, position: u64, deadline: Instant) -> bool {
        // Lets the other calls that are ready append theirs, so that one write serves all.
        tokio::task::yield_now().await;
        let written = self.is_written(position);
        if written && self.to_sync.is_empty() && !self.slows_calls() {
            return true;
        }
        Box::pin(self.stored_slowly(position, deadline)).await
    }

    async fn stored_slowly(&self, position: u64, deadline: Instant) -> bool {
        while !self.is_written(position) {
            if Instant::now() >= deadline {
                return false;
            }
            tokio::time::sleep(RETRY_EVERY).await;
        }
        if self.slows_calls() {
            tokio::time::sleep(RETRY_EVERY).await;
        }
        if self.to_sync.is_empty() {
            return true;
        }
        self.sync_wanted.notify_one();
        timeout_at(deadline, self.synced.subscribe().wait_for(|&synced| synced >= position)).await.is_ok()
    }

    fn is_written(&self, position: u64) -> bool {
        self.written.load(Ordering::Acquire) >= position || self.write(&mut self.files.lock()).is_ok()
    }

    fn write(&self, files: &mut Files) -> io::Result<()> {
        let mut pending = self.pending.lock();
        self.backlog_bytes.fetch_add(pending.records.len(), Ordering::Relaxed);
        files.backlog.append(&mut pending.records);
        let last_position = pending.last_position;
        drop(pending);
        if files.unwritten == files.backlog.len() {
            return Ok(());
        }
        let appended = files.active.append(&files.backlog[files.unwritten..], last_position);
        let was_failing = self.failing.swap(appended.is_err(), Ordering::Relaxed);
        match &appended {
            Ok(()) => {
                files.unwritten = files.backlog.len();
                self.written.store(last_position, Ordering::Release);
            }
            Err(error) if !was_failing => {
                tracing::error!(%error, "the journal cannot be written, so calls are refused; check that the disk has room")
            }
            Err(_) => {}
        }
        appended
    }

    pub async fn sync_wanted(&self) {
        self.sync_wanted.notified().await;
    }

    /// Blocks until the disk has what was written.
    pub fn sync(&self) {
        let position = self.written.load(Ordering::Acquire);
        if let Err(error) = self.to_sync.iter().try_for_each(File::sync_data) {
            tracing::error!(%error, "the journal cannot be synced");
            self.doubted.store(self.written.load(Ordering::Acquire), Ordering::Relaxed);
        } else if *self.synced.borrow() >= self.doubted.load(Ordering::Relaxed) {
            self.announce_synced(position);
        }
    }

    fn announce_synced(&self, position: u64) {
        self.synced.send_modify(|synced| *synced = position.max(*synced));
    }

    pub fn backlog_bytes(&self) -> usize {
        self.backlog_bytes.load(Ordering::Relaxed)
    }

    pub(super) fn slows_calls(&self) -> bool {
        self.backlog_bytes() >= SLOW_PAST_BYTES
    }

    pub fn has_room(&self) -> bool {
        !self.failing.load(Ordering::Relaxed) && self.backlog_bytes() < 2 * SLOW_PAST_BYTES
    }

    /// Every record not yet in SQLite. Answer with [`Self::flushed`] or [`Self::put_back`].
    pub(super) fn take_backlog(&self) -> io::Result<Vec<u8>> {
        let files = &mut *self.files.lock();
        self.write(files)?;
        files.unwritten = 0;
        Ok(std::mem::replace(&mut files.backlog, std::mem::take(&mut files.spare)))
    }

    pub(super) fn flushed(&self, mut records: Vec<u8>, position: u64) {
        self.backlog_bytes.fetch_sub(records.len(), Ordering::Relaxed);
        self.announce_synced(position);
        records.clear();
        let mut files = self.files.lock();
        files.spare = records;
        files.flushed = position;
    }

    pub(super) fn put_back(&self, mut records: Vec<u8>) {
        let mut files = self.files.lock();
        files.unwritten += records.len();
        records.append(&mut files.backlog);
        files.backlog = records;
    }

    /// Turns to the other file if that is empty, so that the present one can be trimmed after the next flush.
    pub(super) fn rotate(&self) {
        let files = &mut *self.files.lock();
        if files.resting.is_empty() && !files.active.is_empty() {
            std::mem::swap(&mut files.active, &mut files.resting);
        }
    }

    /// Empties the resting file once SQLite has all of it.
    pub(super) fn trim(&self) -> Result<(), StoreError> {
        let mut files = self.files.lock();
        if files.resting.is_empty() || files.resting.last_position > files.flushed {
            return Ok(());
        }
        // Freeing a file's blocks is slow, so calls go on meanwhile. Only `rotate` could reuse the file, and
        // both run under the writer's lock.
        let truncate = files.resting.truncation()?;
        parking_lot::MutexGuard::unlocked(&mut files, truncate)?;
        files.resting.mark_empty();
        Ok(())
    }
}
