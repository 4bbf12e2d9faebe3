use foldhash::HashMap;
use paystile_ledger::{Day, GrantKind};

use super::sql::sql;
use super::value::Value;
use super::{Connection, StoreError};
use crate::model::CustomerId;

#[derive(Clone, Copy)]
pub enum Line {
    Granted(GrantKind),
    Charged,
    Expired,
    Forgiven,
}

/// Each customer's lines, with their sums before the period and during it. One statement, so one moment.
pub async fn lines(
    connection: &mut Connection,
    customers: &[CustomerId],
    from: Day,
    to: Day,
) -> Result<HashMap<CustomerId, Vec<(Line, i64, i64)>>, StoreError> {
    let query = sql!(
        "SELECT customer_id, line, CAST(sum(CASE WHEN at < $2 THEN credits ELSE 0 END) AS BIGINT),
                CAST(sum(CASE WHEN at >= $2 THEN credits ELSE 0 END) AS BIGINT)
         FROM (
             SELECT customer_id, kind AS line, credits, created_at AS at FROM grants WHERE customer_id = ANY($1)
             UNION ALL SELECT customer_id, 'expired', expired, expired_at FROM grants WHERE customer_id = ANY($1)
             UNION ALL SELECT customer_id, 'charged', charged, day * 86400000 FROM usage_daily WHERE customer_id = ANY($1)
             UNION ALL SELECT customer_id, 'forgiven', forgiven, day * 86400000 FROM usage_daily
                 WHERE customer_id = ANY($1) AND forgiven > 0 AND day * 86400000 >= $2
         ) AS movements WHERE at < $3 GROUP BY customer_id, line",
        Value::list(customers.iter().copied()),
        from.start(),
        to.next().start(),
    );
    let mut lines: HashMap<CustomerId, Vec<_>> = HashMap::default();
    let read =
        |row: &mut super::value::Row| Ok((row.take()?, row.take::<String>()?, row.take()?, row.take()?));
    for (customer, name, before, during) in connection.all(query, read).await? {
        let other = match name.as_str() {
            "charged" => Line::Charged,
            "forgiven" => Line::Forgiven,
            _ => Line::Expired,
        };
        lines.entry(customer).or_default().push((name.parse().map_or(other, Line::Granted), before, during));
    }
    Ok(lines)
}
