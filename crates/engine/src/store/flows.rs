//! Sums what went into and out of accounts, from every table that tells of it.

use foldhash::HashMap;
use paystile_ledger::{Calendar, Day, Moment};

use super::sql::{Sql, sql};
use super::value::{Row, Value};
use super::{Connection, StoreError};
use crate::model::{CustomerId, Flows, GrantedByKind};

/// In the order in which [`read`] takes them.
const FIGURES: [&str; 13] = [
    "manual",
    "allowance",
    "payment",
    "refund",
    "borrowed",
    "charged",
    "expired",
    "repaid",
    "forgiven",
    "sold",
    "earned",
    "expired_money",
    "returned",
];

/// A table, its column of time, and the figures that it has.
type Source = (&'static str, &'static str, &'static [(&'static str, &'static str)]);

const SOURCES: [Source; 5] = [
    (
        "grants",
        "created_at",
        &[
            ("manual", "CASE WHEN kind = 'manual' THEN credits ELSE 0 END"),
            ("allowance", "CASE WHEN kind = 'allowance' THEN credits ELSE 0 END"),
            ("payment", "CASE WHEN kind = 'payment' THEN credits ELSE 0 END"),
            ("refund", "CASE WHEN kind = 'refund' THEN credits ELSE 0 END"),
            ("sold", "coalesce(amount, 0)"),
        ],
    ),
    ("grants", "expired_at", &[("expired", "expired"), ("expired_money", "expired_amount")]),
    ("takebacks", "created_at", &[("expired", "credits"), ("returned", "returned")]),
    ("repayments", "created_at", &[("repaid", "credits"), ("sold", "coalesce(amount, 0)")]),
    (
        "usage_daily",
        "day",
        &[
            ("borrowed", "borrowed"),
            ("charged", "charged"),
            ("earned", "earned"),
            // It has no opening figure, and its sum over all time could overflow.
            ("forgiven", "CASE WHEN day >= $3 THEN forgiven ELSE 0 END"),
        ],
    ),
];

/// The flows before a period, and during it.
pub type BeforeAndDuring = [Flows; 2];

/// From the start of the first day to the end of the last.
#[derive(Clone, Copy)]
pub struct Period<'a>(pub &'a Calendar, pub Day, pub Day);

pub async fn of_customers(
    connection: &mut Connection,
    customers: &[CustomerId],
    period: Period<'_>,
) -> Result<HashMap<CustomerId, BeforeAndDuring>, StoreError> {
    let mut query = query("customer_id", " AND customer_id = ANY($5)", Some(period));
    query.values.push(Value::list(customers.iter().copied()));
    collect(connection, query).await
}

pub async fn of_all_together(
    connection: &mut Connection,
    period: Period<'_>,
) -> Result<BeforeAndDuring, StoreError> {
    Ok(collect(connection, query("CAST(0 AS BIGINT)", "", Some(period)))
        .await?
        .into_values()
        .next()
        .unwrap_or_default())
}

/// Every customer's flows since the start, as those before a period.
pub async fn of_all_time(
    connection: &mut Connection,
) -> Result<HashMap<CustomerId, BeforeAndDuring>, StoreError> {
    collect(connection, query("customer_id", "", None)).await
}

/// One statement, so that it sees one moment.
fn query(owner: &str, scope: &str, period: Option<Period<'_>>) -> Sql<'static> {
    let select = |(table, time, figures): Source| {
        let (start, end) = if time == "day" { ("$3", "$4") } else { ("$1", "$2") };
        let column = |name| {
            format!(", {} AS {name}", figures.iter().find(|own| own.0 == name).map_or("0", |own| own.1))
        };
        format!(
            "SELECT {owner} AS owner, CASE WHEN {time} >= {start} THEN 1 ELSE 0 END AS is_during{} FROM {table}
             WHERE {time} < {end}{scope}",
            FIGURES.map(column).concat()
        )
    };
    let text = format!(
        "SELECT owner, CAST(is_during AS BIGINT){} FROM ({}) AS flows GROUP BY owner, is_during",
        FIGURES.map(|name| format!(", CAST(sum({name}) AS BIGINT)")).concat(),
        SOURCES.map(select).join(" UNION ALL "),
    );
    match period {
        Some(Period(calendar, first, last)) => {
            sql!(text, calendar.start(first), calendar.start(last.next()), first, last.next())
        }
        None => sql!(text, Moment(i64::MAX), Moment(i64::MAX), Day(i64::MAX), Day(i64::MAX)),
    }
}

async fn collect(
    connection: &mut Connection,
    query: Sql<'_>,
) -> Result<HashMap<CustomerId, BeforeAndDuring>, StoreError> {
    let mut found: HashMap<CustomerId, BeforeAndDuring> = HashMap::default();
    for (owner, is_during, flows) in
        connection.all(query, |row| Ok((row.take()?, row.take::<bool>()?, read(row)?))).await?
    {
        found.entry(owner).or_default()[usize::from(is_during)] = flows;
    }
    Ok(found)
}

fn read(row: &mut Row) -> Result<Flows, StoreError> {
    Ok(Flows {
        granted: GrantedByKind {
            manual: row.take()?,
            allowance: row.take()?,
            payment: row.take()?,
            refund: row.take()?,
        },
        borrowed: row.take()?,
        charged: row.take()?,
        expired: row.take()?,
        repaid: row.take()?,
        forgiven: row.take()?,
        sold: row.take()?,
        earned: row.take()?,
        expired_money: row.take()?,
        returned: row.take()?,
    })
}
