//! Prometheus metrics. No label comes from a request, so callers cannot add series.

use std::sync::OnceLock;
use std::time::Duration;

use compact_str::CompactString;
use paystile_engine::{Code, Engine};
use paystile_ledger::{Credits, Outcome};
use paystile_resilience::{Bulkhead, CircuitBreaker};
use prometheus::core::Collector;
use prometheus::{
    Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry,
    TextEncoder,
};

const DURATION_BUCKETS: [f64; 12] = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 30.0];

pub struct Metrics {
    registry: Registry,
    calls: IntCounterVec,
    credits: IntCounterVec,
    durations: HistogramVec,
    problems: IntCounterVec,
    backlog: IntGauge,
    calls_rejected: IntCounter,
    nodes_that_differ: IntGauge,
    pub missing_plans: IntCounterVec,
    pub config_is_current: IntGauge,
    pub retries: IntCounterVec,
    pub breaker_transitions: IntCounterVec,
    breaker_states: IntGaugeVec,
    in_flight: IntGaugeVec,
    waiting: IntGaugeVec,
    pub stripe_events: IntCounterVec,
    pub webhook_attempts: IntCounterVec,
    pub webhooks_undelivered: IntGaugeVec,
    pub mail_attempts: IntCounterVec,
    pub searches: IntCounterVec,
    pub index_backlog: IntGauge,
    pub index_failures: IntCounter,
}

/// One route's series, cached on first use to spare each call a label look-up.
pub struct RouteMetrics {
    route: CompactString,
    calls: [OnceLock<IntCounter>; Outcome::ALL.len()],
    credits: OnceLock<IntCounter>,
    duration: Histogram,
}

fn registered<M: Collector + Clone + 'static>(registry: &Registry, metric: M) -> prometheus::Result<M> {
    registry.register(Box::new(metric.clone()))?;
    Ok(metric)
}

impl Metrics {
    pub fn new() -> prometheus::Result<Self> {
        let registry = Registry::new_custom(Some("paystile".to_owned()), None)?;
        let counter =
            |name, help, labels| registered(&registry, IntCounterVec::new(Opts::new(name, help), labels)?);
        let gauge =
            |name, help, labels| registered(&registry, IntGaugeVec::new(Opts::new(name, help), labels)?);
        let single_counter = |name, help| registered(&registry, IntCounter::new(name, help)?);
        let single_gauge = |name, help| registered(&registry, IntGauge::new(name, help)?);
        let durations = HistogramOpts::new("call_duration_seconds", "Time from a call's arrival to its end.");
        let config_is_current = single_gauge("config_is_current", "0 if the last reload was refused.")?;
        config_is_current.set(1);
        let problems =
            counter("errors_total", "Errors that the gateway itself answered calls with.", &["code"])?;
        // A counter that first appears above 0 shows no increase, and an alert would miss the first errors.
        for code in Code::ALL {
            problems.with_label_values(&[code.as_str()]).inc_by(0);
        }
        Ok(Self {
            config_is_current,
            calls: counter("calls_total", "Calls made with a valid key.", &["route", "outcome"])?,
            credits: counter("credits_charged_total", "Credits taken from balances.", &["route"])?,
            problems,
            durations: registered(
                &registry,
                HistogramVec::new(durations.buckets(DURATION_BUCKETS.into()), &["upstream"])?,
            )?,
            backlog: single_gauge(
                "journal_backlog_bytes",
                "Charges in the journal that are not yet in SQLite.",
            )?,
            calls_rejected: single_counter(
                "store_rejections_total",
                "Calls whose row or charge the database rejected.",
            )?,
            nodes_that_differ: single_gauge(
                "nodes_with_other_config",
                "Live nodes whose routes or plans differ from this one's.",
            )?,
            missing_plans: counter(
                "missing_plan_refusals_total",
                "Requests refused because this node's config lacks the customer's plan.",
                &["plan"],
            )?,
            retries: counter("retries_total", "Attempts after a call's first.", &["upstream"])?,
            breaker_transitions: counter(
                "breaker_transitions_total",
                "Times that a breaker entered a state.",
                &["upstream", "state"],
            )?,
            breaker_states: gauge(
                "breaker_state",
                "1 for the state that a breaker is in.",
                &["upstream", "state"],
            )?,
            in_flight: gauge("upstream_in_flight", "Bulkhead slots in use.", &["upstream"])?,
            waiting: gauge("upstream_waiting", "Calls that wait for a bulkhead slot.", &["upstream"])?,
            stripe_events: counter(
                "stripe_events_total",
                "Events posted to the Stripe webhook.",
                &["result"],
            )?,
            webhook_attempts: counter(
                "webhook_attempts_total",
                "Tries at sending an event.",
                &["destination", "result"],
            )?,
            mail_attempts: counter("mail_attempts_total", "Tries at sending a mail.", &["result"])?,
            webhooks_undelivered: gauge(
                "webhooks_undelivered",
                "Events in the outbox.",
                &["destination", "status"],
            )?,
            searches: counter(
                "customer_searches_total",
                "Searches meant for the index, by what answered them.",
                &["source"],
            )?,
            index_backlog: single_gauge(
                "search_index_backlog",
                "Changed customers that the search index lacks.",
            )?,
            index_failures: single_counter(
                "search_index_failures_total",
                "Failed tries at updating the search index.",
            )?,
            registry,
        })
    }

    pub fn route(&self, route: &str, upstream: &str) -> RouteMetrics {
        RouteMetrics {
            route: route.into(),
            calls: Default::default(),
            credits: OnceLock::new(),
            duration: self.durations.with_label_values(&[upstream]),
        }
    }

    pub fn count_call(&self, series: &RouteMetrics, outcome: Outcome, charged: Credits, duration: Duration) {
        let route = series.route.as_str();
        series.calls[outcome as usize]
            .get_or_init(|| self.calls.with_label_values(&[route, outcome.as_str()]))
            .inc();
        series.credits.get_or_init(|| self.credits.with_label_values(&[route])).inc_by(charged.get());
        series.duration.observe(duration.as_secs_f64());
    }

    pub fn count_problem(&self, code: Code) {
        self.problems.with_label_values(&[code.as_str()]).inc();
    }
}

/// Reads the current levels into the gauges, and encodes every metric as Prometheus text.
pub fn render<'a>(
    metrics: &Metrics,
    engine: &Engine,
    upstreams: impl Iterator<Item = (&'a str, &'a CircuitBreaker, &'a Bulkhead)>,
) -> String {
    let level = |count: usize| i64::try_from(count).unwrap_or(i64::MAX);
    let status = engine.status();
    metrics.backlog.set(level(status.backlog_bytes));
    metrics.calls_rejected.inc_by(status.calls_rejected.saturating_sub(metrics.calls_rejected.get()));
    metrics.nodes_that_differ.set(status.nodes_that_differ.cast_signed());
    for gauge in [&metrics.breaker_states, &metrics.in_flight, &metrics.waiting] {
        gauge.reset();
    }
    for (name, breaker, bulkhead) in upstreams {
        let current = breaker.state().as_str();
        for state in ["closed", "open", "half_open", "forced_open"] {
            // A counter that first appears at 1 shows no increase, and an alert would miss the first opening.
            metrics.breaker_transitions.with_label_values(&[name, state]).inc_by(0);
            metrics.breaker_states.with_label_values(&[name, state]).set((state == current).into());
        }
        metrics.in_flight.with_label_values(&[name]).set(level(bulkhead.in_flight()));
        metrics.waiting.with_label_values(&[name]).set(level(bulkhead.waiting()));
    }
    for result in ["unmatched", "refused"] {
        metrics.stripe_events.with_label_values(&[result]).inc_by(0);
    }
    for source in ["index", "database"] {
        metrics.searches.with_label_values(&[source]).inc_by(0);
    }
    let mut families = metrics.registry.gather();
    families.extend(engine.redis_status().and_then(|status| redis(status).ok()).into_iter().flatten());
    TextEncoder::new().encode_to_string(&families).unwrap_or_default()
}

fn redis(status: paystile_engine::RedisStatus) -> prometheus::Result<Vec<prometheus::proto::MetricFamily>> {
    let up = IntGauge::new("paystile_redis_up", "1 while rate limits are shared through Redis.")?;
    let fallbacks =
        IntCounter::new("paystile_redis_fallbacks_total", "Calls that this node limited without Redis.")?;
    up.set(status.up.into());
    fallbacks.inc_by(status.fallbacks);
    Ok([up.collect(), fallbacks.collect()].concat())
}
