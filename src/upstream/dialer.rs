//! Opens connections to an upstream.

use std::sync::Arc;

use anyhow::Context;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_util::task::AbortOnDropHandle;

use super::pool::UpstreamConnection;
use crate::config;

/// Bounds a response's head, and what is buffered in each direction.
const BUFFER_BYTES: usize = 128 << 10;

pub struct Dialer {
    host: String,
    port: u16,
    tls: Option<(TlsConnector, ServerName<'static>)>,
}

impl Dialer {
    pub fn new(config: &config::Upstream) -> anyhow::Result<Self> {
        let tls = config.tls.then(|| tls_for(config)).transpose()?;
        Ok(Self { host: config.host.clone(), port: config.port, tls })
    }

    pub async fn dial(self: Arc<Self>) -> anyhow::Result<UpstreamConnection> {
        let stream = TcpStream::connect((self.host.as_str(), self.port)).await?;
        stream.set_nodelay(true)?;
        match &self.tls {
            Some((connector, name)) => drive(connector.connect(name.clone(), stream).await?).await,
            None => drive(stream).await,
        }
    }
}

pub fn is_out_of_files(error: &anyhow::Error) -> bool {
    // The same on Linux and macOS. `ErrorKind` has no name for them.
    const ENFILE: i32 = 23;
    const EMFILE: i32 = 24;
    matches!(error.downcast_ref().and_then(std::io::Error::raw_os_error), Some(ENFILE | EMFILE))
}

async fn drive(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
) -> anyhow::Result<UpstreamConnection> {
    let (sender, connection) = http1::Builder::new()
        .max_header_size(BUFFER_BYTES)
        .max_buf_size(BUFFER_BYTES)
        .writev(false)
        .handshake(TokioIo::new(stream))
        .await?;
    // Its errors reach the call through the response or its body.
    let driver = tokio::spawn(async { drop(connection.await) });
    Ok(UpstreamConnection { sender, _driver: AbortOnDropHandle::new(driver) })
}

fn tls_for(config: &config::Upstream) -> anyhow::Result<(TlsConnector, ServerName<'static>)> {
    let roots = config.authorities.and_system().map_err(anyhow::Error::msg)?.roots();
    let provider = rustls::crypto::CryptoProvider::get_default().context("no TLS provider is installed")?;
    let mut client = rustls::ClientConfig::builder_with_provider(Arc::clone(provider))
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    client.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok((Arc::new(client).into(), ServerName::try_from(config.host.clone())?))
}
