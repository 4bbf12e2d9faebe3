//! Sums over usage rows, for the groups that the daily totals do not keep.

use super::sql::Sql;
use super::usage_search::{Index, LABEL, Search, Span};
use super::value::Row;
use super::{Connection, StoreError, totals};
use crate::model::{KeyId, LabelName, Totals};

/// Each with the group that the page before ended on.
pub enum Grouping {
    Key(Option<KeyId>),
    Label(LabelName, Option<String>),
}

/// Sums a search by customer, route and time. `None` if that would read more than `most_rows`.
pub async fn summary(
    connection: &mut Connection,
    search: Search<'_>,
    by: &Grouping,
    most_rows: usize,
) -> Result<Option<Vec<Totals>>, StoreError> {
    let Some(span) = search.span(connection).await? else { return Ok(Some(Vec::new())) };
    let mut probe = Sql::new("SELECT seq");
    add_source(&mut probe, connection, &search, by, span);
    probe.bind(" LIMIT 1 OFFSET ?", most_rows);
    if connection.has_rows(probe).await? {
        return Ok(None);
    }

    let mut query = Sql::new(
        "SELECT name, count(*),
             count(CASE WHEN status >= 500 OR outcome IN ('upstream_error', 'timeout') THEN 1 END),
             CAST(sum(charged) AS BIGINT), CAST(sum(duration_ms) AS BIGINT),
             CAST(sum(CASE WHEN refunded_at IS NULL THEN 0 ELSE coalesce(refunded, charged) END) AS BIGINT),
             CAST(sum(forgiven) AS BIGINT),
             CAST(sum(CASE WHEN outcome = 'served' THEN coalesce(cost, 0) ELSE 0 END) AS BIGINT), CAST(NULL AS BIGINT)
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
    add_source(&mut query, connection, &search, by, span);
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
            Grouping::Key(_) => row.take::<KeyId>()?.to_string(),
            Grouping::Label(..) => row.take()?,
        };
        totals::read(group, row)
    };
    connection.all(query, read).await.map(Some)
}

/// Adds the rows that have to be read: those of one index, so that counting them bounds the work.
fn add_source<'a>(
    query: &mut Sql<'a>,
    connection: &Connection,
    search: &Search<'a>,
    by: &Grouping,
    span: Span,
) {
    let index = match by {
        _ if search.customer.is_some() => Some(Index::Customer),
        _ if search.filter.route.is_some() => Some(Index::Route),
        Grouping::Label(..) => Some(Index::Labelled),
        Grouping::Key(_) => None,
    };
    if connection.is_sqlite() {
        search.add_walk(query, index, index.as_slice(), span);
    } else {
        search.add_conditions(query.push(" FROM usage WHERE TRUE"), index.as_slice(), span);
    }
    if index == Some(Index::Labelled) {
        query.push(" AND labels IS NOT NULL");
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Entry, RowWrite, UsageFilter, UsageId, UsageRow};
    use crate::store::{Batch, Sqlite};

    #[tokio::test]
    async fn too_many_rows_are_refused_and_not_summed_in_part() {
        let directory = tempfile::tempdir().unwrap();
        let sqlite = Sqlite::open(&directory.path().join("db")).await.unwrap();
        let (connection, mut batch) = (&mut sqlite.writer(None).await, Batch::default());
        for seq in 1..=3 {
            let row = UsageRow { id: UsageId { seq, tail: 0 }, ..UsageRow::sample() };
            let (movements, events) = Default::default();
            batch.add_entry(Entry { at: row.time, row, write: RowWrite::Insert, movements, events });
        }
        batch.save(connection).await.unwrap();
        let search =
            Search { filter: &UsageFilter::default(), customer: None, key: None, before: None, limit: 9 };
        assert_eq!(summary(connection, search, &Grouping::Key(None), 3).await.unwrap().unwrap()[0].calls, 3);
        assert!(summary(connection, search, &Grouping::Key(None), 2).await.unwrap().is_none());
    }
}
