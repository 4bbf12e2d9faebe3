//! The routes that share a method and a path, and the choice among them.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use paystile_engine::{Code, Problem};
use paystile_ledger::{
    Format, Measure, Price, RequestFacts, Selector, Shortlist, Side, Unclear, Unpriceable, choose,
};

use super::route::Route;
use crate::inspection::{Needs, RequestInspector, openai};

/// The id of a JSON-RPC request, which its error must repeat.
pub static JSONRPC_ID: LazyLock<Selector> = LazyLock::new(|| Selector::json(&["/id"]));

/// Where Gemini's SDKs send the API key.
pub const GOOGLE_KEY_HEADER: &str = "x-goog-api-key";

#[derive(Debug, Clone, Default)]
pub struct Group {
    /// Positions in `Routes::all`, in the order in which they are tried.
    pub(super) members: Vec<usize>,
    shortlist: Option<Shortlist>,
    /// Set if any of them depends on what the request says.
    pub inspector: Option<Arc<RequestInspector>>,
    /// Whether the API key may come in `x-goog-api-key`.
    pub takes_google_key: bool,
}

/// Whom a route is chosen and priced for.
pub trait Buyer {
    fn may_call(&self, route: &Route) -> bool;

    fn price(&self, route: &Route) -> Price;

    /// Whether reaching `other` by way of `route` would get round a restriction or a price.
    fn gains_by(&self, route: &Route, other: &Route) -> bool {
        !self.may_call(other)
            || self.price(other).may_exceed(&self.price(route))
            || other.has_dearer_socket(route)
    }
}

impl Group {
    pub(super) fn add(&mut self, index: usize, all: &[Route]) {
        self.members.push(index);
        self.members.sort_by_key(|&member| all[member].when.is_empty());
        self.shortlist =
            Shortlist::new(self.members.iter().map(|&member| (member, all[member].when.as_slice())));
        self.takes_google_key |= all[index].format() == Some(Format::Gemini);
        let mut needs = Needs::default();
        self.members.iter().for_each(|&member| add_needs(&all[member], &mut needs));
        self.inspector = RequestInspector::new(needs);
    }

    pub(super) fn choose<'a>(
        &self,
        all: &'a [Route],
        request: &RequestFacts,
        buyer: &impl Buyer,
    ) -> Result<&'a Route, Problem> {
        let tried =
            self.shortlist.as_ref().and_then(|shortlist| shortlist.of(request)).unwrap_or(&self.members);
        let options = tried.iter().map(|&member| (&all[member], all[member].when.as_slice()));
        let chosen =
            choose(options, request, |other, chosen| buyer.may_call(chosen) && buyer.gains_by(chosen, other));
        let allowed = self.members.iter().map(|&member| &all[member]).filter(|route| buyer.may_call(route));
        chosen.map_err(unclear)?.ok_or_else(|| no_match(allowed))
    }
}

fn add_needs(route: &Route, needs: &mut Needs) {
    needs.priced.extend(route.when.iter().map(|condition| condition.selector.clone()));
    for unit in route.price.tariff.iter().flat_map(|tariff| tariff.units_from(Side::Request)) {
        needs.priced.extend(unit.selectors().cloned());
        needs.body_length |= unit.measure == Measure::Bytes;
    }
    if route.format() == Some(Format::OpenAi) {
        needs.priced.extend_from_slice(&*openai::SELECTORS);
    }
    if let Some(format) = route.format().filter(|_| route.price.is_estimated_if_cancelled()) {
        needs.prompt.extend_from_slice(format.prompt().pointers());
    }
    needs.noted.extend(route.labels.iter().map(|(_, selector)| selector.clone()));
    needs.noted.extend((route.speaks_jsonrpc && !route.public).then(|| JSONRPC_ID.clone()));
}

/// The buyer's price for this request to the route.
pub fn price_request(route: &Route, request: &RequestFacts, buyer: &impl Buyer) -> Result<Price, Problem> {
    if !buyer.may_call(route) {
        return Err(Problem::route_not_allowed(&route.name));
    }
    buyer.price(route).for_request(request).map_err(|why| {
        let problem = Problem::new(Code::InvalidRequest, format!("{why}."));
        match why {
            Unpriceable::Unclear(why) => unclear(why),
            Unpriceable::Missing(at)
            | Unpriceable::NotANumber(at)
            | Unpriceable::NoLength(at)
            | Unpriceable::Zero(at) => problem.with("field", at.name()),
            Unpriceable::Compressed | Unpriceable::AboveMax(_) => problem,
        }
    })
}

pub fn unclear(why: Unclear<'_>) -> Problem {
    Problem::new(Code::InvalidRequest, format!("{why}.")).with("field", why.selector.name())
}

fn no_match<'a>(allowed: impl Iterator<Item = &'a Route>) -> Problem {
    let mut accepted: BTreeMap<&str, Vec<_>> = BTreeMap::new();
    for condition in allowed.flat_map(|route| &route.when) {
        let values = accepted.entry(condition.selector.name()).or_default();
        for expected in &condition.equals {
            if !values.contains(&expected) {
                values.push(expected);
            }
        }
    }
    let lists = accepted.iter().map(|(name, values)| match values.as_slice() {
        [] => format!("`{name}` with any value"),
        values => format!("`{name}`: {}", Vec::from_iter(values.iter().map(ToString::to_string)).join(", ")),
    });
    let detail =
        format!("No route matches this request. Your plan accepts {}.", Vec::from_iter(lists).join("; "));
    Problem::new(Code::NoMatchingRoute, detail).with("accepted", serde_json::json!(accepted))
}
