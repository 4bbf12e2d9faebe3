//! The usage log's filters and export, as operators and customers both use them.

use std::collections::BTreeMap;

use axum::extract::FromRequestParts;
use axum::response::Response;
use http::request::Parts;
use paystile_engine::{Engine, LabelName, Problem, UsageFilter};
use paystile_ledger::{Calendar, Day, Moment, Outcome, status_range};
use serde::Deserialize;
use utoipa::IntoParams;

use super::extract::{PageQuery, is_paging, parameters, parse_query, parsed};
use super::{ApiError, csv};

const COLUMNS: &[&str] = &[
    "id",
    "time",
    "customer_id",
    "key_id",
    "plan",
    "route",
    "method",
    "path",
    "query",
    "client_ip",
    "idempotency_key",
    "status",
    "outcome",
    "reason",
    "units",
    "price",
    "charged",
    "forgiven",
    "refunded_at",
    "duration_ms",
    "attempts",
    "labels",
    "refunded",
    "trace_id",
];

#[derive(Clone, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct UsageQuery {
    /// A customer's id.
    pub customer: Option<String>,
    /// A key's id.
    pub key: Option<String>,
    /// A route's name.
    pub route: Option<String>,
    pub method: Option<String>,
    /// Such as `404` or `5xx`.
    #[param(pattern = "^[1-5]([0-9]{2}|[xX]{2})$")]
    pub status: Option<String>,
    #[param(value_type = Option<Outcome>, inline)]
    pub outcome: Option<String>,
    pub idempotency_key: Option<String>,
    /// Calls at or after this RFC 3339 time, or from the start of this date.
    pub from: Option<String>,
    /// Calls before this RFC 3339 time, or to the end of this date.
    pub to: Option<String>,
    // A `u64` would be described as signed.
    #[param(value_type = Option<usize>, maximum = 18_446_744_073_709_551_615_u64)]
    pub min_duration_ms: Option<u64>,
    /// Such as `insufficient_credits`.
    pub reason: Option<String>,
    #[serde(skip)]
    pub labels: BTreeMap<LabelName, String>,
}

impl<S: Sync> FromRequestParts<S> for UsageQuery {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        let query = parse_query(parts, |name| !is_paging(name) && !name.starts_with(LabelName::PREFIX))?;
        Ok(Self { labels: label_filters(parameters(parts))?, ..query })
    }
}

/// Picks out the parameters `label.NAME`.
pub fn label_filters(
    parameters: impl Iterator<Item = (impl AsRef<str>, impl Into<String>)>,
) -> Result<BTreeMap<LabelName, String>, Problem> {
    let mut labels = BTreeMap::new();
    for (field, value) in parameters {
        let field = field.as_ref();
        if let Some(name) = parsed(field, field.strip_prefix(LabelName::PREFIX))?
            && labels.insert(name, value.into()).is_some()
        {
            return Err(Problem::invalid(field, "is given twice"));
        }
    }
    Ok(labels)
}

impl UsageQuery {
    pub fn filter(self, calendar: &Calendar) -> Result<UsageFilter, Problem> {
        let status = |text: &str| {
            status_range(text)
                .ok_or_else(|| Problem::invalid("status", "must be a status or a class, such as 404 or 5xx"))
        };
        let (from, to) = period(self.from.as_deref(), self.to.as_deref(), calendar)?;
        Ok(UsageFilter {
            status: self.status.as_deref().map(status).transpose()?,
            outcome: parsed("outcome", self.outcome.as_deref())?,
            customer: self.customer,
            key: self.key,
            route: self.route,
            method: self.method,
            idempotency_key: self.idempotency_key,
            from,
            to,
            min_duration_ms: self.min_duration_ms,
            reason: self.reason,
            labels: self.labels,
        })
    }
}

/// The start and the exclusive end of a period given in times or dates.
pub fn period(
    from: Option<&str>,
    to: Option<&str>,
    calendar: &Calendar,
) -> Result<(Option<Moment>, Option<Moment>), Problem> {
    let bound = |field, text: &str, of_day: fn(Day) -> Day| {
        // An unescaped `+09:00` arrives as ` 09:00`.
        let time = || text.parse().or_else(|_| text.replace(' ', "+").parse());
        let why = "must be a date or an RFC 3339 time, such as 2030-01-31 or 2030-01-31T09:00:00Z";
        text.parse()
            .map(|day| calendar.start(of_day(day)))
            .or_else(|_| time())
            .map_err(|_| Problem::invalid(field, why))
    };
    let from = from.map(|text| bound("from", text, |day| day)).transpose()?;
    Ok((from, to.map(|text| bound("to", text, Day::next)).transpose()?))
}

/// The first and last days that a period touches.
pub fn days(
    from: Option<&str>,
    to: Option<&str>,
    calendar: &Calendar,
) -> Result<(Option<Day>, Option<Day>), Problem> {
    let (from, to) = period(from, to, calendar)?;
    Ok((from.map(|start| calendar.day(start)), to.map(|end| calendar.day(Moment(end.0 - 1)))))
}

pub async fn export(engine: Engine, filter: UsageFilter, page: PageQuery) -> Result<Response, Problem> {
    let read = move |paging| {
        let (engine, filter) = (engine.clone(), filter.clone());
        async move { engine.usage().search(filter, paging).await }
    };
    csv::export("usage", COLUMNS, page, read).await
}
