//! The auditor's own price list. It prices what the upstream saw, whatever the gateway took the request for.

use crate::catalog::{CHEAP, DEAR, FIRST_EDITION, Pricing, RELOADED, Route};
use crate::upstream::Work;

const METERED_FALLBACK: i64 = 7;
const METERED_MAX: i64 = 12;

/// `units` is `None` where the upstream gave no figure.
pub fn cost(work: &Work, units: Option<i64>) -> i64 {
    let price = match work.route.name {
        name if name == CHEAP.name => work.contract.unwrap_or(CHEAP.price),
        name if name == DEAR.name && work.plan == "large" => 3,
        name if name == RELOADED.name => work.edition.unwrap(),
        _ => work.route.price,
    };
    let tens = (units.unwrap_or(0) + 9) / 10;
    match work.route.pricing {
        Pricing::Flat => price,
        Pricing::Metered if units.is_none() => METERED_FALLBACK,
        Pricing::Metered => METERED_MAX.min(price + tens),
        Pricing::Image if work.is_large => 6 + 2 * work.images,
        Pricing::Image => price + work.images,
        // 9 tokens of input at 1 for 20, and the output at 2 for 20.
        Pricing::Chat => METERED_MAX.min((9 + 2 * units.unwrap() + 19) / 20),
        // It never lasts for a second period.
        Pricing::Socket => price + 1 + tens,
    }
}

/// Of a command that a status check or the operator has confirmed.
pub fn cost_without_figures(route: &Route) -> i64 {
    if route.pricing == Pricing::Metered { METERED_FALLBACK } else { route.price }
}

/// The most that a call can need in order to start.
pub fn most_needed(route: &Route) -> i64 {
    match route.pricing {
        Pricing::Flat if route.name == CHEAP.name => 3,
        Pricing::Flat if route.name == RELOADED.name => FIRST_EDITION + 1,
        Pricing::Flat | Pricing::Metered => route.price,
        Pricing::Image => 10,
        Pricing::Chat => 1,
        Pricing::Socket => route.price + 1,
    }
}
