//! The leases of the nodes that share a PostgreSQL. They go by the database's clock, so nodes' clocks need not agree.

use std::time::Duration;

use super::sql::{Sql, sql};
use super::value::Row;
use super::{Connection, StoreError};
use crate::model::ids::NODE_SHIFT;

const NOW: &str = "CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT)";

/// A condition that holds if no live node has the id in `node`. On SQLite it is used only at the start, when
/// nothing is running.
pub(super) fn is_gone(connection: &Connection, node: &str) -> String {
    if connection.is_sqlite() { "TRUE".to_owned() } else { format!("({node}) NOT IN (SELECT id FROM nodes)") }
}

/// The node that made the usage id in a row's `tail`.
pub(super) fn of_tail() -> String {
    format!("tail >> {NODE_SHIFT}")
}

pub struct Renewal {
    /// By the database's clock.
    pub at: i64,
    /// How many live nodes have other routes or plans.
    pub nodes_that_differ: u64,
}

pub async fn renew(
    connection: &mut Connection,
    node: u32,
    lease: Duration,
    config_hash: Option<&str>,
) -> Result<Renewal, StoreError> {
    let text = format!(
        "INSERT INTO nodes VALUES ($1, {NOW} + $2, $3)
         ON CONFLICT (id) DO UPDATE SET lease_end = excluded.lease_end, config_hash = excluded.config_hash
         RETURNING lease_end - $2,
             (SELECT count(*) FROM nodes WHERE id <> $1 AND config_hash <> $3 AND lease_end > {NOW})"
    );
    let lease = u64::try_from(lease.as_millis()).unwrap_or(u64::MAX);
    let read = |row: &mut Row| Ok(Renewal { at: row.take()?, nodes_that_differ: row.take()? });
    let renewal = connection.first(sql!(text, node, lease, config_hash), read).await?;
    renewal.ok_or_else(|| StoreError::Other("the lease was not stored".to_owned()))
}

/// No node can take or renew a lease until the transaction ends. A migration asks this of every earlier schema.
pub async fn lock_and_count_live(connection: &mut Connection) -> Result<u64, StoreError> {
    connection.script("LOCK TABLE nodes IN EXCLUSIVE MODE").await?;
    let count = Sql::new(format!("SELECT count(*) FROM nodes WHERE lease_end > {NOW}"));
    Ok(connection.value(count).await?.unwrap_or(0))
}

pub async fn leave(connection: &mut Connection, node: u32) -> Result<(), StoreError> {
    connection.execute(sql!("DELETE FROM nodes WHERE id = $1", node)).await
}

/// Returns how many nodes were taken for dead. It goes by `renewed_at`, the caller's own last renewal, because
/// an outage may deliver this statement late, when every lease has lapsed.
pub async fn remove_lapsed(connection: &mut Connection, renewed_at: i64) -> Result<u64, StoreError> {
    connection.execute_and_count(sql!("DELETE FROM nodes WHERE lease_end < $1", renewed_at)).await
}
