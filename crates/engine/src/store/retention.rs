//! Deletes old usage rows. The daily totals stay, and what the rows charged is noted for `verify`.

use std::collections::BTreeMap;

use paystile_ledger::Moment;

use super::sql::{Bulk, INT, Sql, sql, values};
use super::{Connection, StoreError};
use crate::{CustomerId, UsageId};

static NOTE_DELETED: Bulk = Bulk {
    text: "INSERT INTO usage_deleted {rows}
           ON CONFLICT (customer_id) DO UPDATE SET charged = usage_deleted.charged + excluded.charged",
    columns: &[("customer_id", INT), ("charged", INT)],
};

/// Deletes some rows from before `cutoff`, and returns how many. Unresolved ones stay.
pub async fn delete_some(connection: &mut Connection, cutoff: Moment) -> Result<u64, StoreError> {
    let delete = sql!(
        format!(
            "DELETE FROM usage WHERE (seq, tail) IN (SELECT seq, tail FROM usage
                 WHERE seq < $1 AND outcome NOT IN ('unknown', 'streaming') ORDER BY seq LIMIT 5000 {})
             RETURNING customer_id, charged",
            connection.skip_locked()
        ),
        UsageId::first_seq(cutoff)
    );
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
