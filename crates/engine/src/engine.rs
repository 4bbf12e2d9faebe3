//! Opening and closing the engine, and the threads that it owns.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use paystile_ledger::Moment;
use tokio::runtime::{Handle, Runtime};
use tokio::sync::{Notify, Semaphore};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::calls::committer::{self, Committer};
use crate::calls::loader::{self, Loader};
use crate::clock::BookClock;
use crate::directory::Directory;
use crate::ids::Ids;
use crate::redis::SharedLimits;
use crate::store::{self, Store, StoreError, members::Scope};
use crate::{CustomerId, Database, Problem, Rules, Settings};

const CUSTOMER_ERRANDS: usize = 4;
const FLUSH_EVERY: Duration = Duration::from_secs(1);

/// A handle on the books. Clones share one store; it works from any runtime.
#[derive(Clone)]
pub struct Engine {
    pub(crate) core: Arc<Core>,
    /// Keeps reports and admin work from taking the connections that calls need.
    errands: Arc<Semaphore>,
    _threads: Arc<Threads>,
}

pub(crate) struct Core {
    pub store: Store,
    pub directory: Directory,
    pub ids: Ids,
    pub rules: ArcSwap<Rules>,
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
        let errands =
            Arc::new(Semaphore::new(settings.connections.saturating_sub(2 + CUSTOMER_ERRANDS).max(1)));
        let opening = spawner.spawn(Core::open(settings, spawner.clone(), closing, background));
        let core = opening.await.map_err(StoreError::other)??;
        Ok(Self { core, errands, _threads: Arc::new(threads) })
    }

    /// A handle with a few turns at the database of its own, so that customers' reports never hold up the
    /// operator.
    pub fn for_customers(&self) -> Self {
        Self { errands: Arc::new(Semaphore::new(CUSTOMER_ERRANDS)), ..self.clone() }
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
            if core.rules.load().plans.keys().any(|plan| !rules.plans.contains_key(plan)) {
                require_plans_in_use(&mut core.store.peek().await?, &rules).await?;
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

    /// Bytes of charges that are in the journal and not yet in SQLite.
    pub fn backlog_bytes(&self) -> usize {
        self.core.store.journal().map_or(0, |journal| journal.backlog_bytes())
    }

    /// Runs database work on the store's threads. Once started, it finishes even if the caller has gone.
    pub(crate) async fn run<T, F>(&self, work: impl FnOnce(Arc<Core>) -> F) -> Result<T, Problem>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, Problem>> + Send + 'static,
    {
        let turn = tokio::time::timeout(Duration::from_secs(10), Arc::clone(&self.errands).acquire_owned());
        let Ok(Ok(turn)) = turn.await else { return Err(Problem::store_unavailable()) };
        let work = work(Arc::clone(&self.core));
        let finished = self.core.spawner.spawn(async move {
            let _turn = turn;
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
        core.keep_running(committer::run(Arc::clone(&core), commits));
        core.keep_running(Arc::clone(&core).watch_clock());
        if core.store.journal().is_some() {
            core.keep_running(Arc::clone(&core).flush_until_closed());
            core.keep_running(Arc::clone(&core).sync_until_closed());
        } else {
            core.keep_running(loader::run(Arc::clone(&core), lookups));
            core.keep_running(Arc::clone(&core).keep_lease(settings.node_lease));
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
            && self.committer.has_room()
            && !self.lease_lost.load(Ordering::Relaxed)
            && self.store.journal().is_none_or(|journal| journal.has_room())
    }

    pub fn can_store_for(&self, customer: CustomerId) -> bool {
        self.can_store() && !(self.store.is_shared() && self.committer.is_locked_out(customer))
    }

    fn keep_running(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.spawner.spawn(self.background.track_future(work));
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
