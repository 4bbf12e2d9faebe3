//! `[plans.NAME]`

use std::collections::BTreeMap;

use jiff::tz::TimeZone;
use paystile_engine::{PlanRules, RateLimit};
use paystile_ledger::{Allowance, Contract, Terms};

use super::ConfigError;
use super::table::Table;
use super::value::{Value, check_name};
use crate::routing::Routes;

const DEFAULT_PLAN: &str = "default";
const KEYS: &[&str] = &[
    "title",
    "page",
    "prices",
    "overdraft",
    "enforce",
    "allowance",
    "low_balance",
    "rate_limit",
    "max_in_flight",
];

#[derive(Debug, Clone)]
pub struct Plan {
    pub title: String,
    /// Markdown, shown for this plan's invite codes.
    pub page: Option<String>,
    pub rules: PlanRules,
}

/// The plans that exist even if the file has none.
pub fn defaults() -> BTreeMap<String, Plan> {
    let plan = Plan { title: DEFAULT_PLAN.to_owned(), page: None, rules: PlanRules::default() };
    BTreeMap::from([(DEFAULT_PLAN.to_owned(), plan)])
}

/// Routes and plans refer to each other, so the names are read first.
pub fn names<'a>(root: &Table<'a>) -> Result<Vec<&'a str>, ConfigError> {
    let written = entries(root)?.into_iter().map(|(name, _)| name).filter(|name| *name != DEFAULT_PLAN);
    Ok([DEFAULT_PLAN].into_iter().chain(written).collect())
}

/// Reads the plans, and notes on each route the plans that price it differently.
pub fn read(root: &Table<'_>, routes: &mut Routes) -> Result<BTreeMap<String, Plan>, ConfigError> {
    let mut plans = defaults();
    for (name, value) in entries(root)? {
        let table = value.table(KEYS)?;
        let name = check_name(name).map_err(|error| value.error(error))?;
        let rules = PlanRules {
            terms: terms(&table)?,
            rate_limit: table.optional("rate_limit", rate_limit)?,
            max_in_flight: table.optional("max_in_flight", |value| value.integer(1..=1_000_000))?,
        };
        let plan = Plan {
            title: table.optional("title", Value::string)?.unwrap_or_else(|| name.clone()),
            page: table.optional("page", Value::string)?,
            rules,
        };
        table.optional("prices", |value| prices(value, &name, routes))?;
        plans.insert(name, plan);
    }
    Ok(plans)
}

fn entries<'a>(root: &Table<'a>) -> Result<Vec<(&'a str, Value<'a>)>, ConfigError> {
    Ok(root.optional("plans", Value::entries)?.unwrap_or_default())
}

fn prices(value: &Value<'_>, plan: &str, routes: &mut Routes) -> Result<(), ConfigError> {
    for (name, value) in value.entries()? {
        let route = routes.named_mut(name).ok_or_else(|| value.error("no route has this name"))?;
        if route.public {
            return Err(value.error("this route is public, so it has no price"));
        }
        let contract = contract(&value)?;
        route.price.check(&contract).map_err(|error| value.error(error))?;
        route.plan_prices.push((plan.to_owned(), route.price.clone().with(&contract)));
    }
    Ok(())
}

/// A fixed price alone, or a table.
fn contract(value: &Value<'_>) -> Result<Contract, ConfigError> {
    if !value.node.is_table() {
        return value.credits().map(Contract::fixed);
    }
    let table = value.table(&["price", "rates", "max", "fallback"])?;
    let rates = table.optional("rates", Value::entries)?.unwrap_or_default().into_iter();
    Ok(Contract {
        price: table.optional("price", Value::credits)?,
        rates: rates
            .map(|(unit, rate)| Ok((unit.to_owned(), rate.credits()?)))
            .collect::<Result<_, ConfigError>>()?,
        max: table.optional("max", Value::credits)?,
        fallback: table.optional("fallback", Value::credits)?,
    })
}

fn rate_limit(value: &Value<'_>) -> Result<RateLimit, ConfigError> {
    let table = value.table(&["requests", "per"])?;
    let requests = table.required("requests", "give the number of calls")?.integer(1..=1_000_000_000)?;
    let per = table.required("per", r#"give their period, such as "1s""#)?.positive_duration()?;
    RateLimit::new(requests, per).ok_or_else(|| value.error("must allow some calls"))
}

fn terms(plan: &Table<'_>) -> Result<Terms, ConfigError> {
    let default = Terms::DEFAULT;
    Ok(Terms {
        overdraft: plan.optional("overdraft", |value| value.parsed(str::parse))?.unwrap_or(default.overdraft),
        enforce: plan.optional("enforce", Value::boolean)?.unwrap_or(default.enforce),
        allowance: plan.optional("allowance", allowance)?,
        low_balance: plan.optional("low_balance", Value::credits)?,
        ..default
    })
}

fn allowance(value: &Value<'_>) -> Result<Allowance, ConfigError> {
    let table = value.table(&["credits", "every", "time_zone", "on_upgrade"])?;
    let credits = table.required("credits", "give the credits of each period")?.credits()?;
    if credits.is_zero() {
        return Err(table.error("credits", "must be at least 1; leave `allowance` out for none"));
    }
    Ok(Allowance {
        credits,
        every: table.required("every", r#"give "day" or "month""#)?.parsed(str::parse)?,
        time_zone: table.optional("time_zone", Value::time_zone)?.unwrap_or(TimeZone::UTC),
        on_upgrade: table.optional("on_upgrade", |value| value.parsed(str::parse))?.unwrap_or_default(),
    })
}
