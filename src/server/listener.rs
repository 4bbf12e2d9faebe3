//! Accepts a bounded number of connections, and keeps running when file descriptors run out.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::app::App;

pub const MOST_CALLERS: usize = 20_000;
pub const MOST_OPERATORS: usize = 1000;

const TRY_AGAIN_AFTER: Duration = Duration::from_millis(100);

/// Raises the limit on open files, and returns how many of them one listener's connections may take. The rest
/// are for the upstreams and the database.
pub fn connection_budget() -> usize {
    let files = rlimit::increase_nofile_limit(4 * MOST_CALLERS as u64)
        .or_else(|_| rlimit::Resource::NOFILE.get_soft())
        .unwrap_or(u64::MAX);
    usize::try_from(files / 4 * 3).unwrap_or(usize::MAX)
}

pub struct Listener {
    socket: TcpListener,
    serving: Arc<Semaphore>,
    /// Bounds the connections over the limit that are being sent a 503.
    rejecting: Arc<Semaphore>,
}

/// Keep it while the connection is open.
pub enum ConnectionPermit {
    Serve(OwnedSemaphorePermit),
    /// The connection is over the limit, and gets a 503.
    Reject(OwnedSemaphorePermit),
}

impl Listener {
    pub fn bind(address: SocketAddr, limit: usize) -> anyhow::Result<Self> {
        let listen = || {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            socket.bind(address)?;
            socket.listen(4096)
        };
        Ok(Self {
            socket: listen().with_context(|| format!("cannot listen on {address}"))?,
            serving: Arc::new(Semaphore::new(limit)),
            rejecting: Arc::new(Semaphore::new(limit.div_ceil(16))),
        })
    }

    pub fn address(&self) -> std::io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    /// If even the permits for rejecting are used up, new connections wait in the kernel's backlog.
    pub async fn accept(&mut self, app: &App) -> (TcpStream, SocketAddr, ConnectionPermit) {
        loop {
            match self.socket.accept().await {
                Ok((stream, peer)) => {
                    let permit = tokio::select! {
                        biased;
                        permit = Arc::clone(&self.serving).acquire_owned() => permit.map(ConnectionPermit::Serve),
                        permit = Arc::clone(&self.rejecting).acquire_owned() => permit.map(ConnectionPermit::Reject),
                    };
                    if let Ok(permit) = permit {
                        return (stream, peer, permit);
                    }
                }
                Err(error)
                    if matches!(error.kind(), ErrorKind::ConnectionAborted | ErrorKind::ConnectionReset) => {}
                Err(error) => {
                    tracing::error!(%error, "connections cannot be accepted");
                    app.snapshot.load().close_idle_upstream_connections();
                    tokio::time::sleep(TRY_AGAIN_AFTER).await;
                }
            }
        }
    }
}
