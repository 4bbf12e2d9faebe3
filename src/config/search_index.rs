//! `[search_index]`

use std::time::Duration;

use http::HeaderMap;
use paystile_engine::Authorities;
use url::Url;

use super::ConfigError;
use super::upstreams::{authorities, headers, parse_base_url};
use super::value::Value;

const KEYS: &[&str] = &["url", "index", "headers", "ca_file", "timeout"];
const DEFAULT_INDEX: &str = "paystile-customers";
const DEFAULT_TIMEOUT: Duration = Duration::from_millis(500);

#[derive(Debug, Clone, PartialEq)]
pub struct SearchIndex {
    pub url: Url,
    pub index: String,
    pub headers: HeaderMap,
    /// Trusted besides the system's roots.
    pub authorities: Authorities,
    /// How long a search waits for the index before it turns to the database.
    pub timeout: Duration,
}

pub fn read(value: &Value<'_>) -> Result<SearchIndex, ConfigError> {
    let table = value.table(KEYS)?;
    let url = table.required("url", "give the address of OpenSearch or Elasticsearch")?;
    let url = url.parsed(parse_base_url)?;
    if url.scheme() != "https" && table.get("ca_file").is_some() {
        return Err(table.error("ca_file", "only an https URL has a certificate to check"));
    }
    let index = table.optional("index", |value| value.parsed(parse_index_name))?;
    Ok(SearchIndex {
        url,
        index: index.unwrap_or_else(|| DEFAULT_INDEX.to_owned()),
        headers: table.optional("headers", headers)?.unwrap_or_default(),
        authorities: table.optional("ca_file", authorities)?.unwrap_or_default(),
        timeout: table.optional("timeout", Value::positive_duration)?.unwrap_or(DEFAULT_TIMEOUT),
    })
}

/// The name goes into URLs, where `*`, `,` or a leading `_` would mean other indexes.
fn parse_index_name(name: &str) -> Result<String, &'static str> {
    let plain = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit();
    let valid = name.len() <= 255
        && name.starts_with(plain)
        && name.chars().all(|letter| plain(letter) || "_-.".contains(letter));
    valid.then(|| name.to_owned()).ok_or(
        "an index name is 1 to 255 lower-case ASCII letters, digits, `_`, `-` or `.`, and starts with a letter or digit",
    )
}
