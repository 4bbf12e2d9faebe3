//! `[plans.NAME]`

use std::collections::BTreeMap;

use super::ConfigError;
use super::table::Table;
use super::value::{Value, check_name};
use crate::routing::Routes;

const DEFAULT_PLAN: &str = "default";
const KEYS: &[&str] = &["title", "prices", "overdraft"];

#[derive(Debug, Clone)]
pub struct Plan {
    pub title: String,
}

/// The plans that exist even if the file has none.
pub fn defaults() -> BTreeMap<String, Plan> {
    let plan = Plan { title: DEFAULT_PLAN.to_owned() };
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
        table.optional("overdraft", |value| value.one_of("overdraft rule", &["forgive"]))?;
        let plan = Plan { title: table.optional("title", Value::string)?.unwrap_or_else(|| name.clone()) };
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
        let price = value.credits()?;
        route.plan_prices.push((plan.to_owned(), price));
    }
    Ok(())
}
