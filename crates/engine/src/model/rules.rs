use std::collections::BTreeMap;

use jiff::tz::TimeZone;
use paystile_ledger::{Calendar, Currency, Money, Price, Terms};

use super::{Problem, RateLimit};

/// Low enough that the sums of a statement stay within 64 bits.
const LARGEST_AMOUNT: u64 = 10_000_000_000_000;

/// The part of the operator's config that the books depend on.
#[derive(Clone, Debug)]
pub struct Rules {
    pub plans: BTreeMap<String, PlanRules>,
    /// The list price of each route that is not public, by name.
    pub routes: BTreeMap<String, Price>,
    /// Without one, no new money is booked.
    pub currency: Option<Currency>,
    /// `None` is for a program with no `[books]` settings at all, such as the meter library. It leaves the books' days
    /// as they are, and needs no currency even if money is booked.
    pub time_zone: Option<TimeZone>,
    /// Filled in from the books.
    pub calendar: Calendar,
    pub invite_digits: u8,
    /// Whether changes to customers go into the outbox for a search index.
    pub search_index: bool,
    /// The bytes of idempotent calls' responses that are kept for each customer.
    pub stored_responses: u64,
    /// How many of a customer's free calls a day get a usage row, on each node.
    pub free_rows_per_day: u32,
    /// Of the routes and plans, for nodes to compare.
    pub config_hash: Option<String>,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            plans: BTreeMap::new(),
            routes: BTreeMap::new(),
            currency: None,
            time_zone: None,
            calendar: Calendar::UTC,
            invite_digits: 4,
            search_index: false,
            stored_responses: 64 << 20,
            free_rows_per_day: 1_000_000,
            config_hash: None,
        }
    }
}

impl Rules {
    pub(crate) fn with_calendar(mut self, calendar: Calendar) -> Self {
        self.plans.values_mut().for_each(|plan| plan.terms.calendar = calendar.clone());
        Self { calendar, ..self }
    }

    pub(crate) fn check_amount(&self, amount: Option<Money>) -> Result<Option<Money>, Problem> {
        match (amount, self.currency) {
            (Some(_), None) => {
                Err(Problem::invalid("amount", "needs a currency; set `books.currency` in the config"))
            }
            (Some(amount), _) if amount.get() > LARGEST_AMOUNT => {
                Err(Problem::invalid("amount", format_args!("must be at most {LARGEST_AMOUNT}")))
            }
            _ => Ok(amount),
        }
    }

    /// Returns the route's list price.
    pub(crate) fn require_route(&self, field: &str, route: &str) -> Result<&Price, Problem> {
        let why = format_args!("names {route:?}, which is no route of the config, or is public");
        self.routes.get(route).ok_or_else(|| Problem::invalid(field, why))
    }

    /// A plan that this node's config lacks gets the default terms. New calls on it are refused, but grants and
    /// the charges of running calls must still be stored.
    pub(crate) fn terms(&self, plan: &str) -> &Terms {
        static DEFAULT: Terms = Terms::DEFAULT;
        self.plans.get(plan).map_or(&DEFAULT, |plan| &plan.terms)
    }
}

#[derive(Clone, Debug, Default)]
pub struct PlanRules {
    pub terms: Terms,
    pub rate_limit: Option<RateLimit>,
    /// For each customer, on each node.
    pub max_in_flight: Option<u32>,
}
