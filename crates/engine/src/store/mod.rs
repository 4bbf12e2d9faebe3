//! The only place with SQL.

pub mod audit;
mod batch;
mod chunks;
pub mod claims;
mod connection;
pub mod customers;
pub mod grants;
pub mod holds;
mod journal;
pub mod keys;
pub mod members;
mod migrate;
pub mod nodes;
pub mod outbox;
pub mod payments;
mod postgres;
pub(crate) mod postgres_url;
pub mod retention;
pub mod search_index;
pub mod sign_ins;
mod sql;
mod sqlite;
pub mod statements;
pub mod totals;
pub mod transfer;
pub mod usage;
pub mod usage_search;
mod value;

use std::error::Error;
use std::path::PathBuf;

pub(crate) use batch::Batch;
pub(crate) use connection::Connection;
pub(crate) use journal::Journal;
use postgres::Postgres;
use sqlite::Sqlite;

use crate::{Database, Durability};

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the unique constraint {0} refused the change")]
    Conflict(String),
    #[error("another transaction kept a lock for too long")]
    Locked,
    #[error("{} is in use by another Paystile process; several nodes need PostgreSQL", .0.display())]
    InUse(PathBuf),
    #[error(
        "the database is at schema version {found}, and this Paystile knows up to {known}; upgrade Paystile"
    )]
    TooNew { found: i64, known: i64 },
    #[error("customers are on the plan {0:?}, which the config does not have; add [plans.{0}]")]
    PlanMissing(String),
    #[error("the journal {} {why}. Nothing was changed. Put back the right file, or move the journal's files away to start without the charges in them", path.display())]
    Journal { path: PathBuf, why: String },
    #[error("{0}")]
    Other(String),
}

impl StoreError {
    /// Keeps the causes too: drivers put what matters there.
    pub(crate) fn other(error: impl Error) -> Self {
        let mut text = error.to_string();
        for cause in std::iter::successors(error.source(), |&cause| cause.source()).map(ToString::to_string) {
            if !text.contains(&cause) {
                text = format!("{text}: {cause}");
            }
        }
        Self::Other(text)
    }
}

impl From<std::io::Error> for StoreError {
    fn from(error: std::io::Error) -> Self {
        Self::other(error)
    }
}

pub(crate) enum Store {
    Sqlite(Box<Sqlite>),
    Postgres(Postgres),
}

/// How a checkpoint shares its core.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pace {
    AtOnce,
    BehindCalls,
}

impl Store {
    pub async fn open(
        database: &Database,
        connections: usize,
        durability: Durability,
    ) -> Result<Self, StoreError> {
        match database {
            Database::Sqlite(path) => Ok(Self::Sqlite(Box::new(Sqlite::open(path, durability).await?))),
            Database::Postgres(url) => {
                let postgres = Postgres::new(url, connections)?;
                migrate::run(&mut postgres.connect().await?.patient()).await?;
                Ok(Self::Postgres(postgres))
            }
        }
    }

    /// A connection for looking at a database that a gateway may be serving from.
    pub async fn inspect(database: &Database) -> Result<Connection, StoreError> {
        let mut connection = match database {
            Database::Sqlite(path) => sqlite::inspect(path)?,
            Database::Postgres(url) => Postgres::new(url, 1)?.connect().await?.patient(),
        };
        migrate::require_current(&mut connection).await?;
        Ok(connection)
    }

    /// Says where the events of journalled charges go from now on.
    pub async fn set_webhooks(&mut self, webhooks: &[String]) -> Result<(), StoreError> {
        match self {
            Self::Sqlite(sqlite) => sqlite.set_webhooks(webhooks).await,
            Self::Postgres(_) => Ok(()),
        }
    }

    /// Whether other nodes may change the database.
    pub fn is_shared(&self) -> bool {
        matches!(self, Self::Postgres(_))
    }

    pub fn journal(&self) -> Option<&Journal> {
        match self {
            Self::Sqlite(sqlite) => Some(&sqlite.journal),
            Self::Postgres(_) => None,
        }
    }

    /// A connection that sees every call settled before now.
    pub async fn read(&self) -> Result<Connection, StoreError> {
        match self {
            Self::Sqlite(sqlite) => sqlite.read().await,
            Self::Postgres(postgres) => Ok(postgres.connect().await?.for_reports()),
        }
    }

    /// A connection for what is never in the journal.
    pub async fn peek(&self) -> Result<Connection, StoreError> {
        match self {
            Self::Sqlite(sqlite) => sqlite.peek(),
            Self::Postgres(postgres) => postgres.connect().await,
        }
    }

    /// A connection that may write. On SQLite it is the only one: `pause` runs once it is held, and then the
    /// journal is flushed.
    pub async fn write(&self, pause: impl FnOnce()) -> Result<Connection, StoreError> {
        match self {
            Self::Sqlite(sqlite) => sqlite.write(pause).await,
            Self::Postgres(postgres) => postgres.connect().await,
        }
    }

    /// Moves the journal's charges into SQLite for good, and trims it.
    pub async fn checkpoint(&self, pace: Pace) -> Result<(), StoreError> {
        match self {
            Self::Sqlite(sqlite) => sqlite.checkpoint(pace).await,
            Self::Postgres(_) => Ok(()),
        }
    }

    pub async fn ping(&self) -> Result<(), StoreError> {
        match self {
            Self::Sqlite(_) => Ok(()),
            Self::Postgres(postgres) => {
                postgres.connect().await?.execute(sql::Sql::new("SELECT 1")).await.map(drop)
            }
        }
    }
}
