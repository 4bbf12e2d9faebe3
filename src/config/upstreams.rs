//! `[upstreams.NAME]`

use http::{HeaderMap, HeaderName, HeaderValue};
use paystile_engine::Authorities;
use url::{Host, Url};

use super::protection::{self, Protection};
use super::table::Table;
use super::value::{Value, check_name};
use super::{ConfigError, timeouts};
use crate::routing::Timeouts;

const KEYS: &[&str] = &[
    "url",
    "headers",
    "forward_key",
    "honors_idempotency_key",
    "rewrite_locations",
    "ca_file",
    "timeout",
    "sla",
    "circuit_breaker",
    "retry",
    "bulkhead",
];

/// Headers that frame a message or belong to one connection.
const TRANSPORT_HEADERS: &[&str] =
    &["connection", "content-length", "keep-alive", "proxy-connection", "te", "transfer-encoding", "upgrade"];

#[derive(Debug, Clone)]
pub struct Upstream {
    pub name: String,
    pub tls: bool,
    /// What to connect to; an IPv6 address has no brackets.
    pub host: String,
    pub port: u16,
    /// The host and port as the URL has them.
    pub address: String,
    /// The `Host` header.
    pub authority: HeaderValue,
    /// Empty, or a path with no trailing slash.
    pub base_path: String,
    pub headers: HeaderMap,
    pub forward_key: bool,
    pub honors_idempotency_key: bool,
    pub rewrite_locations: bool,
    /// Trusted besides the system's roots.
    pub authorities: Authorities,
    pub timeout: Timeouts,
    /// For its routes that have a `metered.format`.
    pub timeout_for_models: Timeouts,
    pub protection: Protection,
}

impl Upstream {
    /// An upstream with the defaults for all but its URL.
    pub fn new(name: &str, url: &str) -> Result<Self, &'static str> {
        const NO_HOST: &str = "the URL needs a host";
        let url = parse_base_url(url)?;
        Ok(Self {
            name: name.to_owned(),
            tls: url.scheme() == "https",
            host: match url.host().ok_or(NO_HOST)? {
                Host::Ipv6(address) => address.to_string(),
                host => host.to_string(),
            },
            port: url.port_or_known_default().filter(|&port| port != 0).ok_or("the port cannot be 0")?,
            address: url.authority().to_owned(),
            authority: HeaderValue::from_str(url.authority()).map_err(|_| NO_HOST)?,
            base_path: url.path().trim_end_matches('/').to_owned(),
            headers: HeaderMap::new(),
            forward_key: false,
            honors_idempotency_key: false,
            rewrite_locations: true,
            authorities: Authorities::default(),
            timeout: Timeouts::default(),
            timeout_for_models: Timeouts::for_models(),
            protection: Protection::default(),
        })
    }
}

pub fn read(root: &Table<'_>) -> Result<Vec<Upstream>, ConfigError> {
    let entries = root.optional("upstreams", Value::entries)?.unwrap_or_default();
    entries.iter().map(|(name, value)| read_one(name, value)).collect()
}

/// An `http` or `https` URL that a path can be appended to.
pub fn parse_base_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or(r#"expected an http or https URL, such as "http://127.0.0.1:3000""#)?;
    if url.authority().contains('@') {
        return Err("the URL cannot hold a user or password; send credentials in a header");
    }
    if url.query().is_some() || url.fragment().is_some() {
        return Err("the URL cannot have a query or a fragment");
    }
    Ok(url)
}

pub fn parse_header_name(text: &str) -> Result<HeaderName, &'static str> {
    let name = HeaderName::try_from(text).map_err(|_| "not a valid header name")?;
    if TRANSPORT_HEADERS.contains(&name.as_str()) {
        return Err("this header belongs to the connection, which Paystile manages");
    }
    Ok(name)
}

fn read_one(name: &str, value: &Value<'_>) -> Result<Upstream, ConfigError> {
    let table = value.table(KEYS)?;
    check_name(name).map_err(|error| value.error(error))?;
    let url = table.required("url", "give the address of the API")?;
    let default = url.parsed(|url| Upstream::new(name, url))?;
    if !default.tls && table.get("ca_file").is_some() {
        return Err(table.error("ca_file", "only an https upstream has a certificate to check"));
    }
    let timeout = timeouts::read(&table, default.timeout)?;
    let mut headers = table.optional("headers", headers)?.unwrap_or_default();
    Ok(Upstream {
        authority: headers.remove(http::header::HOST).unwrap_or(default.authority),
        headers,
        forward_key: table.optional("forward_key", Value::boolean)?.unwrap_or(default.forward_key),
        honors_idempotency_key: table.optional("honors_idempotency_key", Value::boolean)?.unwrap_or(false),
        rewrite_locations: table
            .optional("rewrite_locations", Value::boolean)?
            .unwrap_or(default.rewrite_locations),
        authorities: table.optional("ca_file", authorities)?.unwrap_or_default(),
        timeout,
        timeout_for_models: timeouts::read(&table, default.timeout_for_models)?,
        protection: protection::read(&table, timeout.call)?,
        ..default
    })
}

pub fn headers(value: &Value<'_>) -> Result<HeaderMap, ConfigError> {
    let mut headers = HeaderMap::new();
    for (name, value) in value.entries()? {
        let name = parse_header_name(name).map_err(|error| value.error(error))?;
        let mut secret = value.parsed(|text| {
            HeaderValue::from_str(text).map_err(|_| "a header value has no line break or control character")
        })?;
        secret.set_sensitive(true);
        if headers.try_insert(name, secret).map_err(|error| value.error(error))?.is_some() {
            return Err(value.error("this header is already set; header names ignore case"));
        }
    }
    Ok(headers)
}

pub fn authorities(value: &Value<'_>) -> Result<Authorities, ConfigError> {
    Authorities::in_file(&value.path()?).map_err(|why| value.error(why))
}
