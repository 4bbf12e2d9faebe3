//! What the holder of an API key may call, and at what price.

use paystile_engine::{Caller, Problem};
use paystile_ledger::Price;

use crate::routing::{Buyer, Match, Route, Routes};

#[derive(Clone, Copy)]
pub struct KeyHolder<'a>(pub &'a Caller);

impl Buyer for KeyHolder<'_> {
    fn may_call(&self, route: &Route) -> bool {
        route.allows(self.0.plan()) && (route.public || self.0.may_call(&route.name))
    }

    fn price(&self, route: &Route) -> Price {
        route.price_for(self.0.plan(), self.0.contract(&route.name))
    }
}

impl KeyHolder<'_> {
    /// The first route that the caller may call among those that the request may take.
    pub fn first_allowed<'a>(self, routes: &'a Routes, found: Match<'_>) -> Option<&'a Route> {
        // The config rules this out for plans, but not for a key's routes or a customer's own prices.
        let gains_by_spelling = found.loose.is_some_and(|loose| {
            routes.any_pair(found.route, loose, |route, other| self.gains_by(route, other))
        });
        routes.alternatives(found.route).find(|route| !gains_by_spelling && self.may_call(route))
    }
}

pub fn method_override() -> Problem {
    Problem::invalid("_method", "cannot stand for this method; send the request with the method itself")
}
