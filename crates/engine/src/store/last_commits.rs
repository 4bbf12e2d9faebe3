//! On PostgreSQL, the charges that each node has stored, or tried to store, and has not yet answered for.

use super::sql::{Sql, sql};
use super::value::Value;
use super::{Connection, StoreError, nodes};
use crate::model::UsageRow;

pub struct LastCommit {
    pub node: u32,
    /// Rises with each write, so that one which an outage delivers late changes nothing.
    pub number: i64,
    /// The `seq` of each call's id.
    pub calls: Vec<i64>,
}

pub(super) fn statement(commit: &LastCommit) -> Sql<'static> {
    let text = "INSERT INTO last_commits VALUES ($1, $2, $3) ON CONFLICT (node)
        DO UPDATE SET number = excluded.number, calls = excluded.calls WHERE last_commits.number < excluded.number";
    sql!(text, commit.node, commit.number, Value::list(commit.calls.iter().copied()))
}

pub async fn save(connection: &mut Connection, commit: &LastCommit) -> Result<(), StoreError> {
    connection.execute(statement(commit)).await
}

/// Marks the charges that nodes with no lease left unanswered. Returns how many they are.
pub async fn mark_orphans(connection: &mut Connection) -> Result<u64, StoreError> {
    let orphans = format!("FROM last_commits WHERE {}", nodes::is_gone(connection, "node"));
    if !connection.has_rows(Sql::new(format!("SELECT node {orphans}"))).await? {
        return Ok(0);
    }
    // A list that a late commit changes during this statement is left for the next one, which can see its rows.
    let text = format!(
        "WITH gone AS (DELETE {orphans} AND (node, number) IN (SELECT node, number FROM last_commits) RETURNING node, calls),
             listed AS (SELECT node, unnest(calls) AS call FROM gone)
         UPDATE usage SET reason = $1
         WHERE seq = ANY(ARRAY(SELECT call FROM listed)) AND ({}, seq) IN (SELECT node, call FROM listed)
             AND charged > 0 AND refunded_at IS NULL",
        nodes::of_tail()
    );
    connection.execute_and_count(sql!(text, UsageRow::UNCONFIRMED)).await
}
