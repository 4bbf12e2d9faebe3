//! The holds of calls in flight on PostgreSQL.

use foldhash::HashMap;
use paystile_ledger::{Hold, Holds};

use super::sql::{Bulk, INT, Sql, sql, values};
use super::value::Value;
use super::{Connection, StoreError, nodes};
use crate::model::{CustomerId, UsageId};

static INSERT: Bulk = Bulk {
    text: "INSERT INTO holds {rows}",
    columns: &[
        ("seq", INT),
        ("tail", INT),
        ("customer_id", INT),
        ("cap_id", INT),
        ("credits", INT),
        ("on_cap", INT),
    ],
};

pub(super) fn insert(holds: &[(UsageId, CustomerId, Hold)]) -> Sql<'_> {
    INSERT.of(holds.iter().map(|(call, customer, hold)| {
        values![call.seq, call.tail, *customer, hold.cap, hold.on_balance, hold.on_cap]
    }))
}

/// Deletes the holds of `calls`, and returns what `customers` hold after that.
pub async fn release_and_sum(
    connection: &mut Connection,
    calls: &[UsageId],
    customers: &[CustomerId],
) -> Result<HashMap<CustomerId, Holds>, StoreError> {
    let mut sums: HashMap<CustomerId, Holds> = HashMap::default();
    if calls.is_empty() && customers.is_empty() {
        return Ok(sums);
    }
    let release = sql!(
        "DELETE FROM holds WHERE (seq, tail) IN (SELECT * FROM unnest($1::bigint[], $2::bigint[]))",
        Value::list(calls.iter().map(|call| call.seq)),
        Value::list(calls.iter().map(|call| call.tail)),
    );
    let sum = sql!(
        "SELECT customer_id, cap_id, CAST(sum(credits) AS BIGINT), CAST(sum(on_cap) AS BIGINT) FROM holds
         WHERE customer_id = ANY($1) GROUP BY customer_id, cap_id",
        Value::list(customers.iter().copied()),
    );
    for mut row in connection.pipeline(vec![release, sum]).await?.pop().unwrap_or_default().rows {
        sums.entry(row.take()?).or_default().add(Hold {
            cap: row.take()?,
            on_balance: row.take()?,
            on_cap: row.take()?,
        });
    }
    Ok(sums)
}

pub async fn release_orphans(connection: &mut Connection) -> Result<(), StoreError> {
    let orphans = format!(
        "SELECT seq, tail FROM holds WHERE {} FOR UPDATE SKIP LOCKED",
        nodes::is_gone(connection, &nodes::of_tail())
    );
    connection.execute(Sql::new(format!("DELETE FROM holds WHERE (seq, tail) IN ({orphans})"))).await
}
