//! Deletes old usage rows. The daily totals stay, and what the rows charged is noted for `verify`.

use std::collections::BTreeMap;
use std::time::Duration;

use paystile_ledger::Moment;

use super::sql::{Bulk, INT, Sql, sql, values};
use super::usage::{self, IS_OPEN};
use super::{Connection, StoreError, blocks, partitions};
use crate::model::{CustomerId, UsageId};

static NOTE_DELETED: Bulk = Bulk {
    text: "INSERT INTO usage_deleted {rows}
           ON CONFLICT (customer_id) DO UPDATE SET charged = usage_deleted.charged + excluded.charged",
    columns: &[("customer_id", INT), ("charged", INT)],
};

const BLOCKS_A_STEP: usize = 8;

/// Deletes some rows that are older than `retention`, and returns how many. Open ones stay. On PostgreSQL a step may
/// add or drop a partition instead, which counts as one.
pub async fn delete_some(
    connection: &mut Connection,
    now: Moment,
    retention: Duration,
) -> Result<u64, StoreError> {
    let mut cutoff = now.minus(retention);
    if !connection.is_sqlite() {
        if !partitions::take_turn(connection).await? {
            return Ok(0);
        }
        if partitions::add_next(connection, now, retention).await?
            || partitions::drop_oldest(connection, now, retention).await?
        {
            return Ok(1);
        }
        cutoff = cutoff.minus(partitions::grace(retention));
    }
    let mut charges =
        connection.all(delete(connection, cutoff), |row| Ok((row.take()?, row.take()?))).await?;
    let end = UsageId::first_seq(cutoff);
    for block in blocks::oldest(connection, (i64::MIN, end), BLOCKS_A_STEP).await? {
        let rows = blocks::load(connection, block).await?.all_rows()?;
        let (old, kept) = rows.split_at(rows.partition_point(|row| row.id.seq < end));
        charges.extend(old.iter().map(|row| (row.customer_id, row.charged.signed())));
        blocks::replace(connection, block, kept).await?;
    }
    note_missing_rows(connection, &charges).await?;
    Ok(charges.len() as u64)
}

/// Keeps what rows charged that are not in the table, so that `verify` can still add the books up.
pub async fn note_missing_rows(
    connection: &mut Connection,
    charges: &[(CustomerId, i64)],
) -> Result<(), StoreError> {
    let mut sums: BTreeMap<CustomerId, i64> = BTreeMap::new();
    for &(customer, charged) in charges {
        let sum = sums.entry(customer).or_default();
        *sum = sum.saturating_add(charged);
    }
    if !sums.is_empty() {
        connection
            .execute(NOTE_DELETED.of(sums.into_iter().map(|(id, charged)| values![id, charged])))
            .await?;
    }
    Ok(())
}

fn delete(connection: &Connection, cutoff: Moment) -> Sql<'static> {
    let old = format!("seq < $1 AND NOT ({IS_OPEN}) ORDER BY seq LIMIT 5000");
    let text =
        format!("DELETE FROM usage WHERE {} RETURNING customer_id, charged", usage::among(connection, &old));
    sql!(text, UsageId::first_seq(cutoff))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::Sqlite;

    #[tokio::test]
    async fn upkeep_never_holds_the_writer_for_a_scan_of_the_log() {
        let directory = tempfile::tempdir().unwrap();
        let sqlite = Sqlite::open(&directory.path().join("db")).await.unwrap();
        let connection = &mut sqlite.writer(None).await;
        for mut upkeep in [delete(connection, Moment(0)), usage::interrupt(connection)] {
            upkeep.text = format!("EXPLAIN QUERY PLAN {}", upkeep.text).into();
            let steps = connection.all(upkeep, |row| {
                let _numbers: [i64; 3] = [row.take()?, row.take()?, row.take()?];
                row.take::<String>()
            });
            let mut reads = steps.await.unwrap();
            reads.retain(|step| step.contains("usage"));
            assert!(!reads.is_empty() && reads.iter().all(|step| step.starts_with("SEARCH")), "{reads:?}");
        }
    }
}
