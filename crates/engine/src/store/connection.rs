use std::time::Duration;

use super::sql::Sql;
use super::value::{FromValue, Row};
use super::{StoreError, postgres, sqlite};

/// A connection to either database. Dropping it rolls back an open transaction.
pub(crate) struct Connection {
    pub(super) driver: Driver,
    /// How long PostgreSQL may take over one round trip.
    timeout: Duration,
}

pub(super) enum Driver {
    Sqlite(sqlite::SqliteConnection),
    Postgres(postgres::PostgresConnection),
}

#[derive(Default)]
pub(crate) struct QueryResult {
    pub rows: Vec<Row>,
    pub changed: u64,
}

impl QueryResult {
    pub fn read<T>(self, read: impl Fn(&mut Row) -> Result<T, StoreError>) -> Result<Vec<T>, StoreError> {
        self.rows.into_iter().map(|mut row| read(&mut row)).collect()
    }
}

impl Connection {
    pub(super) fn new(driver: Driver) -> Self {
        Self { driver, timeout: Duration::from_secs(4) }
    }

    pub fn for_reports(self) -> Self {
        Self { timeout: Duration::from_secs(30), ..self }
    }

    /// The time limit of a report, for a write that may go through much of a table.
    pub fn for_long_work(&mut self) -> &mut Self {
        self.timeout = Duration::from_secs(30);
        self
    }

    /// For work on the whole database.
    pub fn without_timeout(mut self) -> Self {
        self.allow_any_time();
        self
    }

    pub(super) fn allow_any_time(&mut self) -> &mut Self {
        self.timeout = Duration::from_secs(3600);
        self
    }

    /// For a transaction that makes tables many times larger. PostgreSQL would keep to plans that it made for
    /// small ones, and scan a whole table for each row.
    pub async fn expect_growth(&mut self) -> Result<(), StoreError> {
        if self.for_long_work().is_sqlite() {
            return Ok(());
        }
        self.script("DISCARD PLANS; SET LOCAL enable_seqscan = off").await
    }

    pub(super) fn is_sqlite(&self) -> bool {
        matches!(self.driver, Driver::Sqlite(_))
    }

    pub(super) fn in_transaction(&self) -> bool {
        match &self.driver {
            Driver::Sqlite(driver) => driver.in_transaction(),
            Driver::Postgres(driver) => driver.in_transaction,
        }
    }

    /// From here on, a reader of SQLite sees one moment, so that no row moves into a block between two of its reads.
    pub(super) async fn keep_rows_in_place(&mut self) -> Result<(), StoreError> {
        match &self.driver {
            Driver::Sqlite(sqlite::SqliteConnection::Reader(..)) if !self.in_transaction() => {
                self.begin_reading().await
            }
            _ => Ok(()),
        }
    }

    /// Lets calls have the processor, if this is background work on SQLite that is in no hurry.
    pub fn give_way(&self) {
        if let Driver::Sqlite(driver) = &self.driver {
            driver.give_way();
        }
    }

    /// Runs the statements in order, in one round trip.
    pub(super) async fn pipeline(
        &mut self,
        statements: Vec<Sql<'_>>,
    ) -> Result<Vec<QueryResult>, StoreError> {
        match &mut self.driver {
            Driver::Sqlite(driver) => statements.iter().map(|statement| driver.run(statement)).collect(),
            Driver::Postgres(driver) => driver.run(statements, self.timeout).await,
        }
    }

    /// Runs several statements that take no values.
    pub(super) async fn script(&mut self, script: &str) -> Result<(), StoreError> {
        match &mut self.driver {
            Driver::Sqlite(driver) => driver.script(script),
            Driver::Postgres(driver) => driver.script(script, self.timeout).await,
        }
    }

    async fn run(&mut self, statement: Sql<'_>) -> Result<QueryResult, StoreError> {
        Ok(self.pipeline(vec![statement]).await?.pop().unwrap_or_default())
    }

    pub(super) async fn execute(&mut self, statement: Sql<'_>) -> Result<(), StoreError> {
        self.run(statement).await.map(drop)
    }

    /// Returns how many rows changed.
    pub(super) async fn execute_and_count(&mut self, statement: Sql<'_>) -> Result<u64, StoreError> {
        Ok(self.run(statement).await?.changed)
    }

    pub(super) async fn all<T>(
        &mut self,
        statement: Sql<'_>,
        read: impl Fn(&mut Row) -> Result<T, StoreError>,
    ) -> Result<Vec<T>, StoreError> {
        self.run(statement).await?.read(read)
    }

    pub(super) async fn first<T>(
        &mut self,
        statement: Sql<'_>,
        read: impl Fn(&mut Row) -> Result<T, StoreError>,
    ) -> Result<Option<T>, StoreError> {
        Ok(self.all(statement, read).await?.into_iter().next())
    }

    /// The one value of a query; no row and NULL are both `None`.
    pub(super) async fn value<T: FromValue>(&mut self, statement: Sql<'_>) -> Result<Option<T>, StoreError> {
        Ok(self.first(statement, Row::take::<Option<T>>).await?.flatten())
    }

    pub(super) async fn has_rows(&mut self, query: Sql<'_>) -> Result<bool, StoreError> {
        Ok(!self.run(query).await?.rows.is_empty())
    }

    /// SQLite's one writer needs no lock on rows.
    pub(super) fn for_update(&self) -> &'static str {
        if self.is_sqlite() { "" } else { "FOR UPDATE" }
    }

    /// A subquery for a write: the rows of `select` that no other node has locked.
    pub(super) fn unlocked(&self, select: &str) -> String {
        if self.is_sqlite() {
            return select.to_owned();
        }
        // PostgreSQL may run a plain subquery again for each row, and so take far more than its LIMIT.
        format!("WITH taken AS MATERIALIZED ({select} FOR UPDATE SKIP LOCKED) SELECT * FROM taken")
    }

    pub(super) fn begin_writing(&self) -> Sql<'static> {
        Sql::new(if self.is_sqlite() { "BEGIN IMMEDIATE" } else { "BEGIN" })
    }

    /// Starts a transaction whose reads all see one moment.
    pub(super) fn begin_snapshot(&self) -> Sql<'static> {
        Sql::new(if self.is_sqlite() { "BEGIN" } else { "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY" })
    }

    pub async fn begin(&mut self) -> Result<(), StoreError> {
        self.execute(self.begin_writing()).await
    }

    pub async fn begin_reading(&mut self) -> Result<(), StoreError> {
        self.execute(self.begin_snapshot()).await
    }

    pub async fn roll_back(&mut self) -> Result<(), StoreError> {
        if self.in_transaction() { self.script("ROLLBACK").await } else { Ok(()) }
    }

    pub async fn ping(&mut self) -> Result<(), StoreError> {
        self.execute(Sql::new("SELECT 1")).await
    }

    pub async fn commit(&mut self) -> Result<(), StoreError> {
        self.execute(Sql::new("COMMIT")).await
    }
}
