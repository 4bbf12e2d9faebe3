//! The database behind a gateway.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use rusqlite::types::ValueRef;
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

    /// Charges every customer 1 credit for `each` calls, a millisecond apart and starting `ago`. The gateway must be
    /// stopped. Returns the `seq` of the last row.
    pub async fn write_calls(&self, each: i64, ago: Duration) -> i64 {
        let start = (jiff::Timestamp::now() - ago).as_millisecond();
        let sql = format!(
            "WITH RECURSIVE turns (turn) AS (SELECT 1 UNION ALL SELECT turn + 1 FROM turns WHERE turn < {each})
             INSERT INTO usage (seq, tail, chunk, customer_id, key_id, plan, route, method, path, client_ip, status,
                 outcome, price, charged, forgiven, duration_ms, attempts)
             SELECT ({start} + row_number() OVER (ORDER BY turn, id)) * 4096, 1, 0, id, 0, 'default', 'any', 'GET',
                 '/of/' || name, '127.0.0.1', 200, 'served', 1, 1, 0, 1, 1 FROM turns, customers;
             INSERT INTO usage_daily (day, customer_id, route, calls, errors, duration_ms, charged)
             SELECT {start} / 86400000, id, 'any', {each}, 0, {each}, {each} FROM customers;
             UPDATE grants SET remaining = remaining - {each};
             UPDATE accounts SET balance = balance - {each}"
        );
        self.execute(&sql).await;
        (start + each * self.count("customers").await) * 4096
    }

    /// Makes every `INSERT` or `UPDATE` on `table` fail, until [`Self::allow`].
    pub async fn refuse(&self, statement: &str, table: &str) {
        let trigger = format!("CREATE TRIGGER refuse BEFORE {statement} ON {table} FOR EACH ROW");
        let sql = match self {
            Self::Sqlite(_) => format!("{trigger} BEGIN SELECT RAISE(ABORT, 'refused by the test'); END"),
            Self::Postgres(_) => format!(
                "CREATE OR REPLACE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql
                 AS $$ BEGIN RAISE 'refused by the test'; END $$; {trigger} EXECUTE FUNCTION refuse()"
            ),
        };
        self.execute(&sql).await;
    }

    pub async fn allow(&self, table: &str) {
        match self {
            Self::Sqlite(_) => self.execute("DROP TRIGGER refuse").await,
            Self::Postgres(_) => self.execute(&format!("DROP TRIGGER refuse ON {table}")).await,
        }
    }

    /// The sorted rows of every table, as text. Binary columns are in hex.
    pub async fn dump(&self) -> BTreeMap<String, Vec<String>> {
        let mut tables = match self {
            Self::Sqlite(directory) => dump_sqlite(directory),
            Self::Postgres(server) => dump_postgres(server).await,
        };
        tables.values_mut().for_each(|rows| rows.sort());
        tables
    }
}

fn dump_sqlite(directory: &TempDir) -> BTreeMap<String, Vec<String>> {
    let connection = rusqlite::Connection::open(sqlite_file(directory)).unwrap();
    let rows = |sql: &str| {
        let mut statement = connection.prepare(sql).unwrap();
        let width = statement.column_count();
        let rows = statement.query_map([], |row| {
            let cells = (0..width).map(|column| match row.get_ref_unwrap(column) {
                ValueRef::Text(text) => String::from_utf8_lossy(text).into_owned(),
                ValueRef::Blob(bytes) => hex::encode(bytes),
                other => format!("{other:?}"),
            });
            Ok(Vec::from_iter(cells).join(","))
        });
        Vec::from_iter(rows.unwrap().map(Result::unwrap))
    };
    let tables = rows("SELECT name FROM sqlite_schema WHERE type = 'table'");
    tables.into_iter().map(|table| (table.clone(), rows(&format!("SELECT * FROM {table}")))).collect()
}

async fn dump_postgres(server: &Postgres) -> BTreeMap<String, Vec<String>> {
    let client = connect(server).await;
    let rows = async |sql: &str| -> Vec<String> {
        client.query(sql, &[]).await.unwrap().iter().map(|row| row.get(0)).collect()
    };
    let mut tables = BTreeMap::new();
    let names = "SELECT relname::text FROM pg_class
        WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'p') AND NOT relispartition";
    for table in rows(names).await {
        let found = rows(&format!("SELECT whole::text FROM {table} AS whole")).await;
        tables.insert(table, found);
    }
    tables
}
