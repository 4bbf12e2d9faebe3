//! The PostgreSQL driver: a pool, pipelining, and a time limit on every round trip.

mod hosts;
mod pooler;
mod race;

use std::error::Error;
use std::time::Duration;

use bytes::BytesMut;
use deadpool_postgres::{Hook, HookError, Manager, ManagerConfig, Object, Pool, QueueMode, Runtime};
use futures_util::TryStreamExt;
use futures_util::future::join_all;
use hosts::Hosts;
use tokio_postgres::Statement;
use tokio_postgres::config::TargetSessionAttrs;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, to_sql_checked};

use super::StoreError;
use super::connection::{Connection, Driver, QueryResult};
use super::sql::Sql;
use super::value::{Row, Value};

const CONNECT_WITHIN: Duration = Duration::from_secs(4);

/// A node that falls silent in a transaction must not keep accounts locked, and one that gives up on a lock
/// must not leave a backend waiting for it.
const SESSION_SETTINGS: &str = "SET idle_in_transaction_session_timeout = '5s'; SET lock_timeout = '3s';
    SET statement_timeout = '1h'; SET jit = off; SET client_min_messages = warning;
    SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3";

/// Begins a group commit. That finds every row by its key, but the planner would read a table of some thousand rows
/// whole, for each batch.
pub(super) const BEGIN_BATCH: &str = "BEGIN; SET LOCAL lock_timeout = '250ms'; SET LOCAL enable_seqscan = off;
    SET LOCAL enable_bitmapscan = off; SET LOCAL enable_mergejoin = off; SET LOCAL plan_cache_mode = force_generic_plan";

pub(crate) struct Postgres(Pool);

impl Postgres {
    /// Migrates the database. It uses only a server that takes writes, whatever the URL says.
    pub async fn open(url: &str, connections: usize) -> Result<Self, StoreError> {
        let postgres = Self::start(url, connections, Some(TargetSessionAttrs::ReadWrite)).await?;
        super::migrate::run(&mut postgres.connect().await?.without_timeout()).await?;
        Ok(postgres)
    }

    /// A standby will do.
    pub async fn open_to_read(url: &str) -> Result<Self, StoreError> {
        Self::start(url, 1, None).await
    }

    async fn start(
        url: &str,
        connections: usize,
        wanted: Option<TargetSessionAttrs>,
    ) -> Result<Self, StoreError> {
        let (mut config, tls) = super::postgres_url::parse(url).map_err(StoreError::Other)?;
        config.target_session_attrs(wanted.unwrap_or(config.get_target_session_attrs()));
        if config.get_application_name().is_none() {
            config.application_name("paystile");
        }
        let hosts = Hosts::new(&config, tls);
        pooler::require_own_sessions(&hosts).await?;
        let pool = Pool::builder(Manager::from_connect(config, hosts, ManagerConfig::default()))
            .max_size(connections)
            // The backend that ran last is the one whose memory the processor still has.
            .queue_mode(QueueMode::Lifo)
            .runtime(Runtime::Tokio1)
            .post_create(Hook::async_fn(|client, _| {
                Box::pin(async { client.batch_execute(SESSION_SETTINGS).await.map_err(HookError::Backend) })
            }));
        Ok(Self(pool.build().map_err(StoreError::other)?))
    }

    pub async fn connect(&self) -> Result<Connection, StoreError> {
        let client = tokio::time::timeout(CONNECT_WITHIN, self.0.get()).await.map_err(|_| too_slow())?;
        let client = Some(client.map_err(StoreError::other)?);
        let connection = PostgresConnection {
            client,
            pool: self.0.clone(),
            in_transaction: false,
            in_batch: false,
            unfit: false,
        };
        Ok(Connection::new(Driver::Postgres(connection)))
    }
}

fn too_slow() -> StoreError {
    StoreError::Other("PostgreSQL did not answer in time".to_owned())
}

pub(super) struct PostgresConnection {
    client: Option<Object>,
    pool: Pool,
    pub in_transaction: bool,
    /// The transaction began with [`BEGIN_BATCH`].
    in_batch: bool,
    /// A round trip was started and never finished, or the session cannot do what Paystile needs.
    unfit: bool,
}

impl PostgresConnection {
    pub async fn run(
        &mut self,
        statements: Vec<Sql<'_>>,
        limit: Duration,
    ) -> Result<Vec<QueryResult>, StoreError> {
        if let Some(begin) = statements.first().filter(|first| first.text.starts_with("BEGIN")) {
            (self.in_transaction, self.in_batch) = (true, begin.text == BEGIN_BATCH);
        }
        let in_batch = self.in_transaction && self.in_batch;
        let commits = statements.last().is_some_and(|last| last.text == "COMMIT");
        let results = self
            .round_trip(limit, async |client| {
                let mut prepared = Vec::with_capacity(statements.len());
                for statement in &statements {
                    prepared.push(prepare(client, statement, in_batch).await?);
                }
                // Each request is written when it is first polled, and they are polled in order.
                let requests =
                    statements.into_iter().zip(prepared).map(|(sql, prepared)| ask(client, sql, prepared));
                join_all(requests.collect::<Vec<_>>()).await.into_iter().collect()
            })
            .await?;
        self.in_transaction &= !commits;
        Ok(results)
    }

    pub async fn script(&mut self, script: &str, limit: Duration) -> Result<(), StoreError> {
        self.round_trip(limit, async |client| client.batch_execute(script).await).await
    }

    async fn round_trip<T>(
        &mut self,
        limit: Duration,
        work: impl AsyncFnOnce(&Object) -> Result<T, tokio_postgres::Error>,
    ) -> Result<T, StoreError> {
        let client = self.client.as_ref().ok_or_else(too_slow)?;
        self.unfit = true;
        let finished = tokio::time::timeout(limit, work(client)).await.map_err(|_| too_slow())?;
        let code = finished.as_ref().err().and_then(tokio_postgres::Error::code);
        self.unfit = code == Some(&SqlState::READ_ONLY_SQL_TRANSACTION);
        // A pooler's mode can change after the check at the start.
        if let Some(&SqlState::DUPLICATE_PSTATEMENT | &SqlState::UNDEFINED_PSTATEMENT) = code {
            self.unfit = true;
            return Err(StoreError::Other(pooler::SHARED_SESSIONS.to_owned()));
        }
        Ok(finished?)
    }
}

/// `None` for a script, which cannot be prepared.
async fn prepare(
    client: &Object,
    sql: &Sql<'_>,
    in_batch: bool,
) -> Result<Option<Statement>, tokio_postgres::Error> {
    if sql.text == BEGIN_BATCH {
        return Ok(None);
    }
    let mut text = sql.for_postgres();
    if in_batch {
        // A prepared statement keeps its plan, so a batch must not share one with other transactions.
        text.to_mut().push_str(" -- batch");
    }
    Ok(Some(if sql.ad_hoc { client.prepare(&text).await? } else { client.prepare_cached(&text).await? }))
}

async fn ask(
    client: &Object,
    sql: Sql<'_>,
    prepared: Option<Statement>,
) -> Result<QueryResult, tokio_postgres::Error> {
    let Some(prepared) = prepared else {
        return client.batch_execute(&sql.text).await.map(|()| QueryResult::default());
    };
    let values = match sql.bulk {
        Some(bulk) => columns(sql.values, bulk.columns.len()),
        None => sql.values,
    };
    let mut stream = std::pin::pin!(client.query_raw(&prepared, values).await?);
    let mut rows = Vec::new();
    while let Some(row) = stream.try_next().await? {
        let values: Result<Vec<Value<'static>>, _> =
            (0..row.len()).map(|column| row.try_get(column)).collect();
        rows.push(Row(values?.into_iter()));
    }
    Ok(QueryResult { rows, changed: stream.rows_affected().unwrap_or(0) })
}

fn columns(rows: Vec<Value<'_>>, width: usize) -> Vec<Value<'_>> {
    let mut columns: Vec<_> = (0..width).map(|_| Vec::with_capacity(rows.len() / width)).collect();
    for (position, value) in rows.into_iter().enumerate() {
        columns[position % width].push(value);
    }
    columns.into_iter().map(Value::List).collect()
}

impl Drop for PostgresConnection {
    fn drop(&mut self) {
        let Some(client) = self.client.take() else { return };
        if self.unfit {
            drop(Object::take(client));
            // The idle connections lead to the same server, so they are probably no better.
            self.pool.retain(|_, _| false);
        } else if self.in_transaction
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(async move {
                let rolled_back =
                    tokio::time::timeout(CONNECT_WITHIN, client.batch_execute("ROLLBACK")).await;
                if !matches!(rolled_back, Ok(Ok(()))) {
                    drop(Object::take(client));
                }
            });
        }
    }
}

impl From<tokio_postgres::Error> for StoreError {
    fn from(error: tokio_postgres::Error) -> Self {
        if error.code() == Some(&SqlState::LOCK_NOT_AVAILABLE) {
            return Self::Locked;
        }
        let refused = error.as_db_error().filter(|error| *error.code() == SqlState::UNIQUE_VIOLATION);
        match refused.and_then(|error| error.constraint()) {
            Some(constraint) => Self::Conflict(constraint.to_owned()),
            // Bad data, a constraint, a size limit, or an error that a trigger raised.
            None if matches!(
                error.code().and_then(|state| state.code().get(..2)),
                Some("22" | "23" | "54" | "P0")
            ) =>
            {
                Self::Rejected(Self::other(error).to_string())
            }
            None => Self::other(error),
        }
    }
}

type DriverError = Box<dyn Error + Sync + Send>;

impl ToSql for Value<'_> {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Result<IsNull, DriverError> {
        match self {
            Self::Null => Ok(IsNull::Yes),
            Self::Int(integer) => integer.to_sql_checked(kind, out),
            // PostgreSQL's text cannot hold NUL.
            Self::Text(text) if text.contains('\0') => {
                text.replace('\0', "\u{fffd}").to_sql_checked(kind, out)
            }
            Self::Text(text) => text.as_ref().to_sql_checked(kind, out),
            Self::Blob(bytes) => bytes.as_ref().to_sql_checked(kind, out),
            Self::List(items) => items.to_sql_checked(kind, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl FromSql<'_> for Value<'static> {
    fn from_sql(kind: &Type, raw: &[u8]) -> Result<Self, DriverError> {
        Ok(match *kind {
            Type::INT8 => Self::Int(i64::from_sql(kind, raw)?),
            Type::INT4 => Self::Int(i32::from_sql(kind, raw)?.into()),
            Type::BOOL => bool::from_sql(kind, raw)?.into(),
            Type::TEXT => String::from_sql(kind, raw)?.into(),
            Type::BYTEA => Self::Blob(raw.to_vec().into()),
            Type::VOID => Self::Null,
            _ => return Err(format!("a column has the unexpected type {kind}").into()),
        })
    }

    fn from_sql_null(_: &Type) -> Result<Self, DriverError> {
        Ok(Self::Null)
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}
