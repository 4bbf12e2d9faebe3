//! Starting and stopping the gateway.

mod activity;
mod connection;
mod head;
mod http1;
mod http2;
mod listener;
mod operators;
mod reload;
mod routers;
mod workers;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::Context;
use arc_swap::ArcSwap;
use listener::{Listener, MOST_CALLERS, MOST_OPERATORS};
use paystile_engine::Engine;
pub use reload::ReadConfig;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use workers::Workers;

use crate::app::{self, App, ConfigSnapshot};
use crate::config::Config;
use crate::jobs;
use crate::metrics::Metrics;
use crate::notices::NoticeSender;
use crate::telemetry::Telemetry;

pub struct Gateway {
    pub address: SocketAddr,
    pub admin_address: SocketAddr,
    pub app: Arc<App>,
    workers: Workers,
    stop_signals: [Signal; 2],
}

impl Gateway {
    /// Serves from the moment it returns. The runtime that calls it runs the admin API and the jobs.
    /// With `reread`, each of its signals reloads the config.
    pub async fn start(
        mut config: Config,
        admin_token: String,
        reread: Option<(Signal, ReadConfig)>,
    ) -> anyhow::Result<Self> {
        let stop_signals = [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?];
        let budget = listener::connection_budget();
        let (most_callers, most_operators) = (MOST_CALLERS.min(budget), MOST_OPERATORS.min(budget));
        let callers = Listener::bind(config.server.listen, most_callers).context("server.listen")?;
        let operators =
            Listener::bind(config.server.admin_listen, most_operators).context("server.admin_listen")?;
        let (address, admin_address) = (callers.address()?, operators.address()?);
        config.server.listen = address;

        let metrics = Metrics::new()?;
        let (notice_sender, notices) = NoticeSender::new();
        let snapshot = ConfigSnapshot::new(config, &metrics, &notice_sender, None)?;
        let telemetry =
            snapshot.config.telemetry.as_ref().map(Telemetry::start).transpose().context("telemetry")?;
        let engine = Engine::open(app::settings(&snapshot.config)).await?;
        let app = Arc::new(App {
            engine,
            snapshot: ArcSwap::new(Arc::clone(&snapshot)),
            metrics,
            telemetry,
            is_stopping: false.into(),
            draining: CancellationToken::new(),
            work: TaskTracker::new(),
        });

        if let Some((hang_up, read)) = reread {
            let reloading = reload::on_each(hang_up, Arc::clone(&app), read, notice_sender);
            tokio::spawn(app.engine.supervise("reload", reloading));
        }
        jobs::start(&app, notices)?;
        let workers = Workers::start(snapshot.config.server.workers)?;
        let accepting = workers.serve(callers, Arc::clone(&app), routers::customers(&app));
        tokio::spawn(app.engine.supervise("listener", accepting));
        tokio::spawn(operators::serve(operators, Arc::clone(&app), routers::operators(&app, &admin_token)));
        tracing::info!(listen = %address, admin_listen = %admin_address, most_connections = most_callers, "listening");
        Ok(Self { address, admin_address, app, workers, stop_signals })
    }

    /// Serves until SIGTERM or SIGINT, then drains.
    pub async fn run(mut self) -> anyhow::Result<()> {
        let [terminate, interrupt] = &mut self.stop_signals;
        let is_terminated = tokio::select! {
            _ = terminate.recv() => true,
            _ = interrupt.recv() => false,
        };
        self.app.is_stopping.store(true, Ordering::Relaxed);
        let delay = self.app.snapshot.load().config.server.drain_delay;
        if is_terminated && !delay.is_zero() {
            tracing::info!("no longer ready; serving until the drain");
            let _ = tokio::time::timeout(delay, interrupt.recv()).await;
        }
        tracing::info!("draining");
        self.app.draining.cancel();
        self.app.work.close();
        let max_wait = self.app.snapshot.load().config.server.drain_timeout;
        let drained = tokio::select! {
            drained = tokio::time::timeout(max_wait, self.app.work.wait()) => drained.is_ok(),
            _ = interrupt.recv() => false,
        };
        if !drained {
            tracing::warn!("calls that were still running are cut off, and not charged");
        }
        self.workers.stop().await;
        self.app.engine.close().await;
        if let Some(telemetry) = &self.app.telemetry {
            telemetry.stop().await;
        }
        tracing::info!("stopped");
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    #[tokio::test]
    async fn a_dead_task_fails_both_probes() {
        let directory = tempfile::tempdir().unwrap();
        let text = r#"server = { listen = "127.0.0.1:0", admin_listen = "127.0.0.1:0", workers = 1 }"#;
        let config = Config::parse(text, &directory.path().join("paystile.toml")).unwrap();
        let gateway = Gateway::start(config, "token".to_owned(), None).await.unwrap();
        let probe = async |path: &str| {
            let (mut socket, mut answer) =
                (tokio::net::TcpStream::connect(gateway.admin_address).await.unwrap(), String::new());
            socket
                .write_all(format!("GET {path} HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n").as_bytes())
                .await
                .unwrap();
            socket.read_to_string(&mut answer).await.unwrap();
            answer
        };
        assert!(probe("/healthz").await.starts_with("HTTP/1.1 200"));

        gateway.app.engine.supervise("sample", async { panic!("a bug") }).await;
        let health = probe("/healthz").await;
        assert!(health.starts_with("HTTP/1.1 503") && health.contains("sample"), "{health}");
        assert!(probe("/readyz").await.starts_with("HTTP/1.1 503"));
    }
}
