//! A mock upstream that can die as a process does, and come back at the same address.

use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::{JoinHandle, JoinSet};
use tokio_util::sync::CancellationToken;

use super::Upstream;

pub struct Killable {
    pub url: String,
    /// Its own `url` is not the one that dies.
    pub upstream: Upstream,
    /// Keeps other tests from taking the port while nothing listens on it.
    held: TcpSocket,
    life: Option<(CancellationToken, JoinHandle<()>)>,
}

impl Killable {
    pub async fn start() -> Self {
        let held = shared_socket(0);
        let url = format!("http://{}", held.local_addr().unwrap());
        let mut server = Self { url, upstream: Upstream::start().await, held, life: None };
        server.revive();
        server
    }

    /// Returns once every connection is closed, and new ones are refused.
    pub async fn kill(&mut self) {
        let (death, task) = self.life.take().unwrap();
        death.cancel();
        task.await.unwrap();
    }

    pub fn revive(&mut self) {
        let listener = shared_socket(self.held.local_addr().unwrap().port()).listen(1024).unwrap();
        let death = CancellationToken::new();
        self.life = Some((death.clone(), tokio::spawn(relay(listener, self.upstream.port(), death))));
    }
}

fn shared_socket(port: u16) -> TcpSocket {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseport(true).unwrap();
    socket.bind(([127, 0, 0, 1], port).into()).unwrap();
    socket
}

async fn relay(listener: TcpListener, port: u16, death: CancellationToken) {
    let mut connections = JoinSet::new();
    while let Some(accepted) = death.run_until_cancelled(listener.accept()).await {
        let (mut client, _) = accepted.unwrap();
        connections.spawn(async move {
            let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
            client.set_nodelay(true)?;
            server.set_nodelay(true)?;
            copy_bidirectional(&mut client, &mut server).await
        });
    }
    drop(listener);
    connections.shutdown().await;
}
