//! Sums over the daily totals.

use paystile_ledger::Day;

use super::sql::Sql;
use super::value::{FromValue, Row, Value};
use super::{Connection, StoreError};
use crate::model::{CustomerId, SummaryFilter, Totals};

/// A column that totals can be grouped by.
pub trait Group: FromValue + Into<Value<'static>> + ToString {
    const COLUMN: &str;
    const NEWEST_FIRST: bool;
}

impl Group for Day {
    const COLUMN: &str = "day";
    const NEWEST_FIRST: bool = true;
}

impl Group for CustomerId {
    const COLUMN: &str = "customer_id";
    const NEWEST_FIRST: bool = true;
}

impl Group for String {
    const COLUMN: &str = "route";
    const NEWEST_FIRST: bool = false;
}

pub async fn summary<G: Group>(
    connection: &mut Connection,
    filter: &SummaryFilter,
    customer: Option<CustomerId>,
    after: Option<G>,
    by_credits: bool,
    limit: usize,
) -> Result<Vec<Totals>, StoreError> {
    let column = G::COLUMN;
    let (beyond, order) = if G::NEWEST_FIRST { ('<', "DESC") } else { ('>', "ASC") };
    let mut query = Sql::new(format!(
        "SELECT {column}, CAST(sum(calls) AS BIGINT), CAST(sum(errors) AS BIGINT), CAST(sum(charged) AS BIGINT),
         CAST(sum(duration_ms) AS BIGINT), CAST(sum(refunded) AS BIGINT), CAST(sum(forgiven) AS BIGINT),
         CAST(sum(cost) AS BIGINT), CAST(sum(earned) AS BIGINT) FROM usage_daily WHERE TRUE"
    ));
    query.and("customer_id = ?", customer).and("route = ?", filter.route.as_deref());
    query.and("day >= ?", filter.from).and("day <= ?", filter.to);
    query.and(&format!("{column} {beyond} ?"), after.map(Into::<Value<'static>>::into));
    let rank = if by_credits { "sum(charged) DESC, sum(calls) DESC," } else { "" };
    query.bind(&format!(" GROUP BY {column} ORDER BY {rank} {column} {order} LIMIT ?"), limit);
    connection.all(query, |row| read(row.take::<G>()?.to_string(), row)).await
}

/// Reads the sums that follow the group's own column.
pub(super) fn read(group: String, row: &mut Row) -> Result<Totals, StoreError> {
    Ok(Totals {
        group,
        calls: row.take()?,
        errors: row.take()?,
        credits: row.take()?,
        duration_ms: row.take()?,
        refunded: row.take()?,
        forgiven: row.take()?,
        cost: row.take()?,
        earned: row.take()?,
    })
}
