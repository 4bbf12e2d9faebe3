//! Sums over usage rows, for the groups that the daily totals do not keep.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use paystile_ledger::Outcome;
use smallvec::SmallVec;

use super::blocks::{self, Bill, Block, Caller, Field, Kind, Walk};
use super::sql::Sql;
use super::usage_filter::{LABEL, Search, Span};
use super::value::Row;
use super::{Connection, StoreError, totals};
use crate::model::{KeyId, LabelName, Totals, UsageRow};

/// So many rows of a block take as long to sum as one row of the table.
const PACKED_ROWS_A_ROW: usize = 10;

/// Each with the group that the page before ended on.
pub enum Grouping {
    Key(Option<KeyId>),
    Label(LabelName, Option<String>),
}

/// Groups sort as a summary lists them.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Group {
    Key(Reverse<KeyId>),
    Label(SmallVec<[u8; 24]>),
}

/// Sums a search by customer, route and time. `None` if that would read more than `most_rows` of the table, or
/// their like in blocks.
pub async fn summary(
    connection: &mut Connection,
    search: Search<'_>,
    by: &Grouping,
    most_rows: usize,
) -> Result<Option<Vec<Totals>>, StoreError> {
    connection.keep_rows_in_place().await?;
    let Some(span) = search.span(connection).await? else { return Ok(Some(Vec::new())) };
    let mut probe = Sql::new("SELECT seq");
    add_source(&mut probe, &search, by, span);
    probe.bind(" LIMIT 1 OFFSET ?", most_rows);
    if connection.has_rows(probe).await? {
        return Ok(None);
    }
    let mut page = Page { groups: of_table(connection, search, by, span).await?, limit: search.limit };
    let (mut walk, mut packed_rows) = (Walk::of(&search, span), 0);
    while let Some(block) = walk.next(connection).await? {
        packed_rows += page.add(&block, &blocks::select(&block, &search, span)?, by)?;
        if packed_rows > most_rows * PACKED_ROWS_A_ROW {
            return Ok(None);
        }
    }
    let named = page.groups.into_iter().map(|(group, totals)| match group {
        Group::Key(Reverse(key)) => Totals { group: key.to_string(), ..totals },
        Group::Label(value) => Totals { group: String::from_utf8_lossy(&value).into_owned(), ..totals },
    });
    Ok(Some(named.collect()))
}

async fn of_table(
    connection: &mut Connection,
    search: Search<'_>,
    by: &Grouping,
    span: Span,
) -> Result<BTreeMap<Group, Totals>, StoreError> {
    let mut query = Sql::new(
        "SELECT name, count(*),
             count(CASE WHEN status >= 500 OR outcome IN ('upstream_error', 'timeout') THEN 1 END),
             CAST(sum(charged) AS BIGINT), CAST(sum(duration_ms) AS BIGINT),
             CAST(sum(CASE WHEN refunded_at IS NULL THEN 0 ELSE coalesce(refunded, charged) END) AS BIGINT),
             CAST(sum(forgiven) AS BIGINT),
             CAST(sum(CASE WHEN outcome = 'served' OR status = 101 THEN coalesce(cost, 0) ELSE 0 END) AS BIGINT), CAST(NULL AS BIGINT)
         FROM (SELECT status, outcome, charged, duration_ms, refunded_at, refunded, forgiven, cost, ",
    );
    match by {
        Grouping::Key(_) => query.bind("nullif(key_id, ?)", KeyId::NONE),
        // By bytes on both databases.
        Grouping::Label(name, _) => {
            query.bind(LABEL, name.as_str()).push(if connection.is_sqlite() { "" } else { r#" COLLATE "C""# })
        }
    };
    query.push(" AS name");
    add_source(&mut query, &search, by, span);
    query.and("route = ?", search.filter.route.as_deref()).push(") AS calls WHERE name IS NOT NULL");
    match by {
        Grouping::Key(after) => query.and("name < ?", *after).push(" GROUP BY name ORDER BY name DESC"),
        Grouping::Label(_, after) => {
            query.and("name > ?", after.as_deref()).push(" GROUP BY name ORDER BY name")
        }
    };
    query.bind(" LIMIT ?", search.limit);
    let read = |row: &mut Row| {
        let group = match by {
            Grouping::Key(_) => Group::Key(Reverse(row.take()?)),
            Grouping::Label(..) => Group::Label(row.take::<String>()?.into_bytes().into()),
        };
        Ok((group, totals::read(String::new(), row)?))
    };
    Ok(connection.all(query, read).await?.into_iter().collect())
}

/// Adds the rows that have to be read: those of one index, so that counting them bounds the work.
fn add_source<'a>(query: &mut Sql<'a>, search: &Search<'a>, by: &Grouping, (first, end): Span) {
    query.bind(" FROM usage WHERE seq >= ?", first).bind(" AND seq < ?", end);
    match (search.customer, search.filter.route.as_deref(), by) {
        (Some(customer), ..) => query.bind(" AND customer_id = ?", customer),
        (_, Some(route), _) => query.bind(" AND route = ?", route),
        (.., Grouping::Label(..)) => query.push(" AND labels IS NOT NULL"),
        (.., Grouping::Key(_)) => query,
    };
}

/// The first groups that have been seen so far. One that drops off cannot come back, so each has all of its rows.
struct Page {
    groups: BTreeMap<Group, Totals>,
    limit: usize,
}

impl Page {
    /// Returns how many of the rows are in a group, on this page or another.
    fn add(&mut self, block: &Block, rows: &[usize], by: &Grouping) -> Result<usize, StoreError> {
        if rows.is_empty() {
            return Ok(0);
        }
        let last =
            self.groups.last_key_value().filter(|_| self.groups.len() == self.limit).map(|last| last.0);
        let after = match by {
            Grouping::Key(after) => after.map(|key| Group::Key(Reverse(key))),
            Grouping::Label(_, after) => {
                after.as_ref().map(|value| Group::Label(SmallVec::from_slice(value.as_bytes())))
            }
        };
        let mut sums: Vec<(Group, Totals)> = Vec::new();
        let mut place_for = |group: Group| {
            let is_on_page = Some(&group) > after.as_ref() && last.is_none_or(|last| group <= *last);
            is_on_page.then(|| {
                sums.push((group, Totals::default()));
                sums.len() - 1
            })
        };
        let places = match by {
            Grouping::Key(_) => block.map(Field::Caller, |caller: Caller<'_>| {
                caller.key.map(|key| place_for(Group::Key(Reverse(key))))
            }),
            Grouping::Label(name, _) => block.map_label(name.as_str(), |value| {
                value.map(|value| match last {
                    // Most values are past the page, and need no group to be made.
                    Some(Group::Label(last)) if value > &last[..] => None,
                    _ => place_for(Group::Label(SmallVec::from_slice(value))),
                })
            }),
        }?;
        let in_a_group = rows.iter().filter(|&&row| places.of(row).is_some()).count();
        if sums.is_empty() {
            return Ok(in_a_group);
        }

        let kinds = block.map(Field::Kind, |kind: Kind<'_>| (kind.status, kind.outcome))?;
        let bills = block.map(Field::Bill, |bill: Bill| bill)?;
        let durations = block.map(Field::Duration, |ms: u64| ms)?;
        for (row, place) in rows.iter().filter_map(|&row| Some((row, (*places.of(row))??))) {
            let (&(status, outcome), bill) = (kinds.of(row), bills.of(row));
            sums[place].1.add(&Totals {
                calls: 1,
                errors: UsageRow::is_error_with(status, outcome).into(),
                credits: bill.charged.get(),
                duration_ms: *durations.of(row),
                refunded: bill.refunded.get(),
                forgiven: bill.forgiven.get(),
                cost: if outcome == Outcome::Served || status == UsageRow::SOCKET {
                    bill.own_cost.get()
                } else {
                    0
                },
                ..Totals::default()
            });
        }
        for (group, totals) in sums.into_iter().filter(|(_, totals)| totals.calls > 0) {
            self.groups.entry(group).or_default().add(&totals);
        }
        while self.groups.len() > self.limit {
            self.groups.pop_last();
        }
        Ok(in_a_group)
    }
}
