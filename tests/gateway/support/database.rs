//! The database behind a gateway.

use std::path::PathBuf;

use tempfile::TempDir;

use super::postgres::Postgres;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Store {
    Sqlite,
    Postgres,
}

pub enum Database {
    Sqlite(TempDir),
    Postgres(Postgres),
}

fn sqlite_file(directory: &TempDir) -> PathBuf {
    directory.path().join("paystile.db")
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

    /// Runs SQL behind the gateway's back.
    pub async fn execute(&self, sql: &str) {
        match self {
            Self::Sqlite(directory) => {
                rusqlite::Connection::open(sqlite_file(directory)).unwrap().execute_batch(sql).unwrap();
            }
            Self::Postgres(server) => {
                let (client, connection) =
                    tokio_postgres::connect(&server.url(), tokio_postgres::NoTls).await.unwrap();
                tokio::spawn(connection);
                client.batch_execute(sql).await.unwrap();
            }
        }
    }
}
