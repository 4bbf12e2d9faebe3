//! An upstream's `sla`, `circuit_breaker`, `retry` and `bulkhead`.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use http::Method;
use paystile_ledger::status_range;
use paystile_resilience::{BreakerConfig, Budget, RetryPolicy};

use super::ConfigError;
use super::routes::parse_method;
use super::table::Table;
use super::value::Value;

/// Low enough that a few hung upstreams cannot take all of the gateway's connections.
const MOST_WAITING: usize = 2048;

/// The statuses that a breaker counts as failures.
#[derive(Debug, Clone)]
pub struct FailureStatuses(Arc<[RangeInclusive<u16>]>);

impl FailureStatuses {
    pub fn contains(&self, status: u16) -> bool {
        self.0.iter().any(|range| range.contains(&status))
    }
}

#[derive(Debug, Clone)]
pub struct Protection {
    pub budget: Option<Budget>,
    pub breaker: Option<BreakerConfig>,
    pub failure_statuses: FailureStatuses,
    pub retry: RetryPolicy,
    /// The methods that are safe to retry after the upstream may have received the request.
    pub retry_methods: Vec<Method>,
    pub bulkhead: BulkheadLimits,
}

#[derive(Debug, Clone, Copy)]
pub struct BulkheadLimits {
    pub max_concurrent_calls: usize,
    pub max_wait: Duration,
    pub max_waiting: usize,
    /// Threads of its own for the upstream's I/O.
    pub threads: Option<usize>,
}

impl Default for Protection {
    fn default() -> Self {
        Self {
            budget: None,
            breaker: None,
            failure_statuses: FailureStatuses([500..=999].into()),
            retry: RetryPolicy::default(),
            retry_methods: vec![Method::GET, Method::HEAD, Method::OPTIONS],
            bulkhead: BulkheadLimits {
                max_concurrent_calls: 1024,
                max_wait: Duration::ZERO,
                max_waiting: MOST_WAITING,
                threads: None,
            },
        }
    }
}

impl Protection {
    /// The longest that one call's attempts and waits can take, ignoring `sla`.
    pub fn worst_case(&self, call_timeout: Duration) -> Duration {
        let queueing = if self.bulkhead.max_waiting == 0 { Duration::ZERO } else { self.bulkhead.max_wait };
        self.retry.worst_case(call_timeout + queueing)
    }
}

pub fn read(upstream: &Table<'_>, call_timeout: Duration) -> Result<Protection, ConfigError> {
    let mut protection = Protection { budget: upstream.optional("sla", budget)?, ..Protection::default() };
    upstream.optional("circuit_breaker", |value| breaker(value, &mut protection))?;
    upstream.optional("retry", |value| retry(value, &mut protection))?;
    upstream.optional("bulkhead", |value| bulkhead(value, call_timeout, &mut protection.bulkhead))?;
    Ok(protection)
}

fn budget(value: &Value<'_>) -> Result<Budget, ConfigError> {
    let table = value.table(&["total", "reserve"])?;
    let total = table.required("total", "give the time promised to callers")?.positive_duration()?;
    let reserve = table.optional("reserve", Value::duration)?.unwrap_or_default();
    Budget::new(total, reserve).map_err(|why| table.error("reserve", why))
}

fn breaker(value: &Value<'_>, protection: &mut Protection) -> Result<(), ConfigError> {
    type Setter = fn(BreakerConfig, &Value<'_>) -> Result<BreakerConfig, ConfigError>;
    const SETTERS: [(&str, Setter); 7] = [
        ("minimum_number_of_calls", |config, value| Ok(config.minimum_calls(value.integer(1..=1_000_000)?))),
        ("failure_rate_threshold", |config, value| Ok(config.failure_rate_threshold(percentage(value)?))),
        ("slow_call_rate_threshold", |config, value| Ok(config.slow_call_rate_threshold(percentage(value)?))),
        ("slow_call_duration_threshold", |config, value| {
            Ok(config.slow_call_duration(value.positive_duration()?))
        }),
        ("wait_duration_in_open_state", |config, value| {
            Ok(config.wait_in_open_state(value.positive_duration()?))
        }),
        ("permitted_number_of_calls_in_half_open_state", |config, value| {
            Ok(config.half_open_permits(value.integer(1..=10_000)?))
        }),
        ("automatic_transition_from_open_to_half_open_enabled", |config, value| {
            Ok(config.automatic_transition(value.boolean()?))
        }),
    ];
    let others = ["sliding_window_type", "sliding_window_size", "failure_statuses"];
    let table = value.table(&[&others[..], &SETTERS.map(|(key, _)| key)].concat())?;

    let size = table.optional("sliding_window_size", |value| value.integer(1..=86_400))?.unwrap_or(100);
    let mut config =
        match table.optional("sliding_window_type", |value| value.one_of("window", &["count", "time"]))? {
            Some(1) => BreakerConfig::default().time_window(size),
            _ => BreakerConfig::default().count_window(size),
        };
    for (key, set) in SETTERS {
        if let Some(value) = table.get(key) {
            config = set(config, value)?;
        }
    }
    protection.breaker = Some(config);
    if let Some(statuses) = table.optional("failure_statuses", |value| value.list(status))? {
        protection.failure_statuses = FailureStatuses(statuses.into());
    }
    Ok(())
}

fn percentage(value: &Value<'_>) -> Result<f32, ConfigError> {
    match value.number()? {
        percent if percent > 0.0 && percent <= 100.0 => Ok(percent as f32),
        _ => Err(value.error(
            "must be above 0 and at most 100: at 0 the breaker would always open, and past 100 never",
        )),
    }
}

fn status(value: &Value<'_>) -> Result<RangeInclusive<u16>, ConfigError> {
    status_range(&value.status_pattern()?)
        .ok_or_else(|| value.error(r#"expected a status or a class, such as "503" or "5xx""#))
}

fn retry(value: &Value<'_>, protection: &mut Protection) -> Result<(), ConfigError> {
    let table = value.table(&["max_attempts", "wait_duration", "multiplier", "jitter", "methods"])?;
    let within = |key, range: RangeInclusive<f64>| {
        table.optional(key, |value| match value.number()? {
            number if range.contains(&number) => Ok(number),
            _ => Err(value.error(format!("expected a number from {} to {}", range.start(), range.end()))),
        })
    };
    let policy = RetryPolicy::new(
        table.optional("max_attempts", |value| value.integer(1..=100))?.unwrap_or(1),
        table.optional("wait_duration", Value::duration)?.unwrap_or(Duration::from_millis(500)),
        within("multiplier", 1.0..=100.0)?.unwrap_or(1.0),
        within("jitter", 0.0..=1.0)?.unwrap_or(0.5),
    );
    protection.retry = policy.map_err(|why| value.error(why))?;
    if let Some(methods) = table.optional("methods", |value| value.list(|item| item.parsed(parse_method)))? {
        protection.retry_methods = methods;
    }
    Ok(())
}

fn bulkhead(
    value: &Value<'_>,
    call_timeout: Duration,
    limits: &mut BulkheadLimits,
) -> Result<(), ConfigError> {
    let table =
        value.table(&["kind", "max_concurrent_calls", "max_wait_duration", "threads", "queue_capacity"])?;
    let threads = table.optional("threads", |value| value.integer(1..=256))?;
    if table.optional("kind", |value| value.one_of("kind", &["semaphore", "threads"]))? == Some(1) {
        *limits = BulkheadLimits {
            threads: threads.or(Some(2)),
            max_wait: call_timeout,
            max_waiting: 0,
            ..*limits
        };
    } else if let Some(key) = ["threads", "queue_capacity"].into_iter().find(|key| table.get(key).is_some()) {
        return Err(table.error(key, r#"only a bulkhead of `kind = "threads"` has this"#));
    }
    let at_once = table.optional("max_concurrent_calls", |value| value.integer(1..=1_000_000))?;
    limits.max_concurrent_calls = at_once.unwrap_or(limits.max_concurrent_calls);
    limits.max_wait = table.optional("max_wait_duration", Value::duration)?.unwrap_or(limits.max_wait);
    limits.max_waiting = table
        .optional("queue_capacity", |value| value.integer(0..=MOST_WAITING))?
        .unwrap_or(limits.max_waiting);
    if limits.max_waiting == 0 && table.optional("max_wait_duration", Value::duration)? > Some(Duration::ZERO)
    {
        return Err(table.error("max_wait_duration", "no call can wait without a `queue_capacity`"));
    }
    Ok(())
}
