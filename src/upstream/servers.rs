//! An upstream's servers: which are healthy, and which gets the next call.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use anyhow::Context;
use tokio::time::Instant;

use super::arriving::Arriving;
use super::dialer::Dialer;
use super::pool::Pool;
use crate::config::{self, UpstreamServer};

pub struct Servers {
    all: Vec<Server>,
    /// Where the search for the least busy starts, so that idle servers take turns.
    turn: AtomicUsize,
}

pub struct Server {
    pub config: UpstreamServer,
    pub(super) dialer: Arc<Dialer>,
    /// One for each worker, and a last one for requests of the gateway's own.
    pools: Vec<Arc<Pool>>,
    state: Arc<State>,
}

/// What outlasts a reload.
#[derive(Default)]
struct State {
    in_flight: AtomicUsize,
    is_unreachable: AtomicBool,
    fails_check: AtomicBool,
}

/// Counts a call as in flight on a server until it is dropped.
pub struct Visit {
    state: Arc<State>,
    pub(super) pool: Arc<Pool>,
}

impl Servers {
    pub fn new(config: &config::Upstream, pools: usize, earlier: Option<&Self>) -> anyhow::Result<Self> {
        let server = |server: &UpstreamServer| {
            let same = earlier
                .and_then(|earlier| earlier.all.iter().find(|old| old.config.origin() == server.origin()));
            let dialer = Dialer::new(config, server).with_context(|| format!("upstreams.{}", config.name))?;
            let state = same.map(|old| Arc::clone(&old.state)).unwrap_or_default();
            Ok(Server {
                config: server.clone(),
                dialer: Arc::new(dialer),
                pools: (0..pools).map(|_| Arc::default()).collect(),
                state,
            })
        };
        Ok(Self {
            all: config.servers.iter().map(server).collect::<anyhow::Result<_>>()?,
            turn: AtomicUsize::new(0),
        })
    }

    pub fn all(&self) -> &[Server] {
        &self.all
    }

    /// The healthy server with the fewest calls. If none is left, an unhealthy one is better than no answer.
    pub(super) fn pick(&self, tried: &[usize]) -> Option<(usize, &Server)> {
        let count = self.all.len();
        let first = if count > 1 { self.turn.fetch_add(1, Relaxed) % count } else { 0 };
        let in_turn = (first..count).chain(0..first).filter(|index| !tried.contains(index));
        in_turn
            .map(|index| (index, &self.all[index]))
            .min_by_key(|(_, server)| (!server.is_healthy(), server.in_flight()))
    }

    pub(super) fn close_idle_connections(&self) {
        self.pools().for_each(|pool| pool.clear());
    }

    pub(super) fn pools(&self) -> impl Iterator<Item = &Arc<Pool>> {
        self.all.iter().flat_map(|server| &server.pools)
    }
}

impl Server {
    pub fn is_healthy(&self) -> bool {
        !self.state.is_unreachable.load(Relaxed) && !self.state.fails_check.load(Relaxed)
    }

    pub fn in_flight(&self) -> usize {
        self.state.in_flight.load(Relaxed)
    }

    pub(super) fn visit(&self, pool: usize) -> Visit {
        self.state.in_flight.fetch_add(1, Relaxed);
        Visit { state: Arc::clone(&self.state), pool: Arc::clone(&self.pools[pool]) }
    }

    pub(super) fn note_connecting(&self, succeeded: bool) {
        self.note(&self.state.is_unreachable, !succeeded);
    }

    pub(super) fn note_check(&self, passed: bool) {
        self.note(&self.state.fails_check, !passed);
    }

    fn note(&self, fault: &AtomicBool, has_it: bool) {
        let was_healthy = self.is_healthy();
        fault.store(has_it, Relaxed);
        match (was_healthy, self.is_healthy()) {
            (true, false) => tracing::warn!(server = self.config.origin(), "a server is unhealthy"),
            (false, true) => tracing::info!(server = self.config.origin(), "a server is healthy again"),
            _ => {}
        }
    }
}

impl Visit {
    /// Keeps the body's connection for another call, if its request and its response are both complete.
    pub fn end(self, body: Arriving, now: Instant) {
        if let Some(connection) = body.into_http1() {
            self.pool.release(connection, now);
        }
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        self.state.in_flight.fetch_sub(1, Relaxed);
    }
}
