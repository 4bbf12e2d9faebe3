//! Sends requests to an upstream, with connection pools, timeouts, retries, a breaker and a bulkhead. Nothing here
//! knows about billing.

mod arriving;
pub mod attempt;
mod connection;
mod deadlines;
mod dialer;
mod failure;
mod grpc;
mod grpc_request;
mod hang_up;
mod health;
mod http1;
mod http2;
mod limited_body;
mod pool;
mod response;
mod retry;
mod send;
mod servers;
mod transport;
mod upload;

use std::sync::Arc;

use connection::UpstreamConnection;
pub use failure::Failure;
pub use hang_up::HangUp;
pub use limited_body::LimitedBody;
use paystile_engine::{Message, system_clock};
use paystile_resilience::{BreakerState, Bulkhead, CircuitBreaker, DedicatedThreads};
use prometheus::IntCounter;
pub use response::{OpenBody, OpenSocket, ResponseBody, UpstreamResponse};
pub use retry::UpstreamCall;
use servers::{Server, Servers};
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;
pub use upload::{REPEATABLE_UP_TO, Upload};

use crate::config;
use crate::metrics::Metrics;
use crate::notices::NoticeSender;

const FOLLOW_UPS_AT_ONCE: usize = 16;

/// What a request is, besides HTTP.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    Http,
    WebSocket,
    Grpc,
}

pub struct Upstream {
    pub config: config::Upstream,
    pub breaker: CircuitBreaker,
    pub bulkhead: Bulkhead,
    retries: IntCounter,
    pub servers: Servers,
    workers: usize,
    pub follow_ups: Semaphore,
    threads: Option<DedicatedThreads>,
}

impl Upstream {
    /// On a reload, the breaker, the bulkhead and the servers of the `earlier` upstream keep their state. Call
    /// [`Self::apply_limits`] to give them the new settings.
    pub fn new(
        config: &config::Upstream,
        workers: usize,
        metrics: &Metrics,
        notice_sender: &NoticeSender,
        earlier: Option<&Self>,
    ) -> anyhow::Result<Self> {
        let (name, limits) = (config.name.clone(), config.protection.bulkhead);
        let servers = Servers::new(config, workers + 1, earlier.map(|earlier| &earlier.servers))?;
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
        let (notice_sender, now) = (notice_sender.clone(), system_clock());
        breaker.on_transition(move |from, to| {
            tracing::warn!(
                upstream = name,
                from = from.as_str(),
                to = to.as_str(),
                "the breaker changed state"
            );
            transitions.with_label_values(&[name.as_str(), to.as_str()]).inc();
            // Send one "opened" and one "closed" event for an outage, and none for the half-open probes between.
            match (from == BreakerState::Closed, to == BreakerState::Closed) {
                (true, false) => notice_sender.announce(Message::breaker_opened(&name, to.as_str(), now())),
                (false, true) => notice_sender.announce(Message::breaker_closed(&name, now())),
                _ => {}
            }
        });
        Ok(Self {
            config: config.clone(),
            breaker,
            bulkhead: earlier.map_or(bulkhead, |earlier| earlier.bulkhead.clone()),
            retries: metrics.retries.with_label_values(&[&config.name]),
            servers,
            workers,
            follow_ups: Semaphore::new(FOLLOW_UPS_AT_ONCE),
            threads,
        })
    }

    pub fn apply_limits(&self) -> anyhow::Result<()> {
        let (protection, limits) = (&self.config.protection, self.config.protection.bulkhead);
        self.breaker.reconfigure(protection.breaker.clone())?;
        Ok(self.bulkhead.reconfigure(limits.max_concurrent_calls, limits.max_wait, limits.max_waiting)?)
    }

    pub fn close_idle_connections(&self) {
        self.servers.close_idle_connections();
    }

    pub fn follow_up_pool(&self) -> usize {
        self.workers
    }

    /// Dials on the upstream's dedicated threads if it has any, since a connection's I/O stays where it was opened.
    async fn connect(&self, server: &Server) -> Result<UpstreamConnection, Failure> {
        let dialing = Arc::clone(&server.dialer).dial();
        let connection = match &self.threads {
            Some(threads) => {
                AbortOnDropHandle::new(threads.spawn(dialing)).await.unwrap_or_else(|error| Err(error.into()))
            }
            None => dialing.await,
        };
        connection.inspect(|_| server.note_connecting(true)).map_err(|error| {
            tracing::warn!(upstream = self.config.name, server = server.config.origin(), %error, "the upstream could not be reached");
            if dialer::is_out_of_files(&error) { Failure::OutOfFiles } else { Failure::Unreachable }
        })
    }
}
