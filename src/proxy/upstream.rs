//! An upstream as the running gateway knows it.

use std::sync::Arc;

use anyhow::Context;
use paystile_engine::{Notice, system_clock};
use paystile_resilience::{BreakerState, Bulkhead, CircuitBreaker, DedicatedThreads};
use prometheus::IntCounter;
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;

use super::dialer::{self, Dialer};
use super::failure::Failure;
use super::pool::{Link, Pool};
use crate::config;
use crate::jobs::Announcer;
use crate::metrics::Metrics;

const ERRANDS_AT_ONCE: usize = 16;

pub struct Upstream {
    pub config: config::Upstream,
    pub breaker: CircuitBreaker,
    pub bulkhead: Bulkhead,
    pub(super) retries: IntCounter,
    /// One for each worker, and a last one for the jobs.
    pub(super) pools: Vec<Pool>,
    pub(super) errands: Semaphore,
    dialer: Arc<Dialer>,
    threads: Option<DedicatedThreads>,
}

impl Upstream {
    /// It goes on with the breaker and the bulkhead of an `earlier` one, which [`Self::apply_limits`] then adjusts.
    pub fn new(
        config: &config::Upstream,
        workers: usize,
        metrics: &Metrics,
        announcer: &Announcer,
        earlier: Option<&Self>,
    ) -> anyhow::Result<Self> {
        let (name, limits) = (config.name.clone(), config.protection.bulkhead);
        let dialer = Dialer::new(config).with_context(|| format!("upstreams.{name}"))?;
        let same_threads =
            earlier.filter(|earlier| earlier.config.protection.bulkhead.threads == limits.threads);
        let new_threads = || {
            limits.threads.map(|count| DedicatedThreads::new(&format!("upstream-{name}"), count)).transpose()
        };
        let threads = same_threads.map_or_else(new_threads, |earlier| Ok(earlier.threads.clone()))?;
        let bulkhead = Bulkhead::new(limits.max_concurrent_calls, limits.max_wait, limits.max_waiting)?;
        let breaker = config.protection.breaker.clone().map(CircuitBreaker::new).transpose()?;
        let breaker = earlier
            .map(|earlier| earlier.breaker.clone())
            .or(breaker)
            .unwrap_or_else(CircuitBreaker::switch_only);
        let transitions = metrics.breaker_transitions.clone();
        let (announcer, now) = (announcer.clone(), system_clock());
        breaker.on_transition(move |from, to| {
            tracing::warn!(
                upstream = name,
                from = from.as_str(),
                to = to.as_str(),
                "the breaker changed state"
            );
            transitions.with_label_values(&[name.as_str(), to.as_str()]).inc();
            // One pair of events for an outage, however many trials fail on the way.
            match (from == BreakerState::Closed, to == BreakerState::Closed) {
                (true, false) => announcer.announce(Notice::breaker_opened(&name, to.as_str(), now())),
                (false, true) => announcer.announce(Notice::breaker_closed(&name, now())),
                _ => {}
            }
        });
        Ok(Self {
            config: config.clone(),
            breaker,
            bulkhead: earlier.map_or(bulkhead, |earlier| earlier.bulkhead.clone()),
            retries: metrics.retries.with_label_values(&[&config.name]),
            pools: (0..=workers).map(|_| Pool::default()).collect(),
            errands: Semaphore::new(ERRANDS_AT_ONCE),
            dialer: Arc::new(dialer),
            threads,
        })
    }

    pub fn apply_limits(&self) -> anyhow::Result<()> {
        let (protection, limits) = (&self.config.protection, self.config.protection.bulkhead);
        self.breaker.reconfigure(protection.breaker.clone())?;
        Ok(self.bulkhead.reconfigure(limits.max_concurrent_calls, limits.max_wait, limits.max_waiting)?)
    }

    pub fn close_idle_connections(&self) {
        self.pools.iter().for_each(Pool::clear);
    }

    pub(super) fn own_pool(&self) -> usize {
        self.pools.len() - 1
    }

    /// A connection does its I/O on the runtime that opened it.
    pub(super) async fn connect(&self) -> Result<Link, Failure> {
        let dialing = Arc::clone(&self.dialer).dial();
        let link = match &self.threads {
            Some(threads) => {
                AbortOnDropHandle::new(threads.spawn(dialing)).await.unwrap_or_else(|error| Err(error.into()))
            }
            None => dialing.await,
        };
        link.map_err(|error| {
            tracing::warn!(upstream = self.config.name, %error, "the upstream could not be reached");
            if dialer::is_out_of_files(&error) { Failure::OutOfFiles } else { Failure::Unreachable }
        })
    }
}
