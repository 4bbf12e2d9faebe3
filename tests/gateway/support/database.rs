//! The database behind a gateway.

use std::path::PathBuf;

use tempfile::TempDir;

use super::postgres::Postgres;
use super::wait::{PATIENCE, within_patience};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Store {
    Sqlite,
    Postgres,
}

pub enum Database {
    Sqlite(TempDir),
    Postgres(Postgres),
}

pub fn sqlite_file(directory: &TempDir) -> PathBuf {
    directory.path().join("paystile.db")
}

pub async fn connect(server: &Postgres) -> tokio_postgres::Client {
    let (client, connection) = tokio_postgres::connect(&server.url(), tokio_postgres::NoTls).await.unwrap();
    tokio::spawn(connection);
    client
}

impl Database {
    pub async fn start(store: Store) -> Self {
        match store {
            Store::Sqlite => Self::Sqlite(TempDir::new().unwrap()),
            Store::Postgres => Self::Postgres(Postgres::start().await),
        }
    }

    pub fn url(&self) -> String {
        match self {
            Self::Sqlite(directory) => format!("sqlite:{}", sqlite_file(directory).display()),
            Self::Postgres(server) => server.url(),
        }
    }

    /// The SQLite file, or the one that has its name and `suffix`.
    pub fn file(&self, suffix: &str) -> PathBuf {
        let Self::Sqlite(directory) = self else { panic!("PostgreSQL has no file") };
        directory.path().join(format!("paystile.db{suffix}"))
    }

    /// Keeps everyone else from writing `table` until the result is dropped.
    pub async fn lock(&self, table: &str) -> Box<dyn Send> {
        match self {
            Self::Sqlite(directory) => {
                let connection = rusqlite::Connection::open(sqlite_file(directory)).unwrap();
                connection.busy_timeout(PATIENCE).unwrap();
                connection.execute_batch("BEGIN IMMEDIATE").unwrap();
                Box::new(connection)
            }
            Self::Postgres(server) => {
                let client = connect(server).await;
                let sql = format!("BEGIN; LOCK TABLE {table} IN EXCLUSIVE MODE");
                within_patience("a table lock", client.batch_execute(&sql)).await.unwrap();
                Box::new(client)
            }
        }
    }

    /// `rows` is a table, with any `WHERE`.
    pub async fn count(&self, rows: &str) -> i64 {
        let sql = format!("SELECT count(*) FROM {rows}");
        match self {
            Self::Sqlite(directory) => rusqlite::Connection::open(sqlite_file(directory))
                .unwrap()
                .query_row(&sql, [], |row| row.get(0))
                .unwrap(),
            Self::Postgres(server) => connect(server).await.query_one(&sql, &[]).await.unwrap().get(0),
        }
    }

    /// Runs SQL behind the gateway's back.
    pub async fn execute(&self, sql: &str) {
        match self {
            Self::Sqlite(directory) => {
                rusqlite::Connection::open(sqlite_file(directory)).unwrap().execute_batch(sql).unwrap();
            }
            Self::Postgres(server) => connect(server).await.batch_execute(sql).await.unwrap(),
        }
    }
}
