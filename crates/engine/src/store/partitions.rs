//! On PostgreSQL the usage table is partitioned by time, so that retention can drop many rows at once.
//!
//! A partition is named `usage_until_` and the `seq` that it ends before. `usage_other` takes the rows that fit none.

use std::time::Duration;

use paystile_ledger::Moment;

use super::sql::{Sql, sql};
use super::usage::IS_OPEN;
use super::value::{Row, Value};
use super::{Connection, StoreError};
use crate::model::UsageId;

/// A query locks each partition and each of its indexes, so their number must not grow with the retention.
const PARTITIONS: u32 = 30;
const SHORTEST: Duration = Duration::from_hours(1);

/// A call's row comes when the call ends, so a partition may still get rows for a while after its own end.
const SETTLED_AFTER: Duration = Duration::from_hours(24);

/// "ps-usage" in ASCII.
const ADVISORY_LOCK: i64 = 0x7073_2d75_7361_6765;

/// Calls queue behind a wait for the whole table, so it is short. The next round tries again.
const LOCK_TABLE: &str = "SET LOCAL lock_timeout = '100ms'; LOCK TABLE usage IN ACCESS EXCLUSIVE MODE";

/// How long past the retention a row may wait for its partition to be dropped.
pub(super) fn grace(retention: Duration) -> Duration {
    retention / PARTITIONS
}

/// Whether this transaction is the only one that deletes rows. With two, both could note a row's charge.
pub(super) async fn take_turn(connection: &mut Connection) -> Result<bool, StoreError> {
    Ok(connection.value(sql!("SELECT pg_try_advisory_xact_lock($1)", ADVISORY_LOCK)).await? == Some(true))
}

/// Adds a partition once the newest is half used. Says whether it did.
pub(super) async fn add_next(
    connection: &mut Connection,
    now: Moment,
    retention: Duration,
) -> Result<bool, StoreError> {
    let length = grace(retention).max(SHORTEST);
    let covered = ends(connection).await?.pop().unwrap_or(0);
    if covered > UsageId::first_seq(now.plus(length / 2)) || !lock_table(connection).await? {
        return Ok(false);
    }
    // After a long stop, `usage_other` has the newest rows, and no partition may cover those.
    let newest: Option<i64> = connection.value(Sql::new("SELECT max(seq) FROM usage_other")).await?;
    let first = covered.max(newest.map_or(0, |seq| seq + 1));
    let end = UsageId::first_seq(UsageId { seq: first, tail: 0 }.time().max(now).plus(length));
    let create =
        format!("CREATE TABLE usage_until_{end} PARTITION OF usage FOR VALUES FROM ({first}) TO ({end})");
    connection.for_long_work().script(&create).await?;
    Ok(true)
}

/// Drops the oldest partition if all of its rows are past the retention, and notes what they charged. Open rows
/// move to `usage_other`. Says whether it did.
pub(super) async fn drop_oldest(
    connection: &mut Connection,
    now: Moment,
    retention: Duration,
) -> Result<bool, StoreError> {
    let cutoff = UsageId::first_seq(now.minus(retention.max(SETTLED_AFTER)));
    let Some(end) = ends(connection).await?.into_iter().next().filter(|&end| end <= cutoff) else {
        return Ok(false);
    };
    // The slow part comes before the lock. A finished row's charge cannot change meanwhile, and an open row is kept
    // even if it finishes.
    connection.allow_any_time().script("SAVEPOINT before_noting").await?;
    let note = format!(
        "WITH noted AS (
             INSERT INTO usage_deleted (customer_id, charged)
             SELECT customer_id, sum(charged) FROM usage_until_{end} WHERE NOT ({IS_OPEN}) GROUP BY customer_id
             ON CONFLICT (customer_id) DO UPDATE SET charged = usage_deleted.charged + excluded.charged
         ) SELECT seq, tail FROM usage_until_{end} WHERE {IS_OPEN}"
    );
    let open =
        connection.all(once(note, Vec::new()), |row| Ok((row.take::<i64>()?, row.take::<i64>()?))).await?;
    if !lock_table(connection).await? {
        connection.script("ROLLBACK TO before_noting").await?;
        return Ok(false);
    }
    connection.script(&format!("ALTER TABLE usage DETACH PARTITION usage_until_{end}")).await?;
    let keep = format!(
        "INSERT INTO usage SELECT * FROM usage_until_{end}
         WHERE (seq, tail) IN (SELECT * FROM unnest($1::bigint[], $2::bigint[]))"
    );
    let ids = vec![Value::list(open.iter().map(|id| id.0)), Value::list(open.iter().map(|id| id.1))];
    connection.execute(once(keep, ids)).await?;
    // Someone's view may depend on it. Its rows are then deleted a few at a time.
    if let Err(error) = connection.script(&format!("DROP TABLE usage_until_{end}")).await {
        connection.script("ROLLBACK TO before_noting").await?;
        tracing::error!(%error, "the partition usage_until_{end} could not be dropped");
        return Ok(false);
    }
    Ok(true)
}

/// Keeps partitions from being dropped, which even an earlier snapshot would see. It must come before the
/// transaction's first query.
pub async fn keep_all(connection: &mut Connection) -> Result<(), StoreError> {
    if connection.is_sqlite() {
        return Ok(());
    }
    connection.script("LOCK TABLE usage IN ACCESS SHARE MODE").await
}

/// A statement that names one partition, and so is not worth keeping prepared.
fn once(text: String, values: Vec<Value<'static>>) -> Sql<'static> {
    Sql { ad_hoc: true, ..Sql::with(text, values) }
}

/// False if the table is in use. The transaction then goes on.
async fn lock_table(connection: &mut Connection) -> Result<bool, StoreError> {
    match connection.script(&format!("SAVEPOINT before_lock; {LOCK_TABLE}")).await {
        Err(StoreError::Locked) => connection.script("ROLLBACK TO before_lock").await.map(|()| false),
        locked => locked.map(|()| true),
    }
}

/// In rising order.
async fn ends(connection: &mut Connection) -> Result<Vec<i64>, StoreError> {
    let query = "SELECT substring(relname::text FROM '^usage_until_([0-9]+)$')::bigint
        FROM pg_inherits JOIN pg_class ON pg_class.oid = inhrelid
        WHERE inhparent = 'usage'::regclass AND relname ~ '^usage_until_[0-9]+$' ORDER BY 1";
    connection.all(Sql::new(query), Row::take).await
}
