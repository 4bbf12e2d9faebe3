//! Selectors and conditions, wherever a route has them.

use http::HeaderName;
use paystile_ledger::{Condition, Expected, Pointer, Selector, Side, Text};

use super::ConfigError;
use super::table::Table;
use super::value::Value;

pub const KEYS: [&str; 4] = ["json", "header", "query", "form"];

/// The selector of a table that has at most one of [`KEYS`].
pub fn optional(table: &Table<'_>, side: Side) -> Result<Option<Selector>, ConfigError> {
    let mut given = KEYS.into_iter().filter_map(|key| Some((key, table.get(key)?)));
    match (given.next(), given.next()) {
        (Some((key @ ("query" | "form"), value)), _) if side == Side::Response => {
            Err(value.error(format!("only a request has a {key}")))
        }
        (Some((key, value)), None) => read(key, value).map(Some),
        (Some(_), Some(_)) => Err(one_is_needed(table, side)),
        (None, _) => Ok(None),
    }
}

pub fn required(table: &Table<'_>, side: Side) -> Result<Selector, ConfigError> {
    optional(table, side)?.ok_or_else(|| one_is_needed(table, side))
}

fn one_is_needed(table: &Table<'_>, side: Side) -> ConfigError {
    table.whole().error(match side {
        Side::Request => "give one of `json`, `header`, `query` and `form`",
        Side::Response => "give one of `json` and `header`",
    })
}

/// `kind` is one of [`KEYS`].
pub fn read(kind: &str, value: &Value<'_>) -> Result<Selector, ConfigError> {
    let name = |text: &str| match text.len() {
        1..=128 => Ok(text.to_owned()),
        _ => Err("a parameter's name is 1 to 128 bytes long"),
    };
    Ok(match kind {
        "header" => Selector::Header(value.parsed(str::parse::<HeaderName>)?.as_str().to_owned()),
        "query" => Selector::Query(value.parsed(name)?),
        "form" => Selector::Form(value.parsed(name)?),
        _ => Selector::Json(one_or_more(value, "JSON Pointer", |item| item.parsed(Pointer::parse))?),
    })
}

pub fn conditions(value: &Value<'_>, side: Side) -> Result<Vec<Condition>, ConfigError> {
    value.list(|item| {
        let table = item.table(&[&KEYS[..], &["equals"]].concat())?;
        let equals = table.optional("equals", |value| one_or_more(value, "value", expected))?;
        Ok(Condition { selector: required(&table, side)?, equals: equals.unwrap_or_default() })
    })
}

fn expected(value: &Value<'_>) -> Result<Expected, ConfigError> {
    let integer =
        value.node.as_integer().and_then(|number| i64::from_str_radix(number.as_str(), number.radix()).ok());
    match (value.node.as_bool(), integer) {
        (Some(flag), _) => Ok(Expected::bool(flag)),
        (_, Some(integer)) if integer.unsigned_abs() < 1 << 53 => Ok(Expected::number(integer as f64)),
        _ if value.node.is_float() && value.number()?.is_finite() => value.number().map(Expected::number),
        _ if value.node.is_str() => value.parsed(|text| match text.len() {
            ..Text::LONGEST => Ok(Expected::text(text)),
            _ => Err(format!("must be shorter than {} bytes", Text::LONGEST)),
        }),
        _ => Err(value.error("expected a string, true or false, or a number below 2^53")),
    }
}

fn one_or_more<'a, T>(
    value: &Value<'a>,
    what: &str,
    mut read: impl FnMut(&Value<'a>) -> Result<T, ConfigError>,
) -> Result<Vec<T>, ConfigError> {
    let items = if value.node.is_array() { value.list(read)? } else { vec![read(value)?] };
    if items.is_empty() { Err(value.error(format!("give at least one {what}"))) } else { Ok(items) }
}
