//! Searching the usage log.
//!
//! PostgreSQL plans a search from its statistics. SQLite has none for values, so it is told: first scan the
//! newest rows, which answers for any common value, then follow the index of the rarest value asked for.

use paystile_ledger::{Day, Outcome};

use super::sql::{Sql, sql};
use super::usage::{SELECT, read};
use super::value::Value;
use super::{Connection, StoreError};
use crate::model::{CustomerId, KeyId, UsageFilter, UsageId, UsageRow};

const NEWEST_ROWS: usize = 5000;

/// The value of the label that `?` names.
pub(super) const LABEL: &str = "(labels::jsonb ->> CAST(? AS TEXT))";

/// An index is judged by how far back this many of its entries reach.
const PROBE_DEPTH: usize = 500;

/// The bound of the `usage_by_duration` index.
const SLOW_MS: u64 = 10;

/// A [`UsageFilter`] with its ids read. A `key` comes with its `customer`.
#[derive(Clone, Copy)]
pub struct Search<'a> {
    pub filter: &'a UsageFilter,
    pub customer: Option<CustomerId>,
    pub key: Option<KeyId>,
    pub before: Option<UsageId>,
    pub limit: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Index {
    IdempotencyKey,
    Customer,
    Route,
    Method,
    Status,
    Outcome,
    Duration,
    Reason,
    /// It has every row with labels, whatever their values.
    Labelled,
}

/// The `seq` that a search is confined to: from the first, and short of the second.
pub type Span = (i64, i64);

impl Index {
    pub(super) const ALL: [Self; 9] = [
        Self::IdempotencyKey,
        Self::Customer,
        Self::Route,
        Self::Method,
        Self::Status,
        Self::Outcome,
        Self::Duration,
        Self::Reason,
        Self::Labelled,
    ];

    /// Its name, and whether it leads with the chunk.
    fn shape(self) -> (&'static str, bool) {
        match self {
            Self::IdempotencyKey => ("usage_by_idempotency_key", false),
            Self::Customer => ("usage_by_customer", true),
            Self::Route => ("usage_by_route", true),
            Self::Method => ("usage_by_method", false),
            Self::Status => ("usage_by_status", false),
            Self::Outcome => ("usage_by_outcome", false),
            Self::Duration => ("usage_by_duration", true),
            Self::Reason => ("usage_by_reason", false),
            Self::Labelled => ("usage_labelled", false),
        }
    }
}

pub async fn search(connection: &mut Connection, search: Search<'_>) -> Result<Vec<UsageRow>, StoreError> {
    let Some(span) = search.span(connection).await? else { return Ok(Vec::new()) };
    if !connection.is_sqlite() {
        let mut query = Sql::new(format!("{SELECT} FROM usage WHERE TRUE"));
        search.add_conditions(&mut query, &Index::ALL, span);
        search.add_labels(&mut query);
        query.bind(" ORDER BY seq DESC, tail DESC LIMIT ?", search.limit);
        return connection.all(query, read).await;
    }
    let usable: Vec<Index> = Index::ALL.into_iter().filter(|&index| search.can_use(index)).collect();
    if usable.is_empty() {
        return connection.all(search.rows(None, span), read).await;
    }
    let newest_from = connection.value::<i64>(search.probe(None, span, NEWEST_ROWS)).await?.unwrap_or(span.0);
    let mut found = connection.all(search.rows(None, (newest_from, span.1)), read).await?;
    if found.len() < search.limit && newest_from > span.0 {
        let (rest, span) = (Search { limit: search.limit - found.len(), ..search }, (span.0, newest_from));
        let mut rarest = (Some(i64::MAX), usable[0]);
        for &index in usable.iter().filter(|_| usable.len() > 1) {
            let reach = connection.value::<i64>(rest.probe(Some(index), span, PROBE_DEPTH)).await?;
            rarest = if reach < rarest.0 { (reach, index) } else { rarest };
        }
        found.extend(connection.all(rest.rows(Some(rarest.1), span), read).await?);
    }
    Ok(found)
}

impl<'a> Search<'a> {
    /// `None` if nothing can match.
    pub(super) async fn span(&self, connection: &mut Connection) -> Result<Option<Span>, StoreError> {
        let mut first = self.filter.from.map_or(i64::MIN, UsageId::first_seq);
        let mut end = self.filter.to.map_or(i64::MAX, UsageId::first_seq);
        end = end.min(self.before.map_or(i64::MAX, |before| before.seq.saturating_add(1)));
        // A busy customer may never call a busy route, which neither index can tell.
        if let (Some(customer), Some(route)) = (self.customer, self.filter.route.as_deref()) {
            let days = sql!(
                "SELECT min(day), max(day) FROM usage_daily WHERE customer_id = $1 AND route = $2",
                customer,
                route
            );
            let days =
                connection.first(days, |row| Ok(row.take::<Option<Day>>()?.zip(row.take::<Option<Day>>()?)));
            let Some((first_day, last_day)) = days.await?.flatten() else { return Ok(None) };
            // In any time zone, a day lies within the UTC days on either side of it.
            first = first.max(UsageId::first_seq(first_day.previous().utc_start()));
            end = end.min(UsageId::first_seq(last_day.next().next().utc_start()));
        }
        Ok((first < end).then_some((first, end)))
    }

    /// The partial indexes leave out what an ordinary call has, so that it does not pay for them.
    fn can_use(&self, index: Index) -> bool {
        let filter = self.filter;
        match index {
            Index::IdempotencyKey => filter.idempotency_key.is_some(),
            Index::Customer => self.customer.is_some(),
            Index::Route => filter.route.is_some(),
            Index::Method => filter.method.as_ref().is_some_and(|method| !method.eq_ignore_ascii_case("GET")),
            Index::Status => filter.status.as_ref().is_some_and(|statuses| !statuses.contains(&200)),
            Index::Outcome => filter.outcome.is_some_and(|outcome| outcome != Outcome::Served),
            Index::Duration => filter.min_duration_ms >= Some(SLOW_MS),
            Index::Reason => filter.reason.is_some(),
            Index::Labelled => !filter.labels.is_empty(),
        }
    }

    pub(super) fn add_conditions(&self, query: &mut Sql<'a>, on: &[Index], (first, end): Span) {
        let filter = self.filter;
        query.bind(" AND seq >= ?", first).bind(" AND seq < ?", end);
        if let Some(before) = self.before {
            query.bind(" AND (seq <> ?", before.seq).bind(" OR tail < ?)", before.tail);
        }
        for &index in on {
            match index {
                Index::IdempotencyKey => query.and("idempotency_key = ?", filter.idempotency_key.as_deref()),
                Index::Customer => query.and("customer_id = ?", self.customer).and("key_id = ?", self.key),
                Index::Route => query.and("route = ?", filter.route.as_deref()),
                Index::Method => {
                    query.and("method = ?", filter.method.as_deref().map(str::to_ascii_uppercase))
                }
                // As a list, each status is read newest first and only as far as the page needs.
                Index::Status => query.and("status = ANY(?)", filter.status.clone().map(Value::list)),
                Index::Outcome => query.and("outcome = ?", filter.outcome),
                Index::Duration => query.and("duration_ms >= ?", filter.min_duration_ms),
                Index::Reason => query.and("reason = ?", filter.reason.as_deref()),
                Index::Labelled => &mut *query,
            };
            // A partial index is used only by a query that repeats its condition to the letter.
            query.push(match index {
                _ if !self.can_use(index) => "",
                Index::Method => " AND method <> 'GET'",
                Index::Status => " AND status <> 200",
                Index::Outcome => " AND outcome <> 'served'",
                Index::Duration => " AND duration_ms >= 10",
                Index::Labelled => " AND labels IS NOT NULL",
                _ => "",
            });
        }
    }

    /// No index knows these values, so they are left out of a probe, which must stay short.
    pub(super) fn add_labels(&self, query: &mut Sql<'a>) {
        for (name, value) in &self.filter.labels {
            query.push(" AND ").bind(LABEL, name.as_str()).bind(" = ?", value.as_str());
        }
    }

    /// Adds the `FROM` and `WHERE` of the rows that meet the conditions `on`, by way of `index`. Returns the order
    /// that is newest first.
    pub(super) fn add_walk(
        &self,
        query: &mut Sql<'a>,
        index: Option<Index>,
        on: &[Index],
        span: Span,
    ) -> String {
        let (from, order) = match index.map(Index::shape) {
            None => ("usage NOT INDEXED".to_owned(), ""),
            Some((name, false)) => (format!("usage INDEXED BY {name}"), ""),
            Some((name, true)) => (
                format!("usage_chunks CROSS JOIN usage INDEXED BY {name} USING (chunk)"),
                "usage_chunks.chunk DESC, ",
            ),
        };
        query.push(&format!(" FROM {from} WHERE TRUE"));
        if !order.is_empty() {
            query.bind(" AND first_seq < ?", span.1);
            query.bind(" AND usage_chunks.chunk >= coalesce((SELECT max(chunk) FROM usage_chunks WHERE first_seq <= ?), 0)", span.0);
        }
        self.add_conditions(query, on, span);
        format!(" ORDER BY {order}seq DESC")
    }

    fn probe(&self, index: Option<Index>, span: Span, depth: usize) -> Sql<'a> {
        let mut query = Sql::new("SELECT seq");
        let order = Search { before: None, ..*self }.add_walk(&mut query, index, index.as_slice(), span);
        query.push(&order).bind(" LIMIT 1 OFFSET ?", depth);
        query
    }

    fn rows(&self, index: Option<Index>, span: Span) -> Sql<'a> {
        let mut query = Sql::new(format!("{SELECT} FROM usage WHERE seq IN (SELECT seq"));
        let order = self.add_walk(&mut query, index, &Index::ALL, span);
        self.add_labels(&mut query);
        query.push(&order).bind(" LIMIT ?) ORDER BY seq DESC", self.limit);
        query
    }
}

#[cfg(test)]
mod tests {
    use paystile_ledger::Moment;

    use super::*;
    use crate::model::{Entry, RowWrite};
    use crate::store::{Batch, Sqlite};

    /// Enough for a second chunk.
    const ROWS: i64 = 70_000;

    /// Each value is rare, and the rare ones overlap at every 1,001st row.
    fn row(number: i64) -> UsageRow {
        let id = UsageId { seq: UsageId::first_seq(Moment(number * 5000)), tail: number };
        let every = |step: i64| number % 1001 == 0 || number % step == 0;
        UsageRow {
            id,
            time: id.time(),
            customer_id: CustomerId(every(211).into()),
            key_id: every(422).then_some(KeyId(1)),
            reason: every(251).then(|| "estimated".into()),
            labels: every(257).then(|| [("user".to_owned(), (number % 2).to_string())].into()),
            route: if every(223) { "rare" } else { "usual" }.into(),
            method: if every(227) { "PUT" } else { "GET" }.into(),
            idempotency_key: every(229).then(|| "k".to_owned()),
            status: if every(233) { 500 + (number % 4) as u16 } else { 200 },
            outcome: if every(239) { Outcome::Timeout } else { Outcome::Served },
            duration_ms: if every(241) { 50 + number.cast_unsigned() % 5 } else { 1 },
            ..UsageRow::sample()
        }
    }

    #[tokio::test]
    async fn every_index_pages_through_just_what_a_scan_finds() {
        let directory = tempfile::tempdir().unwrap();
        let sqlite = Sqlite::open(&directory.path().join("db")).await.unwrap();
        let connection = &mut sqlite.writer(None).await;
        let all: Vec<UsageRow> = (1..=ROWS).map(row).collect();
        for rows in all.chunks(5000) {
            let mut batch = Batch::default();
            for row in rows.iter().cloned() {
                batch.add_entry(Entry {
                    at: row.time,
                    row,
                    write: RowWrite::Insert,
                    movements: Default::default(),
                    events: Vec::new(),
                });
            }
            connection.execute(connection.begin_writing()).await.unwrap();
            batch.save_and_commit(connection).await.unwrap();
        }

        let any = UsageFilter::default;
        type Matches = fn(&UsageRow) -> bool;
        let cases: [(UsageFilter, Matches); 9] = [
            (UsageFilter { reason: Some("estimated".into()), ..any() }, |row| row.reason.is_some()),
            (UsageFilter { labels: [("user".parse().unwrap(), "1".into())].into(), ..any() }, |row| {
                row.labels.is_some() && row.id.tail % 2 == 1
            }),
            (UsageFilter { route: Some("rare".into()), ..any() }, |row| row.route == "rare"),
            (UsageFilter { method: Some("put".into()), ..any() }, |row| row.method == "PUT"),
            (UsageFilter { idempotency_key: Some("k".into()), ..any() }, |row| row.idempotency_key.is_some()),
            (UsageFilter { status: Some(500..=599), ..any() }, |row| row.status >= 500),
            (UsageFilter { outcome: Some(Outcome::Timeout), ..any() }, |row| row.outcome == Outcome::Timeout),
            (UsageFilter { min_duration_ms: Some(52), ..any() }, |row| row.duration_ms >= 52),
            (UsageFilter { from: Some(Moment(5000 * 65_000)), ..any() }, |row| row.id.tail >= 65_000),
        ];
        for (filter, matches) in &cases {
            for (customer, key) in
                [(None, None), (Some(CustomerId(1)), None), (Some(CustomerId(1)), Some(KeyId(1)))]
            {
                let owned = |row: &UsageRow| {
                    customer.is_none_or(|id| id == row.customer_id)
                        && key.is_none_or(|id| Some(id) == row.key_id)
                };
                let expected: Vec<_> =
                    all.iter().rev().filter(|row| matches(row) && owned(row)).cloned().collect();
                let mut found: Vec<UsageRow> = Vec::new();
                while found.len() < expected.len() {
                    let before = found.last().map(|row| row.id);
                    let page = search(connection, Search { filter, customer, key, before, limit: 150 })
                        .await
                        .unwrap();
                    assert_eq!(
                        page.len(),
                        150.min(expected.len() - found.len()),
                        "{filter:?} {customer:?} {key:?}"
                    );
                    found.extend(page);
                }
                assert!(!found.is_empty() && found == expected, "{filter:?} {customer:?} {key:?}");
            }
        }
    }
}
