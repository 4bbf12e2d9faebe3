//! `[upstreams.NAME]`

use std::time::Duration;

use http::uri::PathAndQuery;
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
    "urls",
    "health_check",
    "max_connection_age",
    "http2",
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
    /// At least one.
    pub servers: Vec<UpstreamServer>,
    pub health_check: Option<HealthCheck>,
    pub max_connection_age: Duration,
    pub http2: bool,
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

#[derive(Debug, Clone)]
pub struct UpstreamServer {
    pub tls: bool,
    /// What to connect to; an IPv6 address has no brackets.
    pub host: String,
    pub port: u16,
    /// The host and port as the URL has them.
    pub address: String,
    /// The `Host` header.
    pub authority: HeaderValue,
}

#[derive(Debug, Clone)]
pub struct HealthCheck {
    /// From the server's root, without the base path.
    pub path: PathAndQuery,
    pub every: Duration,
}

impl UpstreamServer {
    /// With the URL's base path.
    fn parse(url: &str) -> Result<(Self, String), &'static str> {
        const NO_HOST: &str = "the URL needs a host";
        let url = parse_base_url(url)?;
        let server = Self {
            tls: url.scheme() == "https",
            host: match url.host().ok_or(NO_HOST)? {
                Host::Ipv6(address) => address.to_string(),
                host => host.to_string(),
            },
            port: url.port_or_known_default().filter(|&port| port != 0).ok_or("the port cannot be 0")?,
            address: url.authority().to_owned(),
            authority: HeaderValue::from_str(url.authority()).map_err(|_| NO_HOST)?,
        };
        Ok((server, url.path().trim_end_matches('/').to_owned()))
    }

    pub fn scheme(&self) -> &'static str {
        if self.tls { "https" } else { "http" }
    }

    /// Its URL without the base path, in which some APIs keep their secret.
    pub fn origin(&self) -> String {
        let host = if self.host.contains(':') { format!("[{}]", self.host) } else { self.host.clone() };
        format!("{}://{host}:{}", self.scheme(), self.port)
    }
}

impl Upstream {
    /// An upstream with the defaults for all but its URL.
    pub fn new(name: &str, url: &str) -> Result<Self, &'static str> {
        let (server, base_path) = UpstreamServer::parse(url)?;
        Ok(Self {
            name: name.to_owned(),
            servers: vec![server],
            health_check: None,
            max_connection_age: Duration::from_mins(1),
            http2: false,
            base_path,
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
    let mut default = with_servers(name, &table)?;
    if !default.servers.iter().any(|server| server.tls) && table.get("ca_file").is_some() {
        return Err(table.error("ca_file", "only an https upstream has a certificate to check"));
    }
    let timeout = timeouts::read(&table, default.timeout)?;
    let mut headers = table.optional("headers", headers)?.unwrap_or_default();
    if let Some(host) = headers.remove(http::header::HOST) {
        default.servers.iter_mut().for_each(|server| server.authority = host.clone());
    }
    Ok(Upstream {
        health_check: table.optional("health_check", health_check)?,
        max_connection_age: table
            .optional("max_connection_age", Value::positive_duration)?
            .unwrap_or(default.max_connection_age),
        http2: table.optional("http2", Value::boolean)?.unwrap_or(default.http2),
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

/// An upstream with the servers of `url` or `urls`, and the defaults for the rest.
fn with_servers(name: &str, table: &Table<'_>) -> Result<Upstream, ConfigError> {
    let Some(list) = table.get("urls") else {
        return table.required("url", "give the address of the API")?.parsed(|url| Upstream::new(name, url));
    };
    if table.get("url").is_some() {
        return Err(list.error("give `url` or `urls`, not both"));
    }
    let mut joined: Option<Upstream> = None;
    list.list(|item| {
        let one = item.parsed(|url| Upstream::new(name, url))?;
        match &mut joined {
            None => joined = Some(one),
            Some(first) if first.base_path != one.base_path => {
                return Err(item.error("every server must have the same path after its address"));
            }
            Some(first)
                if first
                    .servers
                    .iter()
                    .any(|server| one.servers.iter().any(|new| new.origin() == server.origin())) =>
            {
                return Err(item.error("this server is listed already"));
            }
            Some(first) => first.servers.extend(one.servers),
        }
        Ok(())
    })?;
    joined.ok_or_else(|| list.error("give the address of at least one server"))
}

fn health_check(value: &Value<'_>) -> Result<HealthCheck, ConfigError> {
    let table = value.table(&["path", "every"])?;
    let path = table.required("path", r#"give a path such as "/health""#)?.parsed(|path| {
        path.parse().ok().filter(|_| path.starts_with('/')).ok_or(r#"expected a path such as "/health""#)
    })?;
    Ok(HealthCheck {
        path,
        every: table.optional("every", Value::positive_duration)?.unwrap_or(Duration::from_secs(5)),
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
