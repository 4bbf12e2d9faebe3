//! Asks servers whether they are healthy, and notices the idle connections that they close.

use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use http::Request;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};

use super::Upstream;
use super::connection::Exchange;
use super::servers::Server;
use super::upload::Outgoing;
use crate::config::HealthCheck;
use crate::telemetry::Span;

/// Without a `health_check`, how often a server that is left out is dialled.
const DIAL_EVERY: Duration = Duration::from_secs(1);
/// A check has its period to be answered in, but no less than this.
const LEAST_CHECK_TIME: Duration = Duration::from_secs(1);
const SWEEP_EVERY: Duration = Duration::from_secs(1);

impl Upstream {
    /// Runs until it is dropped.
    pub async fn watch_health(&self) {
        tokio::join!(join_all(self.servers.all().iter().map(|server| self.watch(server))), self.sweep());
    }

    /// No task reads an idle connection, so without calls nothing else would close it.
    async fn sweep(&self) {
        loop {
            sleep(SWEEP_EVERY).await;
            self.servers.pools().for_each(|pool| pool.sweep(Instant::now()));
        }
    }

    async fn watch(&self, server: &Server) {
        let Some(check) = &self.config.health_check else { return self.redial(server).await };
        loop {
            let passed = timeout(check.every.max(LEAST_CHECK_TIME), self.passes(server, check)).await;
            server.note_check(passed == Ok(Some(true)));
            sleep(check.every).await;
        }
    }

    /// A lone server is tried by every call, so it needs none of this.
    async fn redial(&self, server: &Server) {
        server.note_check(true);
        while self.servers.all().len() > 1 {
            sleep(DIAL_EVERY).await;
            if !server.is_healthy() {
                drop(timeout(self.config.timeout.connect, self.connect(server)).await);
            }
        }
    }

    /// On a new connection, since calls need those too.
    async fn passes(&self, server: &Server, check: &HealthCheck) -> Option<bool> {
        let (mut head, ()) = Request::get(check.path.clone()).body(()).ok()?.into_parts();
        head.headers = self.config.headers.clone();
        let exchange = Exchange {
            head: &head,
            added_headers: &[],
            server: &server.config,
            span: &Span::default(),
            threads: self.threads.as_ref(),
            last_read: Mutex::default(),
        };
        let connection = self.connect(server).await.ok()?;
        let status = exchange.run(connection, Outgoing::Whole(Bytes::new())).await.ok()?.status();
        Some(status.is_success() || status.is_redirection())
    }
}
