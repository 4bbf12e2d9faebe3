//! Deletes old usage rows. The daily totals stay, and what the rows charged is noted for `verify`.

use std::collections::BTreeMap;

use paystile_ledger::Moment;

use super::sql::{Bulk, INT, Sql, sql, values};
use super::{Connection, StoreError, usage};
use crate::{CustomerId, UsageId};

pub(super) static NOTE_DELETED: Bulk = Bulk {
    text: "INSERT INTO usage_deleted {rows}
           ON CONFLICT (customer_id) DO UPDATE SET charged = usage_deleted.charged + excluded.charged",
    columns: &[("customer_id", INT), ("charged", INT)],
};

/// Deletes some rows from before `cutoff`, and returns how many. Unresolved ones stay.
pub async fn delete_some(connection: &mut Connection, cutoff: Moment) -> Result<u64, StoreError> {
    let delete = delete(connection, cutoff);
    let rows =
        connection.pipeline(vec![connection.begin_writing(), delete]).await?.pop().unwrap_or_default().rows;
    let count = rows.len() as u64;
    let mut charged: BTreeMap<CustomerId, i64> = BTreeMap::new();
    for mut row in rows {
        let sum = charged.entry(row.take()?).or_default();
        *sum = sum.saturating_add(row.take()?);
    }
    let note = NOTE_DELETED.of(charged.into_iter().map(|(customer, charged)| values![customer, charged]));
    connection.pipeline(vec![note, Sql::new("COMMIT")]).await?;
    Ok(count)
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
    use crate::store::Store;
    use crate::{Database, Durability};

    #[tokio::test]
    async fn upkeep_never_holds_the_writer_for_a_scan_of_the_log() {
        let directory = tempfile::tempdir().unwrap();
        let database = Database::Sqlite(directory.path().join("db"));
        let store = Store::open(&database, 1, Durability::Process).await.unwrap();
        let connection = &mut store.write(|| ()).await.unwrap();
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
