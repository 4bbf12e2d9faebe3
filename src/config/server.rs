//! `[server]`

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use http::HeaderName;
use ipnet::IpNet;
use paystile_engine::{DEFAULT_KEY_HEADERS, Database, Durability, Redis, Rules, parse_database};
use url::{Position, Url};

use super::document::{self, Document};
use super::table::Table;
use super::upstreams::{parse_base_url, parse_header_name};
use super::value::{Value, directory_of};
use super::{ConfigError, TABLES};

const KEYS: &[&str] = &[
    "listen",
    "admin_listen",
    "database",
    "database_connections",
    "node_lease",
    "redis",
    "redis_timeout",
    "redis_ca_file",
    "workers",
    "durability",
    "public_url",
    "tls",
    "key_headers",
    "key_query",
    "trusted_proxies",
    "cors_origins",
    "cors_expose_headers",
    "max_request_body",
    "max_inspected_body",
    "inspection_memory",
    "idle_timeout",
    "drain_delay",
    "drain_timeout",
    "usage_retention",
    "stored_responses",
    "free_rows_per_day",
];

#[derive(Debug, Clone)]
pub struct Server {
    pub listen: SocketAddr,
    pub admin_listen: SocketAddr,
    pub database: Database,
    /// The size of the PostgreSQL pool.
    pub database_connections: usize,
    pub node_lease: Duration,
    pub redis: Option<Redis>,
    pub workers: usize,
    pub durability: Durability,
    /// Has no trailing slash.
    pub public_url: Option<String>,
    pub tls: Option<Arc<rustls::ServerConfig>>,
    pub trusted_proxies: Vec<IpNet>,
    pub key_headers: Vec<HeaderName>,
    pub key_query: Vec<String>,
    /// Each as a browser sends it in `Origin`, or `*`.
    pub cors_origins: Vec<String>,
    pub cors_expose_headers: Vec<HeaderName>,
    pub max_request_body: u64,
    /// At most half of `inspection_memory`.
    pub max_inspected_body: u64,
    pub inspection_memory: u64,
    pub idle_timeout: Duration,
    pub drain_delay: Duration,
    pub drain_timeout: Duration,
    pub usage_retention: Duration,
    pub stored_responses: u64,
    pub free_rows_per_day: u32,
    pub token_file: PathBuf,
}

impl Server {
    /// What an empty config at `file` gives.
    pub fn defaults(file: &Path) -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 8080).into(),
            admin_listen: (Ipv4Addr::LOCALHOST, 8081).into(),
            database: Database::Sqlite(directory_of(file).join("paystile.db")),
            database_connections: 16,
            node_lease: Duration::from_secs(15),
            redis: None,
            workers: std::thread::available_parallelism().map_or(1, NonZero::get),
            durability: Durability::Process,
            public_url: None,
            tls: None,
            trusted_proxies: Vec::new(),
            key_headers: DEFAULT_KEY_HEADERS.to_vec(),
            key_query: Vec::new(),
            cors_origins: Vec::new(),
            cors_expose_headers: Vec::new(),
            drain_delay: Duration::ZERO,
            max_request_body: 100 << 20,
            max_inspected_body: 32 << 20,
            inspection_memory: 256 << 20,
            idle_timeout: Duration::from_secs(75),
            drain_timeout: Duration::from_secs(30),
            usage_retention: Duration::from_hours(90 * 24),
            stored_responses: Rules::default().stored_responses,
            free_rows_per_day: Rules::default().free_rows_per_day,
            token_file: token_file(file),
        }
    }

    /// Reads `admin_listen` alone, so that a shell without the gateway's secrets can still find it.
    pub fn load_admin_listen(file: &Path) -> Result<Option<SocketAddr>, ConfigError> {
        load_key(file, "admin_listen", parse_address)
    }

    /// Reads `database` alone, for the same reason.
    pub fn load_database(file: &Path) -> Result<Option<Database>, ConfigError> {
        load_key(file, "database", |text| parse_database(text, directory_of(file)))
    }
}

/// Where the admin token of the config at `file` is kept.
pub fn token_file(file: &Path) -> PathBuf {
    directory_of(file).join("paystile.token")
}

pub fn read(root: &Table<'_>, file: &Path) -> Result<Server, ConfigError> {
    let default = Server::defaults(file);
    let Some(table) = root.optional("server", |value| value.table(KEYS))? else { return Ok(default) };
    let address = |value: &Value<'_>| value.parsed(parse_address);
    let inspection_memory =
        table.optional("inspection_memory", Value::size)?.unwrap_or(default.inspection_memory);
    let server = Server {
        listen: table.optional("listen", address)?.unwrap_or(default.listen),
        admin_listen: table.optional("admin_listen", address)?.unwrap_or(default.admin_listen),
        database: table
            .optional("database", |value| value.parsed(|text| parse_database(text, directory_of(file))))?
            .unwrap_or(default.database),
        database_connections: table
            .optional("database_connections", |value| value.integer(2..=1024))?
            .unwrap_or(default.database_connections),
        node_lease: table.optional("node_lease", a_second_or_more)?.unwrap_or(default.node_lease),
        redis: redis(&table, directory_of(file))?,
        workers: table.optional("workers", |value| value.integer(1..=1024))?.unwrap_or(default.workers),
        durability: table.optional("durability", durability)?.unwrap_or(default.durability),
        public_url: table.optional("public_url", public_url)?,
        tls: table.optional("tls", super::tls::read)?,
        trusted_proxies: table
            .optional("trusted_proxies", |value| value.list(|item| item.parsed(parse_network)))?
            .unwrap_or_default(),
        key_headers: table.optional("key_headers", key_headers)?.unwrap_or(default.key_headers),
        cors_origins: table
            .optional("cors_origins", |value| value.list(|item| item.parsed(parse_origin)))?
            .unwrap_or(default.cors_origins),
        key_query: table.optional("key_query", |value| value.list(Value::string))?.unwrap_or_default(),
        cors_expose_headers: table
            .optional("cors_expose_headers", |value| value.list(|item| item.parsed(parse_header_name)))?
            .unwrap_or_default(),
        drain_delay: table.optional("drain_delay", Value::duration)?.unwrap_or(default.drain_delay),
        max_request_body: table
            .optional("max_request_body", Value::size)?
            .unwrap_or(default.max_request_body),
        max_inspected_body: table
            .optional("max_inspected_body", Value::size)?
            .unwrap_or(default.max_inspected_body.min(inspection_memory / 2)),
        inspection_memory,
        idle_timeout: table.optional("idle_timeout", a_second_or_more)?.unwrap_or(default.idle_timeout),
        drain_timeout: table.optional("drain_timeout", Value::duration)?.unwrap_or(default.drain_timeout),
        usage_retention: table
            .optional("usage_retention", Value::positive_duration)?
            .unwrap_or(default.usage_retention),
        stored_responses: table
            .optional("stored_responses", Value::size)?
            .unwrap_or(default.stored_responses),
        free_rows_per_day: table
            .optional("free_rows_per_day", |value| value.integer(0..=u32::MAX))?
            .unwrap_or(default.free_rows_per_day),
        token_file: default.token_file,
    };
    if server.max_inspected_body > 1 << 30 {
        return Err(table.error("max_inspected_body", r#"must be at most "1GiB""#));
    }
    if server.max_inspected_body > inspection_memory / 2 {
        let why = "must be at least twice `max_inspected_body`, so that one customer cannot take it all";
        return Err(table.error("inspection_memory", why));
    }
    if server.listen == server.admin_listen && server.listen.port() != 0 {
        let key = if table.get("admin_listen").is_some() { "admin_listen" } else { "listen" };
        return Err(table.error(key, "`listen` and `admin_listen` must be different addresses"));
    }
    Ok(server)
}

pub fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    let address = match text.strip_prefix("localhost:") {
        Some(port) => format!("127.0.0.1:{port}").parse(),
        None => text.parse(),
    };
    address.map_err(|_| r#"expected an IP address and a port, such as "127.0.0.1:8080" or "[::]:8080""#)
}

fn load_key<T, E: std::fmt::Display>(
    file: &Path,
    key: &str,
    parse: impl FnOnce(&str) -> Result<T, E>,
) -> Result<Option<T>, ConfigError> {
    let text = document::read_file(file)?;
    let document = Document::parse(&text, file)?;
    let table = document.root().table(TABLES)?.optional("server", |value| value.table(KEYS))?;
    table.map_or(Ok(None), |table| table.optional(key, |value| value.parsed(parse)))
}

fn durability(value: &Value<'_>) -> Result<Durability, ConfigError> {
    value.parsed(|text| match text {
        "process" => Ok(Durability::Process),
        "power" => Ok(Durability::Power),
        _ => Err(r#"expected "process" or "power""#),
    })
}

fn redis(table: &Table<'_>, directory: &Path) -> Result<Option<Redis>, ConfigError> {
    let timeout = table.optional("redis_timeout", Value::positive_duration)?;
    let ca_file = table.optional("redis_ca_file", |value| Ok(directory.join(&*value.string()?)))?;
    let timeout = timeout.unwrap_or(Duration::from_millis(100));
    table.optional("redis", |value| value.parsed(|url| Redis::new(url, ca_file.as_deref(), timeout)))
}

fn a_second_or_more(value: &Value<'_>) -> Result<Duration, ConfigError> {
    Some(value.duration()?)
        .filter(|duration| duration.as_secs() >= 1)
        .ok_or_else(|| value.error(r#"must be at least "1s""#))
}

fn public_url(value: &Value<'_>) -> Result<String, ConfigError> {
    Ok(value.parsed(parse_base_url)?.as_str().trim_end_matches('/').to_owned())
}

fn key_headers(value: &Value<'_>) -> Result<Vec<HeaderName>, ConfigError> {
    let names = value.list(|item| item.parsed(parse_header_name))?;
    if names.is_empty() {
        Err(value.error("customers need at least one header to send a key in"))
    } else {
        Ok(names)
    }
}

fn parse_network(text: &str) -> Result<IpNet, &'static str> {
    let single = || text.parse::<IpAddr>().map(|ip| ip.to_canonical().into());
    text.parse()
        .or_else(|_| single())
        .map_err(|_| r#"expected an address or a network, such as "10.0.0.0/8""#)
}

fn parse_origin(text: &str) -> Result<String, &'static str> {
    if text == "*" {
        return Ok(text.to_owned());
    }
    let is_origin = |url: &Url| {
        url.host_str().is_some_and(|host| !host.contains('*'))
            && !url.authority().contains('@')
            && matches!(&url[Position::BeforePath..], "" | "/")
    };
    let url = Url::parse(text).ok().filter(is_origin);
    url.map(|url| url[..Position::BeforePath].to_owned())
        .ok_or(r#"expected "*" or an origin such as "https://app.example.com", with no path or wildcard"#)
}
