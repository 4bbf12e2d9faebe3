//! Searching the log of calls.

use std::ops::RangeInclusive;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use paystile_engine::{self as engine, Paging, UsageFilter};
use paystile_ledger::Moment;

use crate::{Error, Meter};

/// A search for [`Meter::usage`]. Every filter that is set must match.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct UsageQuery {
    filter: UsageFilter,
    limit: Option<usize>,
    cursor: Option<String>,
}

impl UsageQuery {
    /// Matches every call.
    pub fn new() -> Self {
        Self::default()
    }

    /// Only this customer's calls.
    pub fn customer(mut self, id: &str) -> Self {
        self.filter.customer = Some(id.to_owned());
        self
    }

    /// Only calls to this [route](UsageRow::route).
    pub fn route(mut self, route: &str) -> Self {
        self.filter.route = Some(route.to_owned());
        self
    }

    /// Only calls that ended with one of these statuses.
    pub fn status(mut self, statuses: RangeInclusive<u16>) -> Self {
        self.filter.status = Some(statuses);
        self
    }

    /// Only calls that arrived at this time or later.
    pub fn since(mut self, time: SystemTime) -> Self {
        self.filter.from = Some(moment(time));
        self
    }

    /// Only calls that arrived before this time.
    pub fn before(mut self, time: SystemTime) -> Self {
        self.filter.to = Some(moment(time));
        self
    }

    /// The size of a page, from 1 to 1,000. The default is 50.
    pub fn limit(self, rows: usize) -> Self {
        Self { limit: Some(rows), ..self }
    }

    /// Goes on from an earlier page's [`next_cursor`](UsagePage::next_cursor).
    pub fn cursor(self, cursor: &str) -> Self {
        Self { cursor: Some(cursor.to_owned()), ..self }
    }
}

fn moment(time: SystemTime) -> Moment {
    Moment(0).plus(time.duration_since(UNIX_EPOCH).unwrap_or_default())
}

/// One page of calls.
#[derive(Clone, Debug)]
pub struct UsagePage {
    rows: Vec<UsageRow>,
    next_cursor: Option<String>,
}

impl UsagePage {
    /// The calls, newest first.
    pub fn rows(&self) -> &[UsageRow] {
        &self.rows
    }

    /// For [`UsageQuery::cursor`]. `None` on the last page.
    pub fn next_cursor(&self) -> Option<&str> {
        self.next_cursor.as_deref()
    }
}

/// The record of one call.
#[derive(Clone, Debug)]
pub struct UsageRow {
    id: String,
    customer_id: String,
    row: engine::UsageRow,
}

impl UsageRow {
    /// The receipt's `X-Transaction-Id`.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Who made the call.
    pub fn customer_id(&self) -> &str {
        &self.customer_id
    }

    /// When the call arrived.
    pub fn time(&self) -> SystemTime {
        UNIX_EPOCH + self.row.time.since(Moment(0))
    }

    /// From its arrival to the end of its response.
    pub fn duration(&self) -> Duration {
        Duration::from_millis(self.row.duration_ms)
    }

    /// The [name](crate::MeterLayer::named) of its route.
    pub fn route(&self) -> &str {
        &self.row.route
    }

    /// The request's method.
    pub fn method(&self) -> &str {
        &self.row.method
    }

    /// The request's path, without its query.
    pub fn path(&self) -> &str {
        &self.row.path
    }

    /// The response's status.
    pub fn status(&self) -> u16 {
        self.row.status
    }

    /// What became of it: `served`, `not_charged`, `refused`, `streaming`, `interrupted`, or `upstream_error` where
    /// the app failed. The gateway's rows have more, and others may be added.
    pub fn outcome(&self) -> &str {
        self.row.outcome.as_str()
    }

    /// Why it was not charged, such as `server_error` or `insufficient_credits`.
    pub fn reason(&self) -> Option<&str> {
        self.row.reason.as_deref()
    }

    /// Its price, whether or not it was charged.
    pub fn price(&self) -> u64 {
        self.row.price.get()
    }

    /// What was taken from the balance.
    pub fn charged(&self) -> u64 {
        self.row.charged.get()
    }

    /// The part of the price that the balance could not cover.
    pub fn forgiven(&self) -> u64 {
        self.row.forgiven.get()
    }
}

impl Meter {
    /// Searches the log. It has every call whose receipt has been sent.
    pub async fn usage(&self, query: UsageQuery) -> Result<UsagePage, Error> {
        self.run(|engine| async move {
            let page = engine.usage().search(query.filter, Paging::new(query.limit, query.cursor)?).await?;
            let rows = page.items.into_iter().map(|row| UsageRow {
                id: row.id.to_string(),
                customer_id: row.customer_id.to_string(),
                row,
            });
            Ok(UsagePage { rows: rows.collect(), next_cursor: page.next_cursor })
        })
        .await
    }
}
