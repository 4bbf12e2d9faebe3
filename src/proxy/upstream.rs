//! An upstream as the running gateway knows it, and how to connect to it.

use std::sync::Arc;

use anyhow::Context;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_util::task::AbortOnDropHandle;

use super::attempt::Failure;
use super::pool::{Link, Pool};
use crate::config;

/// Bounds a response's head, and what is buffered in each direction.
const BUFFER_BYTES: usize = 128 << 10;

pub struct Upstream {
    pub config: config::Upstream,
    tls: Option<(TlsConnector, ServerName<'static>)>,
    /// One for each worker.
    pub(super) pools: Vec<Pool>,
}

impl Upstream {
    pub fn new(config: &config::Upstream, workers: usize) -> anyhow::Result<Self> {
        let tls = config
            .tls
            .then(|| tls_for(config))
            .transpose()
            .with_context(|| format!("upstreams.{}", config.name))?;
        Ok(Self { config: config.clone(), tls, pools: (0..workers).map(|_| Pool::default()).collect() })
    }

    pub(super) async fn connect(&self) -> Result<Link, Failure> {
        self.open().await.map_err(|error| {
            tracing::warn!(upstream = self.config.name, %error, "the upstream could not be reached");
            Failure::Unreachable
        })
    }

    async fn open(&self) -> anyhow::Result<Link> {
        let stream = TcpStream::connect((self.config.host.as_str(), self.config.port)).await?;
        stream.set_nodelay(true)?;
        match &self.tls {
            Some((connector, name)) => drive(connector.connect(name.clone(), stream).await?).await,
            None => drive(stream).await,
        }
    }
}

async fn drive(stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) -> anyhow::Result<Link> {
    let (sender, connection) =
        http1::Builder::new().max_buf_size(BUFFER_BYTES).handshake(TokioIo::new(stream)).await?;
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
