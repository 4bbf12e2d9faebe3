//! Opening and closing the engine, and the threads that it owns.

use std::panic::AssertUnwindSafe;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use futures_util::FutureExt;
use futures_util::future::OptionFuture;
use paystile_ledger::Moment;
use tokio::runtime::{Handle, Runtime};
use tokio::sync::{Notify, RwLock};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::calls::committer::{self, Committer};
use crate::calls::loader::{self, Loader};
use crate::clock::BookClock;
use crate::directory::Directory;
use crate::ids::Ids;
use crate::permits::{PermitPool, Permits};
use crate::quota::{FreeRequest, Quotas, Spending, TimeBudget};
use crate::redis::SharedLimits;
use crate::store::{self, Store, StoreError, members::Scope};
use crate::{CustomerId, Database, Problem, Rules, Settings};

const FLUSH_EVERY: Duration = Duration::from_secs(1);

/// A handle on the books. Clones share one store; it works from any runtime.
#[derive(Clone)]
pub struct Engine {
    pub(crate) core: Arc<Core>,
    requester: Requester,
    _threads: Arc<Threads>,
}

/// Who a handle works for, which decides its permits and quotas.
#[derive(Clone)]
enum Requester {
    Operator,
    /// A visitor who is not known yet.
    Anonymous,
    Customer(Arc<FreeRequest>),
}

/// Figures for the operator's monitoring.
pub struct Status {
    /// Bytes of charges that are in the journal and not yet in SQLite.
    pub backlog_bytes: usize,
    /// Calls that the database has rejected since the start.
    pub calls_rejected: u64,
    /// Live nodes whose routes or plans differ from this one's.
    pub nodes_that_differ: u64,
}

pub(crate) struct Core {
    pub store: Store,
    pub directory: Directory,
    pub ids: Ids,
    pub rules: ArcSwap<Rules>,
    /// Shared by changes that put customers on a plan, from their check to their commit. A reload that drops a
    /// plan takes it alone.
    pub plan_lock: RwLock<()>,
    pub permits: Permits,
    pub quotas: Quotas,
    pub nodes_that_differ: AtomicU64,
    /// The name of a background task that has panicked.
    dead_task: OnceLock<&'static str>,
    pub webhooks: Vec<String>,
    pub committer: Committer,
    pub loader: Loader,
    /// Wakes the charges that found their account paused.
    pub resumed: Notify,
    /// The last group commit failed and is being tried again.
    pub commits_failing: AtomicBool,
    /// Other nodes would take a call begun now for an orphan.
    pub lease_lost: AtomicBool,
    pub closing: CancellationToken,
    /// The origin of the rate limits' time.
    pub opened: Instant,
    pub shared_limits: Option<Arc<SharedLimits>>,
    pub clock: BookClock,
    spawner: Spawner,
    background: TaskTracker,
}

/// Stops the store's threads when the last handle goes.
struct Threads {
    runtime: Option<Runtime>,
    closing: CancellationToken,
    background: TaskTracker,
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.closing.cancel();
        self.background.close();
        let (Some(runtime), background) = (self.runtime.take(), self.background.clone()) else { return };
        // A loop that found its timer gone would panic, so the runtime outlives them all.
        runtime.handle().clone().spawn(async move {
            background.wait().await;
            runtime.shutdown_background();
        });
    }
}

#[derive(Clone)]
struct Spawner {
    runtime: Handle,
    /// SQLite's statements block, so each piece of work gets a thread.
    blocking: bool,
}

impl Spawner {
    fn spawn<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
        if self.blocking {
            let runtime = self.runtime.clone();
            self.runtime.spawn_blocking(move || runtime.block_on(work))
        } else {
            self.runtime.spawn(work)
        }
    }
}

impl Engine {
    /// Opens the database, migrates it, and finishes what the last run left.
    pub async fn open(settings: Settings) -> Result<Self, StoreError> {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("paystile-store")
            .enable_all()
            .build()?;
        let blocking = matches!(settings.database, Database::Sqlite(_));
        let spawner = Spawner { runtime: runtime.handle().clone(), blocking };
        let (closing, background) = (CancellationToken::new(), TaskTracker::new());
        let threads =
            Threads { runtime: Some(runtime), closing: closing.clone(), background: background.clone() };
        let opening = spawner.spawn(Core::open(settings, spawner.clone(), closing, background));
        let core = opening.await.map_err(StoreError::other)??;
        Ok(Self { core, requester: Requester::Operator, _threads: Arc::new(threads) })
    }

    /// A handle for requests from the customers' side, which never hold up the operator's.
    pub fn for_anonymous(&self) -> Self {
        Self { requester: Requester::Anonymous, ..self.clone() }
    }

    /// A handle for one request of a customer's, held to that customer's quotas.
    pub fn for_customer(&self, customer: CustomerId) -> Result<Self, Problem> {
        let request = self.core.quotas.of(customer).begin_request()?;
        Ok(Self { requester: Requester::Customer(Arc::new(request)), ..self.clone() })
    }

    /// Counts a new key, if it is the customer who makes it.
    pub(crate) fn count_new_key(&self) -> Result<(), Problem> {
        match &self.requester {
            Requester::Customer(request) => request.quota.count_new_key(self.core.opened.elapsed()),
            _ => Ok(()),
        }
    }

    /// Wraps a task that the gateway cannot do without, so that a panic in it shows in [`Self::dead_task`].
    pub fn supervise<F: Future<Output = ()>>(
        &self,
        name: &'static str,
        work: F,
    ) -> impl Future<Output = ()> + use<F> {
        Arc::clone(&self.core).supervise(name, work)
    }

    /// The name of a task that has panicked. Only a restart brings it back.
    pub fn dead_task(&self) -> Option<&'static str> {
        self.core.dead_task.get().copied()
    }

    /// Saves what is pending. Call it once no call is running.
    pub async fn close(&self) {
        self.core.closing.cancel();
        self.core.background.close();
        self.core.background.wait().await;
        let core = Arc::clone(&self.core);
        let closed = self.core.spawner.spawn(async move {
            core.give_up_lease().await;
            if let Err(error) = core.store.close(core.now()).await {
                tracing::error!(%error, "the last charges stay in the journal until the next start");
            }
        });
        drop(closed.await);
    }

    /// Refuses rules that lack a plan which a customer is on.
    pub async fn set_rules(&self, rules: Rules) -> Result<(), StoreError> {
        let core = Arc::clone(&self.core);
        let set = self.core.spawner.spawn(async move {
            let mut _no_plan_changes = None;
            if core.rules.load().plans.keys().any(|plan| !rules.plans.contains_key(plan)) {
                _no_plan_changes = Some(core.plan_lock.write().await);
                let mut connection = core.store.peek().await?;
                store::customers::await_changes(&mut connection).await?;
                require_plans_in_use(&mut connection, &rules).await?;
            }
            core.rules.store(Arc::new(rules));
            Ok(())
        });
        set.await.map_err(StoreError::other)?
    }

    /// The time in the books. It stands still rather than go back.
    pub fn now(&self) -> Moment {
        self.core.now()
    }

    /// What the clock says, for comparing with other machines.
    pub fn wall_time(&self) -> Moment {
        self.core.clock.wall_time()
    }

    /// Whether a priced call would be admitted and its charge stored.
    pub async fn is_ready(&self) -> bool {
        let core = Arc::clone(&self.core);
        let ping = self.core.spawner.spawn(async move { core.store.ping().await });
        self.core.can_store()
            && matches!(tokio::time::timeout(Duration::from_secs(2), ping).await, Ok(Ok(Ok(()))))
    }

    pub fn status(&self) -> Status {
        Status {
            backlog_bytes: self.core.store.journal().map_or(0, |journal| journal.backlog_bytes()),
            calls_rejected: self.core.committer.rejections() + self.core.store.rows_rejected(),
            nodes_that_differ: self.core.nodes_that_differ.load(Ordering::Relaxed),
        }
    }

    /// Runs a write or a short read.
    pub(crate) async fn run<T, F>(&self, work: impl FnOnce(Arc<Core>) -> F) -> Result<T, Problem>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, Problem>> + Send + 'static,
    {
        let permits = &self.core.permits;
        let (pool, budget) = match &self.requester {
            Requester::Operator => (&permits.operator, None),
            Requester::Anonymous => (&permits.customers, None),
            Requester::Customer(request) => (&permits.customers, Some(&request.quota.request_time)),
        };
        self.run_on(pool, budget, work).await
    }

    /// Runs a read that may go through much of a table.
    pub(crate) async fn run_report<T, F>(&self, work: impl FnOnce(Arc<Core>) -> F) -> Result<T, Problem>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, Problem>> + Send + 'static,
    {
        let permits = &self.core.permits;
        let (pool, budget) = match &self.requester {
            Requester::Operator => (&permits.operator_reports, None),
            Requester::Anonymous => (&permits.customer_reports, None),
            Requester::Customer(request) => {
                request.count_as_report()?;
                (&permits.customer_reports, Some(&request.quota.report_time))
            }
        };
        self.run_on(pool, budget, work).await
    }

    /// Runs database work on the store's threads. Once started, it finishes even if the caller has gone.
    pub(crate) async fn run_on<T, F>(
        &self,
        pool: &PermitPool,
        budget: Option<&Arc<TimeBudget>>,
        work: impl FnOnce(Arc<Core>) -> F,
    ) -> Result<T, Problem>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, Problem>> + Send + 'static,
    {
        let mut spending = OptionFuture::from(budget.map(TimeBudget::acquire)).await;
        let permit = pool.acquire().await?;
        spending.iter_mut().for_each(Spending::restart);
        let work = work(Arc::clone(&self.core));
        let finished = self.core.spawner.spawn(async move {
            let _held = (permit, spending);
            work.await
        });
        finished.await.map_err(StoreError::other)?
    }
}

impl Core {
    async fn open(
        settings: Settings,
        spawner: Spawner,
        closing: CancellationToken,
        background: TaskTracker,
    ) -> Result<Arc<Self>, StoreError> {
        let mut store = Store::open(&settings.database, settings.connections, settings.durability).await?;
        let mut connection = store.write(|| ()).await?.patient();
        require_plans_in_use(&mut connection, &settings.rules).await?;
        let clock = BookClock::resume(settings.clock, &mut connection).await?;
        let directory = Directory::default();
        if store.journal().is_some() {
            for member in store::members::load(&mut connection, Scope::All).await? {
                directory.install(member, Instant::now());
            }
        }
        drop(connection);
        // Only now, so that a refused start does not look like a crash.
        store.start(&settings.webhooks).await?;

        let shared_limits = match settings.redis {
            Some(server) => Some(SharedLimits::start(server, closing.clone()).await),
            None => None,
        };
        let (committer, commits) = Committer::new();
        let (loader, lookups) = Loader::new();
        let core = Arc::new(Self {
            store,
            directory,
            ids: Ids::new(getrandom::u32().map_err(|error| StoreError::Other(error.to_string()))?),
            rules: ArcSwap::from_pointee(settings.rules),
            plan_lock: RwLock::new(()),
            permits: Permits::new(settings.connections),
            quotas: Quotas::default(),
            nodes_that_differ: AtomicU64::new(0),
            dead_task: OnceLock::new(),
            webhooks: settings.webhooks,
            committer,
            loader,
            resumed: Notify::new(),
            commits_failing: AtomicBool::new(false),
            lease_lost: AtomicBool::new(false),
            closing,
            opened: Instant::now(),
            shared_limits,
            clock,
            spawner,
            background,
        });
        core.recover_at_start(settings.node_lease).await?;
        core.keep_running("committer", committer::run(Arc::clone(&core), commits));
        core.keep_running("clock", Arc::clone(&core).watch_clock());
        if core.store.journal().is_some() {
            core.keep_running("journal flush", Arc::clone(&core).flush_until_closed());
            core.keep_running("journal sync", Arc::clone(&core).sync_until_closed());
        } else {
            core.keep_running("key loader", loader::run(Arc::clone(&core), lookups));
            core.keep_running("lease", Arc::clone(&core).keep_lease(settings.node_lease));
        }
        Ok(core)
    }

    pub fn now(&self) -> Moment {
        self.clock.now()
    }

    pub fn new_record_id(&self) -> i64 {
        self.ids.record(self.now(), fastrand::u32(..))
    }

    pub fn can_store(&self) -> bool {
        !self.commits_failing.load(Ordering::Relaxed)
            && self.dead_task.get().is_none()
            && self.committer.has_room()
            && !self.lease_lost.load(Ordering::Relaxed)
            && self.store.journal().is_none_or(|journal| journal.has_room())
    }

    pub fn can_store_for(&self, customer: CustomerId) -> bool {
        self.can_store()
            && !self.committer.is_blocked(customer)
            && !(self.store.is_shared() && self.committer.is_locked_out(customer))
    }

    fn keep_running(self: &Arc<Self>, name: &'static str, work: impl Future<Output = ()> + Send + 'static) {
        self.spawner.spawn(self.background.track_future(Arc::clone(self).supervise(name, work)));
    }

    async fn supervise(self: Arc<Self>, name: &'static str, work: impl Future<Output = ()>) {
        if AssertUnwindSafe(work).catch_unwind().await.is_err() {
            tracing::error!(task = name, "a background task has died; restart the gateway");
            self.dead_task.get_or_init(|| name);
        }
    }

    async fn flush_until_closed(self: Arc<Self>) {
        while self.closing.run_until_cancelled(tokio::time::sleep(FLUSH_EVERY)).await.is_some() {
            if let Err(error) = self.store.checkpoint().await {
                tracing::error!(%error, "charges could not be moved from the journal to the database");
            }
        }
    }

    async fn sync_until_closed(self: Arc<Self>) {
        let Some(journal) = self.store.journal() else { return };
        while self.closing.run_until_cancelled(journal.sync_wanted()).await.is_some() {
            journal.sync();
        }
    }
}

async fn require_plans_in_use(connection: &mut store::Connection, rules: &Rules) -> Result<(), StoreError> {
    let missing = store::customers::plans_in_use(connection)
        .await?
        .into_iter()
        .find(|plan| !rules.plans.contains_key(plan));
    missing.map_or(Ok(()), |plan| Err(StoreError::PlanMissing(plan)))
}
