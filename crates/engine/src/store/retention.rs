//! Deletes old usage rows. The daily totals stay, and what the rows charged is noted for `verify`.

use std::collections::BTreeMap;

use paystile_ledger::Moment;

use super::sql::{Bulk, INT, Sql, sql, values};
use super::{Connection, StoreError, usage};
use crate::model::{CustomerId, UsageId};

static NOTE_DELETED: Bulk = Bulk {
    text: "INSERT INTO usage_deleted {rows}
           ON CONFLICT (customer_id) DO UPDATE SET charged = usage_deleted.charged + excluded.charged",
    columns: &[("customer_id", INT), ("charged", INT)],
};

/// Deletes some rows from before `cutoff`, and returns how many. Unresolved ones stay.
pub async fn delete_some(connection: &mut Connection, cutoff: Moment) -> Result<u64, StoreError> {
    let charges = connection.all(delete(connection, cutoff), |row| Ok((row.take()?, row.take()?))).await?;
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
    let old = "seq < $1 AND outcome NOT IN ('unknown', 'streaming') ORDER BY seq LIMIT 5000";
    let text =
        format!("DELETE FROM usage WHERE {} RETURNING customer_id, charged", usage::among(connection, old));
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
