use paystile_ledger::Day;
use serde::Serialize;
use utoipa::ToSchema;

#[derive(Clone, Debug, Default)]
pub struct SummaryFilter {
    pub customer: Option<String>,
    pub route: Option<String>,
    pub from: Option<Day>,
    /// Inclusive.
    pub to: Option<Day>,
}

#[derive(Clone, Debug, Default, Serialize, ToSchema)]
pub struct Totals {
    /// A UTC date, a route's name or a customer's id.
    pub group: String,
    pub calls: u64,
    /// Calls that ended in a 5xx or a broken answer.
    pub errors: u64,
    pub credits: u64,
    /// The time of all the calls together.
    pub duration_ms: u64,
}
