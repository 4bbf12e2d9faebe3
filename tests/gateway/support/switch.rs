//! One address that leads to different servers over time, as a balancer's does. It ends with the test's runtime.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::io::{copy, copy_bidirectional, sink};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

pub struct Switch {
    pub port: u16,
    target: watch::Sender<Option<u16>>,
    accepted: Arc<AtomicUsize>,
}

impl Switch {
    /// Accepts connections and says nothing, until it is given a target.
    pub async fn silent() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let switch = Self { port, target: watch::Sender::new(None), accepted: Arc::default() };
        let (target, accepted) = (switch.target.clone(), Arc::clone(&switch.accepted));
        tokio::spawn(async move {
            loop {
                let (client, _) = listener.accept().await.unwrap();
                accepted.fetch_add(1, Ordering::Relaxed);
                tokio::spawn(pass_on(client, *target.borrow(), target.subscribe()));
            }
        });
        switch
    }

    /// New connections go to this port on loopback, and open ones stay where they are.
    pub fn lead_to(&self, port: u16) {
        self.target.send_if_modified(|target| {
            *target = Some(port);
            false
        });
    }

    pub fn close_connections(&self) {
        self.target.send_modify(|_| ());
    }

    pub fn accepted(&self) -> usize {
        self.accepted.load(Ordering::Relaxed)
    }
}

async fn pass_on(
    mut client: TcpStream,
    port: Option<u16>,
    mut closing: watch::Receiver<Option<u16>>,
) -> std::io::Result<()> {
    let Some(port) = port else { return copy(&mut client, &mut sink()).await.map(drop) };
    let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    tokio::select! {
        _ = closing.changed() => Ok(()),
        ended = copy_bidirectional(&mut client, &mut server) => ended.map(drop),
    }
}
