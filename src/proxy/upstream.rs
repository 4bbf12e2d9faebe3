//! An upstream as the running gateway knows it, and how to connect to it.

use std::sync::Arc;

use anyhow::Context;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use paystile_engine::{Notice, system_clock};
use paystile_resilience::{BreakerState, Bulkhead, CircuitBreaker, DedicatedThreads};
use prometheus::IntCounter;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio_rustls::TlsConnector;
use tokio_util::task::AbortOnDropHandle;

use super::failure::Failure;
use super::pool::{Link, Pool};
use crate::config;
use crate::jobs::Announcer;
use crate::metrics::Metrics;

/// Bounds a response's head, and what is buffered in each direction.
const BUFFER_BYTES: usize = 128 << 10;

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

struct Dialer {
    host: String,
    port: u16,
    tls: Option<(TlsConnector, ServerName<'static>)>,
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
        let tls =
            config.tls.then(|| tls_for(config)).transpose().with_context(|| format!("upstreams.{name}"))?;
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
            dialer: Arc::new(Dialer { host: config.host.clone(), port: config.port, tls }),
            threads,
        })
    }

    pub fn apply_limits(&self) -> anyhow::Result<()> {
        let (protection, limits) = (&self.config.protection, self.config.protection.bulkhead);
        self.breaker.reconfigure(protection.breaker.clone())?;
        Ok(self.bulkhead.reconfigure(limits.max_concurrent_calls, limits.max_wait, limits.max_waiting)?)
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
            Failure::Unreachable
        })
    }
}

impl Dialer {
    async fn dial(self: Arc<Self>) -> anyhow::Result<Link> {
        let stream = TcpStream::connect((self.host.as_str(), self.port)).await?;
        stream.set_nodelay(true)?;
        match &self.tls {
            Some((connector, name)) => drive(connector.connect(name.clone(), stream).await?).await,
            None => drive(stream).await,
        }
    }
}

async fn drive(stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) -> anyhow::Result<Link> {
    let (sender, connection) = http1::Builder::new()
        .max_buf_size(BUFFER_BYTES)
        .writev(false)
        .handshake(TokioIo::new(stream))
        .await?;
    // Its errors reach the call through the response or its body.
    let driver = tokio::spawn(async { drop(connection.await) });
    Ok(Link { sender, _driver: AbortOnDropHandle::new(driver) })
}

fn tls_for(config: &config::Upstream) -> anyhow::Result<(TlsConnector, ServerName<'static>)> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    for certificate in &config.ca_certificates {
        roots.add(certificate.clone()).context("ca_file")?;
    }
    anyhow::ensure!(!roots.is_empty(), "this system has no CA certificates; install them, or set `ca_file`");
    let provider = rustls::crypto::CryptoProvider::get_default().context("no TLS provider is installed")?;
    let mut client = rustls::ClientConfig::builder_with_provider(Arc::clone(provider))
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    client.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok((Arc::new(client).into(), ServerName::try_from(config.host.clone())?))
}
