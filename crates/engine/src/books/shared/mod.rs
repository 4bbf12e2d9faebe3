//! Shared books: several nodes on one PostgreSQL. Memory is only a cache, and holds are rows that every node sees.

mod leases;
mod loader;
mod locker;
mod unanswered;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use paystile_ledger::Admission;
use tokio::time::Instant;

use self::loader::{Loader, Queues};
use self::locker::Locker;
pub(super) use self::unanswered::Unanswered;
use super::Status;
use super::calls::Holding;
use super::committer::{HoldRequest, MAX_WAIT, Reply, Request};
use crate::books::{Books, CallState};
use crate::model::{Problem, StoreError};
use crate::store::Postgres;

pub(super) struct Shared {
    pub postgres: Postgres,
    pub loader: Loader,
    pub locker: Locker,
    pub unanswered: Unanswered,
    /// The other end of the loader, until its task starts.
    lookups: Mutex<Option<Queues>>,
    lease: Duration,
    /// Other nodes would take this one for dead, and close any call that it began now.
    lease_lost: AtomicBool,
    /// A later version has migrated the database, so this node does not renew its lease.
    is_outdated: AtomicBool,
    nodes_that_differ: AtomicU64,
}

impl Shared {
    pub async fn open(url: &str, connections: usize, lease: Duration) -> Result<Self, StoreError> {
        let (postgres, (loader, lookups)) = (Postgres::open(url, connections).await?, Loader::new());
        let (locker, unanswered, lease_lost, is_outdated, nodes_that_differ) = Default::default();
        let lookups = Some(lookups).into();
        Ok(Self {
            postgres,
            loader,
            locker,
            unanswered,
            lookups,
            lease,
            lease_lost,
            is_outdated,
            nodes_that_differ,
        })
    }

    pub async fn start(self: &Arc<Self>, books: &Arc<Books>) -> Result<(), StoreError> {
        self.renew_lease(books).await?;
        if let Some(lookups) = self.lookups.lock().take() {
            books.tasks.keep_running("key loader", loader::run(Arc::clone(books), lookups));
        }
        books.tasks.keep_running("lease", Arc::clone(self).keep_lease(Arc::clone(books)));
        Ok(())
    }

    pub fn has_lease(&self) -> bool {
        !self.lease_lost.load(Ordering::Relaxed) && !self.is_outdated.load(Ordering::Relaxed)
    }

    pub fn status(&self) -> Status {
        Status { nodes_that_differ: self.nodes_that_differ.load(Ordering::Relaxed), ..Status::default() }
    }

    /// The cache can admit a call that needs no hold, but only the database can refuse one.
    pub async fn try_hold(&self, books: &Books, call: &mut CallState) -> Result<Admission, Problem> {
        match books.hold_in_memory(call, false) {
            Ok(Some(admission)) => Ok(admission),
            checked => Box::pin(self.ask_database(books, call, checked.is_err())).await,
        }
    }

    async fn ask_database(
        &self,
        books: &Books,
        call: &mut CallState,
        cache_refuses: bool,
    ) -> Result<Admission, Problem> {
        if cache_refuses {
            let quota = books.quotas.of(call.row.customer_id);
            quota.free_calls.wait().await;
            quota.count_free_call(0);
            self.loader.refresh(call.key.hash, true).await?;
            if let Some(admission) = books.hold_in_memory(call, false)? {
                return Ok(admission);
            }
        }
        // Set first: if the answer is lost, settling the call must still release the hold.
        call.holding = Holding::InDatabase;
        let request = HoldRequest { call: call.row.id, customer: call.row.customer_id, quote: call.quote };
        match books.committer.ask(Request::Hold(request), Instant::now() + MAX_WAIT).await {
            Some(Ok(Reply::Admission(admission))) => Ok(admission),
            Some(Err(refusal)) => Err(refusal),
            _ => Err(Problem::store_unavailable()),
        }
    }
}
