//! The books: accounts, holds, claims and usage rows, wherever they are kept.
//!
//! [`Backend`] is the one boundary between local books (SQLite, one process) and shared books (PostgreSQL, several
//! nodes). Only this module and the store below it ask which is in use.

mod balances;
mod cache;
mod calls;
mod clock;
mod committer;
mod local;
pub(crate) mod offline;
pub(crate) mod quota;
mod recovery;
mod rejected;
mod settings;
mod settlement;
mod shared;
mod tasks;
mod transaction;

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
pub(crate) use cache::{Activity, CachedKey, WaitingSlot};
pub(crate) use calls::CallState;
pub use clock::{Clock, system_clock};
use paystile_ledger::Moment;
pub(crate) use tasks::Threads;
pub(crate) use transaction::Transaction;

use self::cache::AccountCache;
use self::clock::BookClock;
use self::committer::Committer;
use self::local::Local;
use self::quota::Quotas;
use self::shared::Shared;
use self::tasks::Tasks;
use crate::model::ids::Ids;
use crate::model::{Database, Durability, Rules, StoreError};
use crate::store::{Connection, customers};

pub struct BookSettings {
    pub database: Database,
    /// The size of the PostgreSQL pool.
    pub connections: usize,
    /// How long a silent node on PostgreSQL keeps its calls.
    pub node_lease: Duration,
    pub durability: Durability,
    pub rules: Rules,
    /// The outbox destinations of the webhooks, and [`crate::MAIL`] if mail is sent.
    pub destinations: Vec<String>,
    pub clock: Clock,
}

pub(crate) struct Books {
    backend: Backend,
    cache: AccountCache,
    committer: Committer,
    pub clock: BookClock,
    pub ids: Ids,
    pub rules: ArcSwap<Rules>,
    /// Keeps a reload from removing a plan while a customer is being put on it. Such a change holds the read lock
    /// until it commits, and the reload takes the write lock.
    pub plan_lock: tokio::sync::RwLock<()>,
    pub quotas: Quotas,
    pub destinations: Vec<String>,
    pub tasks: Tasks,
}

enum Backend {
    Local(Arc<Local>),
    Shared(Arc<Shared>),
}

/// Figures for the operator's monitoring.
#[derive(Default)]
pub struct Status {
    /// Bytes of charges that are in the journal and not yet in SQLite.
    pub backlog_bytes: usize,
    /// Calls that the database has rejected since the start.
    pub calls_rejected: u64,
    /// Live nodes whose routes or plans differ from this one's.
    pub nodes_that_differ: u64,
}

impl Backend {
    async fn writer(&self) -> Result<Connection, StoreError> {
        match self {
            Self::Local(local) => local.writer().await,
            Self::Shared(shared) => shared.postgres.connect().await,
        }
    }
}

impl Books {
    /// Opens the database, migrates it, and finishes what the last run left.
    pub async fn open(settings: BookSettings) -> Result<(Arc<Self>, Threads), StoreError> {
        let (tasks, threads) = Tasks::start(matches!(settings.database, Database::Sqlite(_)))?;
        let opened = tasks.spawn(Self::open_on(tasks.clone(), settings)).await;
        Ok((opened.map_err(StoreError::other)??, threads))
    }

    async fn open_on(tasks: Tasks, settings: BookSettings) -> Result<Arc<Self>, StoreError> {
        let BookSettings { database, connections, node_lease, durability, rules, destinations, clock } =
            settings;
        let backend = match &database {
            Database::Sqlite(path) => {
                Backend::Local(Local::open(path, durability, destinations.clone()).await?.into())
            }
            Database::Postgres(url) => {
                Backend::Shared(Shared::open(url, connections, node_lease).await?.into())
            }
        };
        let mut connection = backend.writer().await?.without_timeout();
        require_plans_in_use(&mut connection, &rules).await?;
        let clock = BookClock::resume(clock, &mut connection).await?;
        let rules = settings::adopt(&mut connection, rules, clock.now()).await?;
        drop(connection);

        let (committer, jobs) = Committer::new();
        let books = Arc::new(Self {
            cache: AccountCache::new(matches!(backend, Backend::Local(_))),
            backend,
            committer,
            clock,
            ids: Ids::new(getrandom::u32().map_err(|error| StoreError::Other(error.to_string()))?),
            rules: ArcSwap::from_pointee(rules),
            plan_lock: Default::default(),
            quotas: Quotas::default(),
            destinations,
            tasks,
        });
        match &books.backend {
            Backend::Local(local) => local.start(&books).await?,
            Backend::Shared(shared) => shared.start(&books).await?,
        }
        books.tasks.keep_running("committer", committer::run(Arc::clone(&books), jobs));
        books.tasks.keep_running("clock", Arc::clone(&books).watch_clock());
        Ok(books)
    }

    pub fn lists_unconfirmed_charges(&self) -> bool {
        self.unanswered().is_some()
    }

    /// Local books have none, since their process hears of every commit.
    fn unanswered(&self) -> Option<&shared::Unanswered> {
        if let Backend::Shared(shared) = &self.backend { Some(&shared.unanswered) } else { None }
    }

    /// Saves what is pending. Call it once no call is running.
    pub async fn close(self: Arc<Self>) {
        self.tasks.stop().await;
        let closed = self.tasks.clone().spawn(async move {
            match &self.backend {
                Backend::Local(local) => local.close(self.now()).await,
                Backend::Shared(shared) => shared.give_up_lease(&self).await,
            }
        });
        drop(closed.await);
    }

    pub async fn set_rules(self: Arc<Self>, rules: Rules) -> Result<(), StoreError> {
        let set = self.tasks.clone().spawn(async move {
            let mut _no_plan_changes = None;
            if self.rules.load().plans.keys().any(|plan| !rules.plans.contains_key(plan)) {
                _no_plan_changes = Some(self.plan_lock.write().await);
                let mut connection = self.reader().await?;
                customers::await_changes(&mut connection).await?;
                require_plans_in_use(&mut connection, &rules).await?;
            }
            let old = self.rules.load_full();
            // An ordinary reload needs no database.
            let rules = if (&rules.time_zone, rules.currency) == (&old.time_zone, old.currency) {
                rules.with_calendar(old.calendar.clone())
            } else {
                settings::adopt(&mut self.writer().await?, rules, self.now()).await?
            };
            self.rules.store(Arc::new(rules));
            Ok(())
        });
        set.await.map_err(StoreError::other)?
    }

    pub fn now(&self) -> Moment {
        self.clock.now()
    }

    pub fn new_record_id(&self) -> i64 {
        self.ids.record(self.now(), fastrand::u32(..))
    }

    /// A connection for data that calls do not change. It may lack the last second of usage rows and charges.
    pub async fn reader(&self) -> Result<Connection, StoreError> {
        match &self.backend {
            Backend::Local(local) => local.sqlite.reader(),
            Backend::Shared(shared) => shared.postgres.connect().await,
        }
    }

    /// A connection that sees every call settled before now. On SQLite that costs a flush of the journal.
    pub async fn usage_reader(&self) -> Result<Connection, StoreError> {
        match &self.backend {
            Backend::Local(local) => local.flushed_reader().await,
            Backend::Shared(shared) => Ok(shared.postgres.connect().await?.for_reports()),
        }
    }

    /// Private, so that every change from outside this module goes through [`Self::transact`].
    async fn writer(&self) -> Result<Connection, StoreError> {
        self.backend.writer().await
    }

    /// Whether every account is in memory and only this process changes it.
    fn cache_is_complete(&self) -> bool {
        matches!(self.backend, Backend::Local(_))
    }

    fn can_store(&self) -> bool {
        self.tasks.dead_task().is_none()
            && self.committer.takes_new_calls()
            && match &self.backend {
                Backend::Local(local) => local.journal.has_room(),
                Backend::Shared(shared) => shared.has_lease(),
            }
    }

    /// Whether a priced call would be admitted and its charge stored.
    pub async fn is_ready(&self) -> bool {
        let Backend::Shared(shared) = &self.backend else { return self.can_store() };
        let shared = Arc::clone(shared);
        let ping = self.tasks.spawn(async move { shared.postgres.connect().await?.ping().await });
        self.can_store() && matches!(tokio::time::timeout(Duration::from_secs(2), ping).await, Ok(Ok(Ok(()))))
    }

    pub fn status(&self) -> Status {
        let status = match &self.backend {
            Backend::Local(local) => local.status(),
            Backend::Shared(shared) => shared.status(),
        };
        Status { calls_rejected: status.calls_rejected + self.committer.rejections(), ..status }
    }
}

async fn require_plans_in_use(connection: &mut Connection, rules: &Rules) -> Result<(), StoreError> {
    let missing =
        customers::plans_in_use(connection).await?.into_iter().find(|plan| !rules.plans.contains_key(plan));
    missing.map_or(Ok(()), |plan| Err(StoreError::PlanMissing(plan)))
}
