//! `[telemetry]`

use super::ConfigError;
use super::upstreams::parse_base_url;
use super::value::Value;

const TRACES_PATH: &str = "/v1/traces";

#[derive(Debug, Clone, PartialEq)]
pub struct Telemetry {
    /// Where spans are posted.
    pub traces_url: String,
    /// Of the calls that come with no trace.
    pub sample_ratio: f64,
}

pub fn read(value: &Value<'_>) -> Result<Telemetry, ConfigError> {
    let table = value.table(&["otlp_endpoint", "sample_ratio"])?;
    let hint = r#"give the collector's OTLP/HTTP address, such as "http://127.0.0.1:4318""#;
    let endpoint = table.required("otlp_endpoint", hint)?.parsed(parse_base_url)?;
    let ratio = |value: &Value<'_>| {
        Some(value.number()?)
            .filter(|ratio| (0.0..=1.0).contains(ratio))
            .ok_or_else(|| value.error("must be from 0 to 1"))
    };
    Ok(Telemetry {
        traces_url: endpoint.as_str().trim_end_matches('/').trim_end_matches(TRACES_PATH).to_owned()
            + TRACES_PATH,
        sample_ratio: table.optional("sample_ratio", ratio)?.unwrap_or(1.0),
    })
}
