use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use paystile_ledger::{Moment, Terms};
use serde::Deserialize;

use crate::rate_limit::RateLimit;
use crate::store::postgres_url::check_postgres_url;

pub type Clock = Arc<dyn Fn() -> Moment + Send + Sync>;

pub fn system_clock() -> Clock {
    Arc::new(|| Moment(jiff::Timestamp::now().as_millisecond()))
}

pub struct Settings {
    pub database: Database,
    /// The size of the PostgreSQL pool.
    pub connections: usize,
    /// How long a silent node on PostgreSQL keeps its calls.
    pub node_lease: Duration,
    pub redis: Option<crate::Redis>,
    pub durability: Durability,
    pub rules: Rules,
    /// The outbox destinations that are told of every event.
    pub webhooks: Vec<String>,
    pub clock: Clock,
}

/// The part of the operator's config that the books depend on.
#[derive(Clone, Debug)]
pub struct Rules {
    pub plans: BTreeMap<String, PlanRules>,
    /// The names that a key can be limited to.
    pub routes: BTreeSet<String>,
    pub invite_digits: u8,
    /// Whether changes to customers go into the outbox for a search index.
    pub search_index: bool,
    /// The bytes of idempotent calls' responses that are kept for each customer.
    pub stored_responses: u64,
    /// How many of a customer's free calls a day get a usage row, on each node.
    pub free_rows_per_day: u32,
    /// Of the routes and plans, for nodes to compare.
    pub config_hash: Option<String>,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            plans: BTreeMap::new(),
            routes: BTreeSet::new(),
            invite_digits: 4,
            search_index: false,
            stored_responses: 64 << 20,
            free_rows_per_day: 1_000_000,
            config_hash: None,
        }
    }
}

impl Rules {
    /// No call starts on a plan that only another node's config has, but a grant or a running call's charge can
    /// meet one, and goes by the defaults.
    pub(crate) fn terms(&self, plan: &str) -> &Terms {
        static DEFAULT: Terms = Terms::DEFAULT;
        self.plans.get(plan).map_or(&DEFAULT, |plan| &plan.terms)
    }
}

#[derive(Clone, Debug, Default)]
pub struct PlanRules {
    pub terms: Terms,
    pub rate_limit: Option<RateLimit>,
    /// For each customer, on each node.
    pub max_in_flight: Option<u32>,
}

/// Where the books are kept.
#[derive(Clone, PartialEq, Eq)]
pub enum Database {
    Sqlite(PathBuf),
    /// A `postgres://` URL.
    Postgres(String),
}

/// A relative SQLite path starts from `directory`.
pub fn parse_database(text: &str, directory: &Path) -> Result<Database, String> {
    if text.starts_with("postgres://") || text.starts_with("postgresql://") {
        check_postgres_url(text)?;
        return Ok(Database::Postgres(text.to_owned()));
    }
    let path = text.strip_prefix("sqlite:").ok_or(r#"expected "sqlite:FILE" or "postgres://…""#)?;
    match path.strip_prefix("//").unwrap_or(path) {
        "" | ":memory:" => Err(r#"the books need a file, as in "sqlite:paystile.db""#.into()),
        path if path.contains('?') => Err("a SQLite file takes no `?` options".into()),
        path => Ok(Database::Sqlite(directory.join(path))),
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sqlite(path) => write!(formatter, "sqlite:{}", path.display()),
            // The URL may hold a password.
            Self::Postgres(_) => formatter.write_str("postgres://…"),
        }
    }
}

/// What a receipt survives on SQLite. PostgreSQL follows its own `synchronous_commit`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Durability {
    #[default]
    Process,
    Power,
}
