use std::str::FromStr;

use paystile_ledger::Day;
use serde::Serialize;
use utoipa::ToSchema;

use super::LabelName;

#[derive(Clone, Debug)]
pub enum GroupBy {
    Day,
    Route,
    Customer,
    Key,
    Label(LabelName),
}

impl FromStr for GroupBy {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "day" => Ok(Self::Day),
            "route" => Ok(Self::Route),
            "customer" => Ok(Self::Customer),
            "key" => Ok(Self::Key),
            _ => match text.strip_prefix(LabelName::PREFIX) {
                Some(name) => name.parse().map(Self::Label),
                None => Err("must be one of day, route, customer, key, label.NAME"),
            },
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct SummaryFilter {
    pub customer: Option<String>,
    pub route: Option<String>,
    pub from: Option<Day>,
    /// Inclusive.
    pub to: Option<Day>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, ToSchema)]
pub struct Totals {
    /// A date, a route's name, a customer's or a key's id, or a label's value.
    pub group: String,
    pub calls: u64,
    /// Calls that ended in a 5xx or a broken answer.
    pub errors: u64,
    pub credits: u64,
    /// The time of all the calls together.
    pub duration_ms: u64,
    /// In credits, on the day of the refund. By key or label, on the day of the call.
    pub refunded: u64,
    pub forgiven: u64,
    /// What the served calls cost the operator, in credits.
    pub cost: u64,
    /// In the currency's smallest unit. Null by key or label.
    pub earned: Option<u64>,
}

impl Totals {
    /// In place of a route, for money that belongs to none.
    pub const REPAYMENTS: &str = "(repayment)";
    pub const SUBSCRIPTIONS: &str = "(subscription)";

    /// Adds every figure but `earned`.
    pub(crate) fn add(&mut self, other: &Self) {
        let add = |sum: &mut u64, more| *sum = sum.saturating_add(more);
        add(&mut self.calls, other.calls);
        add(&mut self.errors, other.errors);
        add(&mut self.credits, other.credits);
        add(&mut self.duration_ms, other.duration_ms);
        add(&mut self.refunded, other.refunded);
        add(&mut self.forgiven, other.forgiven);
        add(&mut self.cost, other.cost);
    }
}
