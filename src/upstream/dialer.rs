//! Opens connections to an upstream.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio::time::Instant;
use tokio_rustls::TlsConnector;

use super::connection::UpstreamConnection;
use super::transport::Transport;
use super::{http1, http2};
use crate::config::{self, UpstreamServer};

pub struct Dialer {
    host: String,
    port: u16,
    tls: Option<(TlsConnector, ServerName<'static>)>,
    http2: bool,
    max_age: Duration,
}

impl Dialer {
    pub fn new(config: &config::Upstream, server: &UpstreamServer) -> anyhow::Result<Self> {
        let tls = server.tls.then(|| tls_for(config, &server.host)).transpose()?;
        Ok(Self {
            host: server.host.clone(),
            port: server.port,
            tls,
            http2: config.http2,
            max_age: config.max_connection_age,
        })
    }

    pub async fn dial(self: Arc<Self>) -> anyhow::Result<UpstreamConnection> {
        let stream = TcpStream::connect((self.host.as_str(), self.port)).await?;
        stream.set_nodelay(true)?;
        match &self.tls {
            Some((connector, name)) => {
                self.open(connector.connect(name.clone(), Transport(stream)).await?).await
            }
            None if self.http2 => self.open(stream).await,
            None => self.open(Transport(stream)).await,
        }
    }

    async fn open(&self, stream: impl http1::Stream + 'static) -> anyhow::Result<UpstreamConnection> {
        let retires_at = Instant::now() + self.max_age;
        Ok(if self.http2 {
            UpstreamConnection::Http2(http2::Connection::open(stream, retires_at).await?)
        } else {
            UpstreamConnection::Http1(http1::Connection::new(stream, retires_at))
        })
    }
}

pub fn is_out_of_files(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref().and_then(std::io::Error::raw_os_error), Some(libc::ENFILE | libc::EMFILE))
}

fn tls_for(config: &config::Upstream, host: &str) -> anyhow::Result<(TlsConnector, ServerName<'static>)> {
    let roots = config.authorities.and_system().map_err(anyhow::Error::msg)?.roots();
    let provider = rustls::crypto::CryptoProvider::get_default().context("no TLS provider is installed")?;
    let mut client = rustls::ClientConfig::builder_with_provider(Arc::clone(provider))
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    client.alpn_protocols = vec![if config.http2 { b"h2".to_vec() } else { b"http/1.1".to_vec() }];
    Ok((Arc::new(client).into(), ServerName::try_from(host.to_owned())?))
}
