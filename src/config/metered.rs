//! A route's `metered`.

use std::num::NonZeroU64;

use paystile_ledger::{
    Credits, Format, InvalidTariff, Limits, Measure, Side, Tariff, TokenRates, Unit, UnitCount,
};

use super::table::Table;
use super::value::Value;
use super::{ConfigError, selectors};

const KEYS: &[&str] = &["max", "fallback", "hold", "min_balance", "units", "format"];
const FORMAT_KEYS: &[&str] = &["per", "input", "output", "cached_input", "cache_write", "cost"];
const UNIT_KEYS: &[&str] = &["name", "from", "measure", "minus", "default", "credits", "cost", "per"];

const TOKENS_PER_RATE: NonZeroU64 = NonZeroU64::MIN.saturating_add(999_999);

/// `token_costs` is the route's `cost`, if that is a table.
pub fn read(
    value: &Value<'_>,
    price: Credits,
    token_costs: Option<&Value<'_>>,
) -> Result<Tariff, ConfigError> {
    let table = value.table(&[KEYS, FORMAT_KEYS].concat())?;
    let max = table.required("max", "give the most that one call may cost")?.credits()?;
    if max < price.max(Credits::ONE) {
        return Err(table.error("max", "must be at least 1, and at least the route's `price`"));
    }
    let usual = Limits::up_to(max);
    let limits = Limits {
        max,
        fallback: table.optional("fallback", Value::credits)?,
        hold: table.optional("hold", Value::credits)?,
        min_balance: table.optional("min_balance", Value::credits)?.unwrap_or(usual.min_balance),
    };
    if limits.min_balance.is_zero() {
        return Err(
            table.error("min_balance", "must be at least 1, or calls would be served at a balance of 0")
        );
    }
    let format = table.optional("format", |value| value.parsed(str::parse::<Format>))?;
    let mut units = match (format, FORMAT_KEYS.iter().find(|key| table.get(key).is_some())) {
        (Some(format), _) => format.units(token_rates(&table)?).to_vec(),
        (None, Some(key)) => {
            return Err(table.error(key, "only a `format` has this; add one, or list `units`"));
        }
        (None, None) => Vec::new(),
    };
    if let Some(costs) = table.get("cost").or(token_costs).filter(|_| format.is_some()) {
        if table.get("cost").is_some() && token_costs.is_some() {
            return Err(costs.error("the route's own `cost` is such a table too; keep one of them"));
        }
        read_token_costs(costs, &mut units)?;
    }
    table.optional("units", |value| value.list(|item| add_unit(item, &mut units)))?;
    if units.is_empty() {
        let hint = r#"list what to count, as in [{ json = "/usage/total_tokens", credits = 1, per = 1000 }]"#;
        return Err(table.error("units", format!("missing; {hint}, or give a `format`")));
    }
    Tariff::new(limits, format, units).map_err(|error| match error {
        InvalidTariff::FallbackAboveMax => table.error("fallback", error),
        InvalidTariff::HoldAboveMax => table.error("hold", error),
        InvalidTariff::NoCommonMultiple => table.error("units", error),
    })
}

fn token_rates(table: &Table<'_>) -> Result<TokenRates, ConfigError> {
    Ok(TokenRates {
        per: table.optional("per", per)?.unwrap_or(TOKENS_PER_RATE),
        input: table.required("input", "give what `per` input tokens cost")?.credits()?,
        output: table
            .required("output", "give what `per` output tokens cost, or 0 for embeddings")?
            .credits()?,
        cached_input: table.optional("cached_input", Value::credits)?,
        cache_write: table.optional("cache_write", Value::credits)?,
    })
}

/// A cost that is left out is that of `input`, except that of `output`.
fn read_token_costs(value: &Value<'_>, units: &mut [Unit]) -> Result<(), ConfigError> {
    let table = value.table(&Vec::from_iter(units.iter().map(|unit| unit.name.as_str())))?;
    let input = table.required("input", "give what `per` input tokens cost you")?.credits()?;
    table.required("output", "give what `per` output tokens cost you")?;
    for unit in units {
        unit.own_cost = table.optional(&unit.name, Value::credits)?.unwrap_or(input);
    }
    Ok(())
}

fn per(value: &Value<'_>) -> Result<NonZeroU64, ConfigError> {
    value.integer(NonZeroU64::MIN..=NonZeroU64::MAX)
}

fn add_unit(value: &Value<'_>, units: &mut Vec<Unit>) -> Result<(), ConfigError> {
    let unit = unit(value)?;
    // Two rates on one figure may share the name that it gives them.
    let is_same_figure = |other: &Unit| {
        (other.from, other.measure, &other.minus) == (unit.from, unit.measure, &unit.minus)
            && [other, &unit].iter().all(|unit| unit.plus.first().is_some_and(|at| at.name() == unit.name))
    };
    if units.iter().any(|other| other.name == unit.name && !is_same_figure(other)) {
        return Err(
            value.error(format!("another unit is named `{}`; give this one another `name`", unit.name))
        );
    }
    units.push(unit);
    Ok(())
}

fn unit(value: &Value<'_>) -> Result<Unit, ConfigError> {
    let table = value.table(&[&selectors::KEYS, UNIT_KEYS].concat())?;
    let from = table.optional("from", |value| value.parsed(str::parse))?.unwrap_or(Side::Response);
    let measure = table.optional("measure", |value| value.parsed(str::parse))?.unwrap_or(Measure::Value);
    let selector = match measure {
        Measure::Value | Measure::Length => Some(selectors::required(&table, from)?),
        Measure::Seconds if from == Side::Request => {
            return Err(table.error("from", "a call's duration is not known from its request"));
        }
        Measure::Bytes | Measure::Seconds => {
            let mut unused = selectors::KEYS.into_iter().chain(["minus", "default"]);
            if let Some(key) = unused.find(|key| table.get(key).is_some()) {
                return Err(
                    table.error(key, format!("a unit that counts {} has no use for this", measure.as_str()))
                );
            }
            None
        }
    };
    let kind = selector.as_ref().map_or("", |selector| selector.kind());
    let name = table.optional("name", |value| value.parsed(unit_name))?;
    let default = table.optional("default", |value| value.integer(0..=UnitCount::COUNTLESS.get() - 1))?;
    Ok(Unit {
        name: name.unwrap_or_else(|| selector.as_ref().map_or(measure.as_str(), |at| at.name()).to_owned()),
        from,
        measure,
        minus: Vec::from_iter(table.optional("minus", |value| selectors::read(kind, value))?),
        plus: Vec::from_iter(selector),
        default: default.map(UnitCount::new),
        credits: table.required("credits", "give what `per` units cost")?.credits()?,
        per: table.optional("per", per)?.unwrap_or(NonZeroU64::MIN),
        own_cost: table.optional("cost", Value::credits)?.unwrap_or_default(),
        follows_input: false,
    })
}

/// It is shown to customers, so it may be in any language.
fn unit_name(name: &str) -> Result<String, &'static str> {
    let is_valid = (1..=64).contains(&name.chars().count()) && !name.contains(char::is_control);
    is_valid.then(|| name.to_owned()).ok_or("a unit's name is 1 to 64 characters, with no line break")
}
