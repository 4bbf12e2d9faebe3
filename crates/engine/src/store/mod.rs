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
pub mod meta;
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
pub(crate) use journal::{Journal, Unflushed};
use paystile_ledger::Moment;
use postgres::Postgres;
use sqlite::{Pace, Sqlite};
pub(crate) use sqlite::{copy, files};

use crate::{Database, Durability};

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the unique constraint {0} refused the change")]
    Conflict(String),
    /// The database works, and will not take this change or cannot give this value.
    #[error("{0}")]
    Rejected(String),
    #[error("another transaction kept a lock for too long")]
    Locked,
    #[error("{} is in use by another Paystile process. Stop that first; several nodes need PostgreSQL", .0.display())]
    InUse(PathBuf),
    #[error(
        "the database is at schema version {found}, and this Paystile knows up to {known}; upgrade Paystile"
    )]
    TooNew { found: i64, known: i64 },
    #[error("customers are on the plan {0:?}, which the config does not have; add [plans.{0}]")]
    PlanMissing(String),
    #[error(
        "the journal {} {why}. Put back the right file. Or, to do without the last charges, move the files that end \
         in .charges-a and .charges-b away, and put empty files in their place",
        path.display()
    )]
    Journal { path: PathBuf, why: String },
    #[error("{0}")]
    Other(String),
}

impl StoreError {
    /// Whether the fault lies in the data, so that trying again changes nothing.
    pub(crate) fn is_rejection(&self) -> bool {
        matches!(self, Self::Conflict(_) | Self::Rejected(_))
    }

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

/// Together these have every call that was settled before the inspection began.
pub(crate) struct Inspection {
    pub connection: Connection,
    pub unflushed: Unflushed,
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
                let postgres = Postgres::open(url, connections).await?;
                migrate::run(&mut postgres.connect().await?.patient()).await?;
                Ok(Self::Postgres(postgres))
            }
        }
    }

    /// Looks at a database that a gateway may be serving from.
    pub async fn inspect(database: &Database) -> Result<Inspection, StoreError> {
        let mut connection = match database {
            Database::Sqlite(path) => sqlite::inspect(path)?,
            Database::Postgres(url) => Postgres::open_to_read(url).await?.connect().await?.patient(),
        };
        migrate::require_current(&mut connection).await?;
        let unflushed = match database {
            Database::Sqlite(path) => Unflushed::read(path, &mut connection).await?,
            Database::Postgres(_) => Unflushed::default(),
        };
        Ok(Inspection { connection, unflushed })
    }

    /// Comes before the first call. The events of journalled charges go to `webhooks` from now on.
    pub async fn start(&mut self, webhooks: &[String]) -> Result<(), StoreError> {
        match self {
            Self::Sqlite(sqlite) => sqlite.start(webhooks).await,
            Self::Postgres(_) => Ok(()),
        }
    }

    /// Comes after the last call.
    pub async fn close(&self, now: Moment) -> Result<(), StoreError> {
        let Self::Sqlite(sqlite) = self else { return Ok(()) };
        meta::note_time(&mut sqlite.write(|| ()).await?, now).await?;
        sqlite.close().await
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

    /// How many rows of the journal SQLite has rejected.
    pub fn rows_rejected(&self) -> u64 {
        match self {
            Self::Sqlite(sqlite) => sqlite.rows_rejected.load(std::sync::atomic::Ordering::Relaxed),
            Self::Postgres(_) => 0,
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
    pub async fn checkpoint(&self) -> Result<(), StoreError> {
        match self {
            Self::Sqlite(sqlite) => sqlite.checkpoint(Pace::BehindCalls).await,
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
