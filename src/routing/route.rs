use std::sync::Arc;
use std::time::Duration;

use compact_str::CompactString;
use http::Method;
use paystile_ledger::{Condition, Contract, Credits, Format, Price, Selector, SocketRate};

use super::{Idempotency, Timeouts};
use crate::inspection::ResponseInspector;

/// A method and path pattern, with what a call to it costs and who may make it.
#[derive(Debug, Clone)]
pub struct Route {
    /// The position in `Routes::all`.
    pub index: usize,
    /// The position of its [`Group`](super::Group).
    pub group: usize,
    pub name: CompactString,
    /// `None` stands for any method.
    pub method: Option<Method>,
    pub path: String,
    /// Conditions on the request, all of which must hold.
    pub when: Vec<Condition>,
    /// The position in `Config::upstreams`.
    pub upstream: usize,
    /// The list price.
    pub price: Price,
    /// Set if the charge depends on what the response says.
    pub response_inspector: Option<Arc<ResponseInspector>>,
    pub public: bool,
    pub sandbox: bool,
    /// Whether Paystile's own refusals are JSON-RPC errors.
    pub speaks_jsonrpc: bool,
    /// `None` stands for every plan.
    pub plans: Option<Vec<String>>,
    pub plan_prices: Vec<(String, Price)>,
    pub labels: Vec<(String, Selector)>,
    pub log_query: Vec<String>,
    pub timeout: Timeouts,
    pub idempotency: Idempotency,
    /// Set if a call may become a WebSocket.
    pub websocket: Option<SocketRate>,
    pub heartbeat: Option<Duration>,
}

/// How well a route's method fits that of a call, worst first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fit {
    AnyMethod,
    HeadAsGet,
    Named,
}

/// Whether a route with no `method` accepts this one. `TRACE`, and `TRACK` on IIS, would echo the operator's secret
/// headers. Some upstreams read `post` as `POST`, which may have a more expensive route.
fn is_taken_unnamed(method: &Method) -> bool {
    let name = method.as_str();
    !matches!(name, "TRACE" | "TRACK") && !name.bytes().any(|byte| byte.is_ascii_lowercase())
}

impl Route {
    /// A route of the first upstream, for any method and every plan.
    pub fn new(name: &str, path: &str, price: Credits) -> Self {
        Self {
            index: 0,
            group: 0,
            when: Vec::new(),
            name: name.into(),
            method: None,
            path: path.to_owned(),
            upstream: 0,
            price: Price::flat(price),
            response_inspector: None,
            public: false,
            sandbox: true,
            speaks_jsonrpc: false,
            labels: Vec::new(),
            plans: None,
            plan_prices: Vec::new(),
            log_query: Vec::new(),
            timeout: Timeouts::default(),
            idempotency: Idempotency::default(),
            websocket: None,
            heartbeat: None,
        }
    }

    pub fn plan_price(&self, plan: &str) -> &Price {
        self.plan_prices.iter().find(|(name, _)| name == plan).map_or(&self.price, |(_, price)| price)
    }

    /// The price for a customer on this plan, who may have a contract for this route.
    pub fn price_for(&self, plan: &str, contract: Option<&Contract>) -> Price {
        contract.into_iter().fold(self.plan_price(plan).clone(), Price::with)
    }

    pub fn format(&self) -> Option<Format> {
        self.price.tariff.as_ref()?.format()
    }

    pub fn allows(&self, plan: &str) -> bool {
        self.plans.as_ref().is_none_or(|plans| plans.iter().any(|name| name == plan))
    }

    pub(super) fn fit(&self, method: &Method) -> Option<Fit> {
        match &self.method {
            None => is_taken_unnamed(method).then_some(Fit::AnyMethod),
            Some(own) if own == method => Some(Fit::Named),
            Some(own) => (own == Method::GET && method == Method::HEAD).then_some(Fit::HeadAsGet),
        }
    }

    /// Whether this route costs more or is more restricted than `other`, for at least one caller.
    pub fn asks_more_than(&self, other: &Self) -> bool {
        match (self.public, other.public) {
            (true, true) => self.sandbox && !other.sandbox,
            (true, false) => false,
            (false, true) => true,
            (false, false) => self.admits_fewer_than(other) || self.costs_more_than(other),
        }
    }

    fn admits_fewer_than(&self, other: &Self) -> bool {
        match &other.plans {
            Some(plans) => plans.iter().any(|plan| !self.allows(plan)),
            None => self.plans.is_some(),
        }
    }

    pub(super) fn has_dearer_socket(&self, other: &Self) -> bool {
        self.websocket.zip(other.websocket).is_some_and(|(own, others)| own.may_exceed(others))
    }

    fn costs_more_than(&self, other: &Self) -> bool {
        let mut plans = self.plan_prices.iter().chain(&other.plan_prices).map(|(plan, _)| plan);
        self.price.may_exceed(&other.price)
            || self.has_dearer_socket(other)
            || plans
                .any(|plan| other.allows(plan) && self.plan_price(plan).may_exceed(other.plan_price(plan)))
    }
}
