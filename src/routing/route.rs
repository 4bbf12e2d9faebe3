use std::sync::Arc;

use compact_str::CompactString;
use http::Method;
use paystile_ledger::{ChargeOn, Credits};

use super::{Idempotency, Timeouts};
use crate::metering::Metered;

/// A method and path pattern, with what a call to it costs and who may make it.
#[derive(Debug, Clone)]
pub struct Route {
    /// The position in `Routes::all`.
    pub index: usize,
    pub name: CompactString,
    /// `None` stands for any method.
    pub method: Option<Method>,
    pub path: String,
    /// The position in `Config::upstreams`.
    pub upstream: usize,
    /// For a metered route, this is the fixed part of the price.
    pub price: Credits,
    pub metered: Option<Arc<Metered>>,
    pub public: bool,
    pub sandbox: bool,
    pub charge_on: ChargeOn,
    /// `None` stands for every plan.
    pub plans: Option<Vec<String>>,
    pub plan_prices: Vec<(String, Credits)>,
    pub log_query: Vec<String>,
    pub timeout: Timeouts,
    pub idempotency: Idempotency,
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
            name: name.into(),
            method: None,
            path: path.to_owned(),
            upstream: 0,
            price,
            metered: None,
            public: false,
            sandbox: true,
            charge_on: ChargeOn::default(),
            plans: None,
            plan_prices: Vec::new(),
            log_query: Vec::new(),
            timeout: Timeouts::default(),
            idempotency: Idempotency::default(),
        }
    }

    pub fn price_for(&self, plan: &str) -> Credits {
        self.plan_prices.iter().find(|(name, _)| name == plan).map_or(self.price, |&(_, price)| price)
    }

    /// Everything that the ledger needs to price a call on this plan.
    pub fn pricing_for(&self, plan: &str) -> paystile_ledger::Price {
        let tariff = self.metered.as_ref().map(|metered| Arc::clone(&metered.tariff));
        paystile_ledger::Price { fixed: self.price_for(plan), tariff, charge_on: self.charge_on.clone() }
    }

    pub fn is_free_for(&self, plan: &str) -> bool {
        self.metered.is_none() && self.price_for(plan).is_zero()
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
    pub(super) fn asks_more_than(&self, other: &Self) -> bool {
        match (self.public, other.public) {
            (true, true) => self.sandbox && !other.sandbox,
            (true, false) => false,
            (false, true) => true,
            (false, false) => {
                self.admits_fewer_than(other)
                    || self.costs_more_than(other)
                    || self.charges_more_often_than(other)
            }
        }
    }

    fn admits_fewer_than(&self, other: &Self) -> bool {
        match &other.plans {
            Some(plans) => plans.iter().any(|plan| !self.allows(plan)),
            None => self.plans.is_some(),
        }
    }

    fn costs_more_than(&self, other: &Self) -> bool {
        let mut plans = self.plan_prices.iter().chain(&other.plan_prices).map(|(plan, _)| plan);
        let exceeds = |own: Credits, others: Credits| {
            if self.metered == other.metered {
                return own > others;
            }
            // Different meters cannot be compared call by call, so compare this route's maximum with the other's
            // minimum.
            self.metered.as_ref().map_or(own, |metered| metered.tariff.max())
                > other.metered.as_ref().map_or(others, |metered| metered.tariff.least(others))
        };
        exceeds(self.price, other.price)
            || plans.any(|plan| other.allows(plan) && exceeds(self.price_for(plan), other.price_for(plan)))
    }

    fn charges_more_often_than(&self, other: &Self) -> bool {
        let priced = self.price > Credits::ZERO
            || self.metered.is_some()
            || self.plan_prices.iter().any(|&(_, price)| price > Credits::ZERO);
        priced && (200..500).any(|status| self.charge_on.covers(status) && !other.charge_on.covers(status))
    }
}
