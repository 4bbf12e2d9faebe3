//! The config file. Each table has a file here with its type, its defaults and a `read` that checks it.

mod books;
mod brand;
mod document;
mod error;
mod idempotency;
mod invites;
mod mail;
mod metered;
mod plans;
mod protection;
mod routes;
mod search_index;
mod selectors;
mod server;
mod signup;
mod stripe;
mod table;
mod telemetry;
#[cfg(test)]
mod tests;
mod timeouts;
mod tls;
mod upstreams;
mod value;
mod webhooks;

use std::collections::BTreeMap;
use std::path::Path;

pub use books::Books;
pub use brand::Brand;
use document::Document;
pub use error::ConfigError;
pub use mail::{Mail, MailTransport, Smtp, SmtpSecurity};
use paystile_engine::SignupTerms;
pub use paystile_engine::parse_database;
use paystile_ledger::Credits;
pub use plans::Plan;
pub use protection::FailureStatuses;
pub use routes::{derive_name, parse_method};
pub use search_index::SearchIndex;
pub use server::{Server, parse_address, token_file};
pub use stripe::{CUSTOMER_PARAMETER, Stripe};
pub use telemetry::Telemetry;
pub use upstreams::{HealthCheck, Upstream, UpstreamServer, parse_base_url};
pub use value::{check_name, parse_duration};
pub use webhooks::Webhook;

use crate::routing::{Route, RouteError, Routes};

pub const DEFAULT_FILE: &str = "paystile.toml";

const TABLES: &[&str] = &[
    "server",
    "books",
    "upstreams",
    "routes",
    "plans",
    "invites",
    "webhooks",
    "stripe",
    "search_index",
    "signup",
    "mail",
    "brand",
    "telemetry",
];

#[derive(Debug, Clone)]
pub struct Config {
    pub server: Server,
    pub books: Books,
    pub upstreams: Vec<Upstream>,
    pub routes: Routes,
    /// Always has `default`.
    pub plans: BTreeMap<String, Plan>,
    pub invite_digits: u8,
    pub webhooks: Vec<Webhook>,
    pub stripe: Option<Stripe>,
    pub search_index: Option<SearchIndex>,
    /// There is none without `mail`.
    pub signup: Option<SignupTerms>,
    pub mail: Option<Mail>,
    pub brand: Brand,
    pub telemetry: Option<Telemetry>,
    /// Pages then say that their data is sample data. No file can set it.
    pub is_demo: bool,
}

impl Config {
    pub fn load(file: &Path) -> Result<Self, ConfigError> {
        Self::parse(&document::read_file(file)?, file)
    }

    /// `file` is named in errors, and relative paths start from its directory.
    pub fn parse(text: &str, file: &Path) -> Result<Self, ConfigError> {
        Self::read(&Document::parse(text, file)?)
    }

    /// Sells every path of one upstream at one price, with the defaults for all else.
    pub fn flat_rate(upstream: Upstream, price: Credits) -> Result<Self, RouteError> {
        let mut routes = Routes::default();
        routes.add(Route::new("all", "/{*rest}", price))?;
        Ok(Self {
            server: Server::defaults(Path::new(DEFAULT_FILE)),
            books: Books::default(),
            upstreams: vec![upstream],
            routes,
            plans: plans::defaults(),
            invite_digits: invites::DEFAULT_DIGITS,
            webhooks: Vec::new(),
            stripe: None,
            search_index: None,
            signup: None,
            mail: None,
            brand: Brand::default(),
            telemetry: None,
            is_demo: false,
        })
    }

    fn read(document: &Document<'_>) -> Result<Self, ConfigError> {
        let root = document.root().table(TABLES)?;
        let server = server::read(&root, document.file)?;
        let upstreams = upstreams::read(&root)?;
        let mut routes = routes::read(&root, &server, &upstreams, &plans::names(&root)?)?;
        let plans = plans::read(&root, &mut routes)?;
        Ok(Self {
            signup: signup::read(&root, &Vec::from_iter(plans.keys().map(String::as_str)))?,
            mail: mail::read(&root, &server)?,
            brand: root.optional("brand", brand::read)?.unwrap_or_default(),
            telemetry: root.optional("telemetry", telemetry::read)?,
            server,
            books: books::read(&root)?,
            upstreams,
            routes,
            stripe: stripe::read(&root, &plans)?,
            plans,
            is_demo: false,
            invite_digits: invites::read(&root)?,
            webhooks: webhooks::read(&root)?,
            search_index: root.optional("search_index", search_index::read)?,
        })
    }
}
