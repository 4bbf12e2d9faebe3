//! What every part of a running gateway shares.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use arc_swap::ArcSwap;
use bytes::Bytes;
use http::{HeaderName, Response};
use paystile_engine::{
    Customer, CustomerFilter, Engine, MAIL, Page, Paging, Problem, Rules, Settings, system_clock,
};
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::config::{Config, Server};
use crate::inspection::InspectionMemory;
use crate::mail::Mailer;
use crate::metrics::{Metrics, RouteMetrics};
use crate::notices::NoticeSender;
use crate::routing::{GOOGLE_KEY_HEADER, Route, Timeouts};
use crate::search::{self, Index};
use crate::telemetry::Telemetry;
use crate::upstream::Upstream;

pub struct App {
    pub engine: Engine,
    pub snapshot: ArcSwap<ConfigSnapshot>,
    pub metrics: Metrics,
    pub telemetry: Option<Telemetry>,
    /// Set from the signal to stop. Calls are still served until `draining`.
    pub is_stopping: AtomicBool,
    /// Cancelled when the gateway takes no more calls.
    pub draining: CancellationToken,
    /// Open connections, and calls that continue after a disconnect. Shutdown waits for them.
    pub work: TaskTracker,
}

impl App {
    pub async fn search_customers(
        &self,
        filter: CustomerFilter,
        paging: Paging,
    ) -> Result<Page<Customer>, Problem> {
        let snapshot = self.snapshot.load_full();
        search::customers(&self.engine, snapshot.search_index.as_ref(), &self.metrics, filter, paging).await
    }

    /// The response for one of Paystile's own errors, which is counted.
    pub fn refuse(&self, problem: Problem) -> Response<Bytes> {
        self.metrics.count_problem(problem.code());
        problem.into_response()
    }

    /// Refuses a plan that only another node's config has, since its prices are not known here.
    pub fn require_plan(&self, snapshot: &ConfigSnapshot, plan: &str) -> Result<(), Problem> {
        if snapshot.config.plans.contains_key(plan) {
            return Ok(());
        }
        self.metrics.missing_plans.with_label_values(&[plan]).inc();
        Err(Problem::plan_not_configured(plan))
    }
}

/// One version of the config, with the clients and metrics built from it. A reload replaces it, and running calls
/// keep the version that they started with.
pub struct ConfigSnapshot {
    pub config: Config,
    /// In the order of `config.upstreams`.
    pub upstreams: Vec<Upstream>,
    /// In the order of `config.routes`.
    pub route_metrics: Vec<RouteMetrics>,
    /// Where customers reach the gateway, with no trailing slash.
    pub public_url: String,
    /// The longest `timeout.read` of any route, which limits how long a caller may leave a response unread.
    pub max_read_timeout: Duration,
    pub search_index: Option<Index>,
    pub mailer: Option<Mailer>,
    pub inspection_memory: Arc<InspectionMemory>,
    /// `key_headers`, and the header that Gemini's SDKs use.
    pub key_headers_with_googles: Vec<HeaderName>,
}

impl ConfigSnapshot {
    pub fn new(
        config: Config,
        metrics: &Metrics,
        notice_sender: &NoticeSender,
        previous: Option<&Self>,
    ) -> anyhow::Result<Arc<Self>> {
        let upstreams = config.upstreams.iter().map(|upstream| {
            let earlier = previous.and_then(|snapshot| {
                snapshot.upstreams.iter().find(|earlier| earlier.config.name == upstream.name)
            });
            Upstream::new(upstream, config.server.workers, metrics, notice_sender, earlier)
        });
        let scheme = if config.server.tls.is_some() { "https" } else { "http" };
        let routes = config.routes.all().iter();
        let Server { inspection_memory, max_inspected_body, workers, ref key_headers, .. } = config.server;
        let memory = previous.map(|snapshot| Arc::clone(&snapshot.inspection_memory));
        Ok(Arc::new(Self {
            inspection_memory: memory
                .filter(|memory| memory.sizes == (inspection_memory, max_inspected_body))
                .unwrap_or_else(|| {
                    Arc::new(InspectionMemory::new(inspection_memory, max_inspected_body, workers))
                }),
            key_headers_with_googles: [key_headers, &[HeaderName::from_static(GOOGLE_KEY_HEADER)][..]]
                .concat(),
            upstreams: upstreams.collect::<anyhow::Result<_>>()?,
            route_metrics: routes
                .map(|route| metrics.route(&route.name, &config.upstreams[route.upstream].name))
                .collect(),
            public_url: config
                .server
                .public_url
                .clone()
                .unwrap_or_else(|| format!("{scheme}://{}", config.server.listen)),
            max_read_timeout: config
                .routes
                .all()
                .iter()
                .map(|route| route.timeout.read)
                .max()
                .unwrap_or(Timeouts::default().read),
            search_index: config.search_index.as_ref().map(Index::new).transpose()?,
            mailer: config.mail.as_ref().map(Mailer::new).transpose()?,
            config,
        }))
    }

    /// The headers in which a call to this route may have its API key.
    pub fn key_headers(&self, route: &Route) -> &[HeaderName] {
        let takes_google_key = self.config.routes.group_of(route).takes_google_key;
        if takes_google_key { &self.key_headers_with_googles } else { &self.config.server.key_headers }
    }

    /// Frees file descriptors when the process has run out.
    pub fn close_idle_upstream_connections(&self) {
        self.upstreams.iter().for_each(Upstream::close_idle_connections);
    }
}

pub fn rules(config: &Config) -> Rules {
    Rules {
        plans: config.plans.iter().map(|(name, plan)| (name.clone(), plan.rules.clone())).collect(),
        routes: config
            .routes
            .all()
            .iter()
            .filter(|route| !route.public)
            .map(|route| (route.name.to_string(), route.price.clone()))
            .collect(),
        currency: config.books.currency,
        time_zone: Some(config.books.time_zone.clone()),
        calendar: Default::default(),
        invite_digits: config.invite_digits,
        search_index: config.search_index.is_some(),
        stored_responses: config.server.stored_responses,
        free_rows_per_day: config.server.free_rows_per_day,
        config_hash: Some(billing_hash(config)),
    }
}

/// A hash of only the settings that affect billing, so that nodes can tell when their configs charge differently.
fn billing_hash(config: &Config) -> String {
    let routes = config.routes.all().iter().map(|route| {
        let prices = config.plans.keys().map(|plan| route.allows(plan).then(|| route.plan_price(plan)));
        let rank = config.routes.alternatives(route).position(|other| other.index == route.index);
        let call = (&route.name, &route.method, &route.path, &route.when, rank);
        format!("{call:?} {:?}", (route.public, route.websocket, Vec::from_iter(prices)))
    });
    let plans = config.plans.iter().map(|(name, plan)| format!("{name} {:?}", plan.rules));
    let books = (config.books.currency.map(|currency| currency.code()), config.books.time_zone.iana_name());
    hex::encode(Sha256::digest(format!("{books:?} {:?}", BTreeSet::from_iter(routes.chain(plans)))))
}

pub fn settings(config: &Config) -> Settings {
    let server = &config.server;
    let webhooks = config.webhooks.iter().map(|webhook| webhook.destination.clone());
    let books = paystile_engine::BookSettings {
        database: server.database.clone(),
        connections: server.database_connections,
        node_lease: server.node_lease,
        durability: server.durability,
        rules: rules(config),
        destinations: webhooks.chain(config.mail.as_ref().map(|_| MAIL.to_owned())).collect(),
        clock: system_clock(),
    };
    Settings { books, redis: server.redis.clone() }
}
