//! Opens and closes the database.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;
use paystile_engine::{
    BookSettings, Code, Durability, Engine, PlanRules, Problem, Rules, Settings, StoreError, parse_database,
    system_clock,
};
use tokio_util::task::TaskTracker;

use crate::{Error, Plan};

/// The customers, credits and usage of one app. Clones are cheap, and share the database.
#[derive(Clone)]
pub struct Meter(Arc<Shared>);

struct Shared {
    /// Taken at the close, so that layers which outlive it keep no lock on the database.
    engine: RwLock<Option<Engine>>,
    work: TaskTracker,
}

/// Opens a [`Meter`] that has plans.
#[must_use]
pub struct Builder {
    database: String,
    plans: BTreeMap<String, PlanRules>,
}

impl Meter {
    /// Opens `sqlite:FILE` or `postgres://…` with only the plan `default`. See [`Builder::open`].
    pub async fn open(database: &str) -> Result<Self, Error> {
        Self::builder(database).open().await
    }

    /// Starts on a meter for `sqlite:FILE` or `postgres://…`.
    pub fn builder(database: &str) -> Builder {
        Builder {
            database: database.to_owned(),
            plans: [("default".to_owned(), PlanRules::default())].into(),
        }
    }

    /// Refuses new calls with 503, waits for running calls and streams, and lets go of the database.
    ///
    /// A process that ends without this loses no charge that had a receipt. Its running calls are free.
    pub async fn close(&self) {
        self.0.work.close();
        self.0.work.wait().await;
        let engine = self.0.engine.write().take();
        if let Some(engine) = engine {
            engine.close().await;
        }
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// What the close waits for.
    pub(crate) fn work(&self) -> &TaskTracker {
        &self.0.work
    }

    /// Only for work that is tracked already, or the close could slip in between.
    pub(crate) fn engine(&self) -> Result<Engine, Problem> {
        self.0
            .engine
            .read()
            .clone()
            .filter(|_| !self.0.work.is_closed())
            .ok_or_else(Problem::store_unavailable)
    }

    pub(crate) async fn run<T, F>(&self, work: impl FnOnce(Engine) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Problem>>,
    {
        let _tracked = self.0.work.token();
        work(self.engine().map_err(Error)?).await.map_err(Error)
    }
}

impl Builder {
    /// Adds a plan, or replaces the one of this name. Customers are on `default` unless they are given another.
    pub fn plan(mut self, name: &str, plan: Plan) -> Self {
        self.plans.insert(name.to_owned(), plan.0);
        self
    }

    /// Opens the database, creating or migrating its tables.
    ///
    /// # Errors
    ///
    /// If the database cannot be reached, if another process has the SQLite file open, or if a customer is on a
    /// plan that was not given to [`plan`](Self::plan).
    pub async fn open(self) -> Result<Meter, Error> {
        let database = parse_database(&self.database, Path::new(""))
            .map_err(|why| Error(Problem::invalid("database", format_args!("cannot be used: {why}"))))?;
        let books = BookSettings {
            database,
            connections: 16,
            node_lease: Duration::from_secs(15),
            durability: Durability::default(),
            rules: Rules { plans: self.plans, ..Rules::default() },
            destinations: Vec::new(),
            clock: system_clock(),
        };
        let engine = Engine::open(Settings { books, redis: None }).await.map_err(not_opened)?;
        Ok(Meter(Arc::new(Shared { engine: RwLock::new(Some(engine)), work: TaskTracker::new() })))
    }
}

fn not_opened(error: StoreError) -> Error {
    Error(match error {
        StoreError::PlanMissing(plan) => Problem::new(
            Code::Conflict,
            format!(
                "Customers are on the plan {plan:?}. Add `.plan({plan:?}, Plan::new())` to `Meter::builder`."
            ),
        ),
        error => Problem::new(Code::StoreUnavailable, format!("The database could not be opened: {error}.")),
    })
}

impl fmt::Debug for Meter {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Meter").finish_non_exhaustive()
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The database's URL may hold a password.
        formatter.debug_struct("Builder").field("plans", &self.plans).finish_non_exhaustive()
    }
}
