use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use compact_str::CompactString;
use paystile_ledger::{Credits, Event, Moment, Movement, Outcome, Verdict};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use utoipa::ToSchema;

use super::{CustomerId, KeyId, LabelName, Problem, UsageId, labels};

/// What a usage row keeps of the request.
#[derive(Clone, Serialize, Deserialize)]
pub struct LoggedRequest {
    pub route: CompactString,
    pub method: CompactString,
    pub path: CompactString,
    pub query: Option<String>,
    pub client_ip: CompactString,
}

/// The record of one call.
// The APIs answer with this. The journal, blocks and claims have layouts of their own, which no new field changes.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct UsageRow {
    #[schema(value_type = String, format = "uuid")]
    pub id: UsageId,
    /// When the call arrived.
    #[schema(value_type = String, format = DateTime)]
    pub time: Moment,
    #[schema(value_type = String)]
    pub customer_id: CustomerId,
    /// Null for a charge that the operator made.
    #[schema(value_type = Option<String>, required)]
    pub key_id: Option<KeyId>,
    #[schema(value_type = String)]
    pub plan: CompactString,
    #[schema(value_type = String)]
    pub route: CompactString,
    #[schema(value_type = String)]
    pub method: CompactString,
    #[schema(value_type = String)]
    pub path: CompactString,
    /// The query parameters that the route's `log_query` names.
    pub query: Option<String>,
    #[schema(value_type = String)]
    pub client_ip: CompactString,
    pub idempotency_key: Option<String>,
    /// The status that the caller was sent.
    pub status: u16,
    pub outcome: Outcome,
    /// Why the call was not charged, such as `not_enforced`. On a charged call, `fallback_price` or `estimated` if it
    /// lacked its figures, or `unconfirmed` if it may have had no receipt. On a socket that Paystile closed,
    /// `max_reached`, `key_ended` or `out_of_credits`. On a charge for later work, the operator's own text.
    #[schema(value_type = Option<String>)]
    pub reason: Option<CompactString>,
    /// On a metered route, the count of each unit.
    pub units: Option<BTreeMap<String, u64>>,
    #[schema(value_type = u64)]
    pub price: Credits,
    #[schema(value_type = u64)]
    pub charged: Credits,
    /// The part of the price that the balance and the credit limit could not cover.
    #[schema(value_type = u64)]
    pub forgiven: Credits,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub refunded_at: Option<Moment>,
    /// How much of `charged` was refunded.
    #[schema(value_type = u64)]
    pub refunded: Credits,
    /// What the call cost the operator. Customers read rows, so only summaries show it.
    #[serde(skip)]
    pub own_cost: Credits,
    pub duration_ms: u64,
    pub attempts: u32,
    /// The values from the request that the route's `labels` names.
    pub labels: Option<BTreeMap<String, String>>,
    /// From the caller's `traceparent`, or of the trace that Paystile began and exported.
    pub trace_id: Option<String>,
}

impl UsageRow {
    /// The `reason` of a charge whose node stopped before it could confirm that the caller was answered.
    pub const UNCONFIRMED: &str = "unconfirmed";
    /// The status of a call whose caller left before any was sent, as in nginx's log.
    pub const CANCELLED: u16 = 499;

    /// The status of a WebSocket.
    pub const SOCKET: u16 = 101;

    /// The `route` of a charge that names none. No route can have this name.
    pub const NO_ROUTE: &str = "(charge)";

    /// The `method` of a charge that the operator made.
    pub(crate) const CHARGE_METHOD: &str = "CHARGE";

    /// The row of such a charge, before it is settled.
    pub(crate) fn of_charge(
        id: UsageId,
        customer: CustomerId,
        reference: String,
        plan: CompactString,
        route: CompactString,
    ) -> Self {
        let method = Self::CHARGE_METHOD.into();
        let request = LoggedRequest { route, method, path: "".into(), query: None, client_ip: "".into() };
        let row = Self::new(id, customer, None, plan, request);
        Self { idempotency_key: Some(reference), status: 200, outcome: Outcome::Served, ..row }
    }

    /// The row of a call that has not ended yet.
    pub(crate) fn new(
        id: UsageId,
        customer_id: CustomerId,
        key_id: impl Into<Option<KeyId>>,
        plan: CompactString,
        request: LoggedRequest,
    ) -> Self {
        let LoggedRequest { route, method, path, query, client_ip } = request;
        Self {
            id,
            time: id.time(),
            customer_id,
            key_id: key_id.into(),
            plan,
            route,
            method,
            path,
            query,
            client_ip,
            idempotency_key: None,
            status: 0,
            outcome: Outcome::Refused,
            reason: None,
            units: None,
            price: Credits::ZERO,
            charged: Credits::ZERO,
            forgiven: Credits::ZERO,
            refunded_at: None,
            refunded: Credits::ZERO,
            own_cost: Credits::ZERO,
            duration_ms: 0,
            attempts: 0,
            labels: None,
            trace_id: None,
        }
    }

    pub(crate) fn conclude(&mut self, status: u16, verdict: Verdict) {
        self.status = status;
        self.outcome = verdict.outcome;
        self.reason = verdict.reason.map(Into::into);
    }

    /// Clears what could tell who made the call, for an erased customer.
    pub(crate) fn erase(&mut self) {
        (self.path, self.client_ip) = Default::default();
        (self.query, self.idempotency_key, self.labels, self.trace_id) = (None, None, None, None);
    }

    /// For the log, where it may be the only record of the call.
    pub(crate) fn to_json(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    /// Says how a served call was priced, if not by its figures.
    pub(crate) fn note_price(&mut self, reason: Option<&'static str>) {
        if self.outcome == Outcome::Served {
            self.reason = reason.map(Into::into);
        }
    }

    /// A failure on the operator's side: a 5xx, or an answer that broke off.
    pub(crate) fn is_error(&self) -> bool {
        Self::is_error_with(self.status, self.outcome)
    }

    pub(crate) fn is_error_with(status: u16, outcome: Outcome) -> bool {
        status >= 500 || matches!(outcome, Outcome::UpstreamError | Outcome::Timeout)
    }

    /// Whether its outcome is still to come.
    pub(crate) fn is_open(&self) -> bool {
        matches!(self.outcome, Outcome::Streaming | Outcome::Unknown)
    }
}

#[cfg(test)]
impl UsageRow {
    pub(crate) fn sample() -> Self {
        let request = LoggedRequest {
            route: "usual".into(),
            method: "GET".into(),
            path: "/".into(),
            query: None,
            client_ip: "".into(),
        };
        let row = Self::new(UsageId { seq: 0, tail: 0 }, CustomerId(1), KeyId(1), "default".into(), request);
        Self { status: 200, outcome: Outcome::Served, duration_ms: 1, attempts: 1, ..row }
    }
}

/// How a row reaches the usage table.
// The journal stores a variant's position: add new ones at the end.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum RowWrite {
    Insert,
    /// It only adds to the daily totals.
    CountOnly,
    /// It replaces the stored row, whose share of the daily totals was this.
    Amend {
        was_error: bool,
        duration_ms: u64,
    },
    /// It replaces the stored row of a socket, and is charged what its price has grown by.
    Instalment(Booked),
}

/// The figures of a socket's stored row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Booked {
    pub duration_ms: u64,
    pub price: Credits,
    pub charged: Credits,
    pub forgiven: Credits,
    pub own_cost: Credits,
}

impl RowWrite {
    pub fn continuing(stored: &UsageRow) -> Self {
        let UsageRow { duration_ms, price, charged, forgiven, own_cost, .. } = *stored;
        Self::Instalment(Booked { duration_ms, price, charged, forgiven, own_cost })
    }

    /// What earlier writes of the row have put in the books.
    pub fn booked(self) -> Booked {
        if let Self::Instalment(booked) = self { booked } else { Booked::default() }
    }

    pub fn is_instalment(self) -> bool {
        matches!(self, Self::Instalment(_))
    }

    pub fn amending(stored: &UsageRow) -> Self {
        Self::Amend { was_error: stored.is_error(), duration_ms: stored.duration_ms }
    }
}

/// A row with the movements that paid for it: what the journal holds and a batch saves.
#[derive(Debug, PartialEq)]
pub(crate) struct Entry {
    pub at: Moment,
    pub row: UsageRow,
    pub write: RowWrite,
    pub movements: SmallVec<[Movement; 2]>,
    pub events: Vec<Event>,
}

/// Every filter that is set must match.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct UsageFilter {
    pub customer: Option<String>,
    pub key: Option<String>,
    pub route: Option<String>,
    pub method: Option<String>,
    pub status: Option<RangeInclusive<u16>>,
    pub outcome: Option<Outcome>,
    pub idempotency_key: Option<String>,
    pub from: Option<Moment>,
    /// Exclusive.
    pub to: Option<Moment>,
    pub min_duration_ms: Option<u64>,
    pub reason: Option<String>,
    pub labels: BTreeMap<LabelName, String>,
}

impl UsageFilter {
    pub(crate) fn check(&self) -> Result<(), Problem> {
        let why = format_args!("is one label too many: a row has at most {}", labels::MOST_LABELS);
        self.labels
            .keys()
            .nth(labels::MOST_LABELS)
            .map_or(Ok(()), |name| Err(Problem::invalid(&name.to_string(), why)))
    }
}
