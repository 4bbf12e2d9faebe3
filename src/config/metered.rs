//! A route's `metered`.

use std::num::NonZeroU64;

use http::HeaderName;
use paystile_ledger::{Credits, InvalidTariff, Tariff, UnitRate};

use super::ConfigError;
use super::value::Value;
use crate::metering::{Metered, Pointer, Source};

pub fn read(value: &Value<'_>, price: Credits) -> Result<Metered, ConfigError> {
    let table = value.table(&["max", "fallback", "units"])?;
    let max = table.required("max", "give the most that one call may cost")?.credits()?;
    if max < price.max(Credits::ONE) {
        return Err(table.error("max", "must be at least 1, and at least the route's `price`"));
    }
    let hint = r#"list what to count, as in [{ json = "/usage/total_tokens", credits = 1, per = 1000 }]"#;
    let (sources, rates): (Vec<_>, Vec<_>) = table.required("units", hint)?.list(unit)?.into_iter().unzip();
    if sources.is_empty() {
        return Err(table.error("units", hint));
    }
    let tariff = Tariff::new(max, table.optional("fallback", Value::credits)?, rates);
    let tariff = tariff.map_err(|error| match error {
        InvalidTariff::FallbackAboveMax => table.error("fallback", error),
        InvalidTariff::NoCommonMultiple => table.error("units", error),
    })?;
    Ok(Metered::new(tariff, sources))
}

fn unit(value: &Value<'_>) -> Result<(Source, UnitRate), ConfigError> {
    let table = value.table(&["json", "header", "credits", "per"])?;
    let source = match (table.get("json"), table.get("header")) {
        (Some(json), None) => Source::Json(pointers(json)?),
        (None, Some(header)) => Source::Header(header.parsed(str::parse::<HeaderName>)?),
        _ => return Err(value.error("give one of `json` and `header`")),
    };
    let credits = table.required("credits", "give what `per` units cost")?.credits()?;
    let per = table.optional("per", |value| value.integer(NonZeroU64::MIN..=NonZeroU64::MAX))?;
    let rate = UnitRate { name: source.name().to_owned(), credits, per: per.unwrap_or(NonZeroU64::MIN) };
    Ok((source, rate))
}

fn pointers(value: &Value<'_>) -> Result<Vec<Pointer>, ConfigError> {
    if !value.node.is_array() {
        return Ok(vec![value.parsed(Pointer::parse)?]);
    }
    let pointers = value.list(|item| item.parsed(Pointer::parse))?;
    if pointers.is_empty() { Err(value.error("give at least one JSON Pointer")) } else { Ok(pointers) }
}
