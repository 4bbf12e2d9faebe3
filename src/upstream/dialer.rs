//! Opens connections to an upstream.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use parking_lot::Mutex;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::Instant;
use tokio_rustls::TlsConnector;
use tokio_util::task::AbortOnDropHandle;

use super::pool::{STREAMS_A_CONNECTION, Sender, UpstreamConnection};
use super::transport::Transport;
use crate::config::{self, UpstreamServer};

/// Bounds a response's head, and what is buffered in each direction.
const BUFFER_BYTES: usize = 128 << 10;

/// The connection's window has room for every stream's, so that one slow caller cannot stall the others.
const STREAM_WINDOW: u32 = 256 << 10;

/// gRPC servers close a connection that pings more often than this.
const PING_EVERY: Duration = Duration::from_mins(6);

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
        let last_read = Arc::new(Mutex::new(Instant::now()));
        let stream = Transport { stream, last_read: Arc::clone(&last_read) };
        let sender = match (&self.tls, self.http2) {
            (Some((connector, name)), true) => {
                drive_http2(connector.connect(name.clone(), stream).await?).await?
            }
            (Some((connector, name)), false) => {
                drive_http1(connector.connect(name.clone(), stream).await?, last_read).await?
            }
            (None, true) => drive_http2(stream.stream).await?,
            (None, false) => drive_http1(stream, last_read).await?,
        };
        Ok(UpstreamConnection { sender, retires_at: Instant::now() + self.max_age })
    }
}

pub fn is_out_of_files(error: &anyhow::Error) -> bool {
    // The same on Linux and macOS. `ErrorKind` has no name for them.
    const ENFILE: i32 = 23;
    const EMFILE: i32 = 24;
    matches!(error.downcast_ref().and_then(std::io::Error::raw_os_error), Some(ENFILE | EMFILE))
}

async fn drive_http1(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    last_read: Arc<Mutex<Instant>>,
) -> anyhow::Result<Sender> {
    let (sender, connection) = http1::Builder::new()
        .max_header_size(BUFFER_BYTES)
        .max_buf_size(BUFFER_BYTES)
        .writev(false)
        .handshake(TokioIo::new(stream))
        .await?;
    // Its errors reach the call through the response or its body.
    let driver = tokio::spawn(async { drop(connection.with_upgrades().await) });
    Ok(Sender::Http1 { sender, last_read, _driver: AbortOnDropHandle::new(driver) })
}

/// The connection closes by itself once nobody has its sender and its streams have ended.
async fn drive_http2(stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) -> anyhow::Result<Sender> {
    let (sender, connection) = http2::Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .keep_alive_interval(PING_EVERY)
        .max_header_list_size(BUFFER_BYTES as u32)
        .max_send_buf_size(BUFFER_BYTES)
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(STREAM_WINDOW * STREAMS_A_CONNECTION as u32)
        .handshake(TokioIo::new(stream))
        .await?;
    tokio::spawn(async { drop(connection.await) });
    Ok(Sender::Http2 { sender, users: Arc::new(()) })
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
