//! What every part of a running gateway shares.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use bytes::Bytes;
use http::Response;
use paystile_engine::{Engine, Problem, Rules, Settings, system_clock};
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::config::{Config, Timeouts};
use crate::jobs::Announcer;
use crate::metrics::{Metrics, RouteMetrics};
use crate::proxy::Upstream;
use crate::search::Index;

pub struct App {
    pub engine: Engine,
    pub site: ArcSwap<Site>,
    pub metrics: Metrics,
    /// Cancelled when the gateway starts to shut down.
    pub draining: CancellationToken,
    /// Callers' connections, and calls that outlive theirs. Shutdown waits for them.
    pub work: TaskTracker,
}

impl App {
    /// The response for one of Paystile's own errors, which is counted.
    pub fn refuse(&self, problem: Problem) -> Response<Bytes> {
        self.metrics.count_problem(problem.code());
        problem.into_response()
    }

    /// Refuses a plan that only another node's config has, since its prices are not known here.
    pub fn require_plan(&self, site: &Site, plan: &str) -> Result<(), Problem> {
        if site.config.plans.contains_key(plan) {
            return Ok(());
        }
        self.metrics.missing_plans.with_label_values(&[plan]).inc();
        Err(Problem::plan_not_configured(plan))
    }
}

/// One config, with what is built from it. A call keeps the one that it started under.
pub struct Site {
    pub config: Config,
    /// In the order of `config.upstreams`.
    pub upstreams: Vec<Upstream>,
    /// In the order of `config.routes`.
    pub route_metrics: Vec<RouteMetrics>,
    /// Where customers reach the gateway, with no trailing slash.
    pub public_url: String,
    /// How long a caller may leave a response unread, on the most patient route.
    pub longest_stall: Duration,
    pub search_index: Option<Index>,
}

impl Site {
    pub fn new(
        config: Config,
        metrics: &Metrics,
        announcer: &Announcer,
        previous: Option<&Self>,
    ) -> anyhow::Result<Arc<Self>> {
        let upstreams = config.upstreams.iter().map(|upstream| {
            let earlier = previous
                .and_then(|site| site.upstreams.iter().find(|earlier| earlier.config.name == upstream.name));
            Upstream::new(upstream, config.server.workers, metrics, announcer, earlier)
        });
        let scheme = if config.server.tls.is_some() { "https" } else { "http" };
        let routes = config.routes.all().iter();
        Ok(Arc::new(Self {
            upstreams: upstreams.collect::<anyhow::Result<_>>()?,
            route_metrics: routes
                .map(|route| metrics.route(&route.name, &config.upstreams[route.upstream].name))
                .collect(),
            public_url: config
                .server
                .public_url
                .clone()
                .unwrap_or_else(|| format!("{scheme}://{}", config.server.listen)),
            longest_stall: config
                .routes
                .all()
                .iter()
                .map(|route| route.timeout.read)
                .max()
                .unwrap_or(Timeouts::default().read),
            search_index: config.search_index.as_ref().map(Index::new).transpose()?,
            config,
        }))
    }

    /// For when file descriptors run out: these would keep theirs until the next call that gets through.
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
            .map(|route| route.name.to_string())
            .collect(),
        invite_digits: config.invite_digits,
        search_index: config.search_index.is_some(),
        stored_responses: config.server.stored_responses,
        free_rows_per_day: config.server.free_rows_per_day,
        config_hash: Some(billing_hash(config)),
    }
}

/// The same for two configs that charge every call alike, whatever their order or their upstreams.
fn billing_hash(config: &Config) -> String {
    let routes = config.routes.all().iter().map(|route| {
        let prices = config.plans.keys().map(|plan| route.allows(plan).then(|| route.price_for(plan)));
        let call = (&route.name, &route.method, &route.path);
        format!("{call:?} {:?}", (route.public, &route.metered, &route.charge_on, Vec::from_iter(prices)))
    });
    let plans = config.plans.iter().map(|(name, plan)| format!("{name} {:?}", plan.rules));
    hex::encode(Sha256::digest(format!("{:?}", BTreeSet::from_iter(routes.chain(plans)))))
}

pub fn settings(config: &Config) -> Settings {
    let server = &config.server;
    Settings {
        database: server.database.clone(),
        connections: server.database_connections,
        node_lease: server.node_lease,
        redis: server.redis.clone(),
        durability: server.durability,
        rules: rules(config),
        webhooks: config.webhooks.iter().map(|webhook| webhook.destination.clone()).collect(),
        clock: system_clock(),
    }
}
