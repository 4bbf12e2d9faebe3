//! What a search of the usage log asks for, and its conditions in SQL.

use paystile_ledger::{Day, Outcome};

use super::sql::Sql;
use super::value::Value;
use super::{Connection, StoreError};
use crate::model::{CustomerId, KeyId, UsageFilter, UsageId};

/// The value of the label that `?` names.
pub(super) const LABEL: &str = "(labels::jsonb ->> CAST(? AS TEXT))";

/// A [`UsageFilter`] with its ids read. A `key` comes with its `customer`.
#[derive(Clone, Copy)]
pub struct Search<'a> {
    pub filter: &'a UsageFilter,
    pub customer: Option<CustomerId>,
    pub key: Option<KeyId>,
    pub before: Option<UsageId>,
    pub limit: usize,
}

/// The `seq` that a search is confined to: from the first, and short of the second.
pub type Span = (i64, i64);

pub(super) const ALL_TIME: Span = (i64::MIN, i64::MAX);

impl<'a> Search<'a> {
    /// `None` if nothing can match.
    pub(super) async fn span(&self, connection: &mut Connection) -> Result<Option<Span>, StoreError> {
        let mut first = self.filter.from.map_or(i64::MIN, UsageId::first_seq);
        let mut end = self.filter.to.map_or(i64::MAX, UsageId::first_seq);
        end = end.min(self.before.map_or(i64::MAX, |before| before.seq.saturating_add(1)));
        // The daily totals know on which days a customer called, which spares a search the rest of the log.
        if let Some(customer) = self.customer {
            let mut days = Sql::new("SELECT min(day), max(day) FROM usage_daily");
            days.bind(" WHERE customer_id = ?", customer).and("route = ?", self.filter.route.as_deref());
            let days =
                connection.first(days, |row| Ok(row.take::<Option<Day>>()?.zip(row.take::<Option<Day>>()?)));
            let Some((first_day, last_day)) = days.await?.flatten() else { return Ok(None) };
            // In any time zone, a day lies within the UTC days on either side of it.
            first = first.max(UsageId::first_seq(first_day.previous().utc_start()));
            end = end.min(UsageId::first_seq(last_day.next().next().utc_start()));
        }
        Ok((first < end).then_some((first, end)))
    }

    /// As rows have it.
    pub(super) fn method(&self) -> Option<String> {
        self.filter.method.as_deref().map(str::to_ascii_uppercase)
    }

    /// `blocks::select` says the same of a block's rows.
    pub(super) fn add_conditions(&self, query: &mut Sql<'a>, (first, end): Span) {
        let filter = self.filter;
        query.bind(" AND seq >= ?", first).bind(" AND seq < ?", end);
        if let Some(before) = self.before {
            query.bind(" AND (seq <> ?", before.seq).bind(" OR tail < ?)", before.tail);
        }
        query.and("customer_id = ?", self.customer).and("key_id = ?", self.key);
        query.and("idempotency_key = ?", filter.idempotency_key.as_deref());
        query.and("route = ?", filter.route.as_deref()).and("method = ?", self.method());
        // As a list, each status is read newest first and only as far as the page needs.
        query.and("status = ANY(?)", filter.status.clone().map(Value::list));
        query.and("outcome = ?", filter.outcome).and("reason = ?", filter.reason.as_deref());
        query.and("duration_ms >= ?", filter.min_duration_ms);
        for (name, value) in &filter.labels {
            query.push(" AND ").bind(LABEL, name.as_str()).bind(" = ?", value.as_str());
        }
        // The partial indexes leave out ordinary calls, and serve only a query that does so too.
        let partial_indexes = [
            (self.method().is_some_and(|method| method != "GET"), " AND method <> 'GET'"),
            (filter.status.as_ref().is_some_and(|statuses| !statuses.contains(&200)), " AND status <> 200"),
            (filter.outcome.is_some_and(|outcome| outcome != Outcome::Served), " AND outcome <> 'served'"),
            (!filter.labels.is_empty(), " AND labels IS NOT NULL"),
        ];
        for (_, condition) in partial_indexes.into_iter().filter(|(applies, _)| *applies) {
            query.push(condition);
        }
    }
}
