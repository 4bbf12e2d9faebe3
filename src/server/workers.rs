//! The threads that proxy. Each has a runtime of its own, so a call never changes thread.

use std::sync::Arc;
use std::thread::JoinHandle;

use tokio::net::TcpStream;
use tokio::runtime::{Builder, Handle};
use tokio_util::sync::CancellationToken;

use super::connection::Connection;
use super::listener::{ConnectionPermit, Listener};
use crate::app::App;
use crate::proxy::{self, Client, Peer};

/// At the default of 61, a busy worker would break up the runs of calls that take the same step together.
const POLLS_BETWEEN_EVENTS: u32 = 256;

pub struct Workers {
    runtimes: Vec<Handle>,
    threads: Vec<JoinHandle<()>>,
    stop: CancellationToken,
}

impl Workers {
    pub fn start(count: usize) -> std::io::Result<Self> {
        let mut workers = Self { runtimes: Vec::new(), threads: Vec::new(), stop: CancellationToken::new() };
        for _ in 0..count {
            let runtime =
                Builder::new_current_thread().enable_all().event_interval(POLLS_BETWEEN_EVENTS).build()?;
            workers.runtimes.push(runtime.handle().clone());
            let stopped = workers.stop.clone().cancelled_owned();
            let thread = std::thread::Builder::new().name("paystile-worker".to_owned());
            workers.threads.push(thread.spawn(move || runtime.block_on(stopped))?);
        }
        Ok(workers)
    }

    /// Hands connections to the workers round-robin, until shutdown begins.
    pub fn serve(
        &self,
        mut listener: Listener,
        app: Arc<App>,
        own_routes: axum::Router,
    ) -> impl Future<Output = ()> + use<> {
        let runtimes = self.runtimes.clone();
        async move {
            for (worker, runtime) in runtimes.iter().enumerate().cycle() {
                let accepting = app.draining.run_until_cancelled(listener.accept(&app));
                let Some((stream, address, permit)) = accepting.await else { return };
                let Ok(stream) = stream.into_std() else { continue };
                let snapshot = app.snapshot.load();
                let connection = Connection {
                    app: Arc::clone(&app),
                    tls: snapshot.config.server.tls.clone(),
                    idle: snapshot.config.server.idle_timeout,
                    stall: snapshot.max_read_timeout,
                    draining: app.draining.child_token(),
                };
                let own_routes = own_routes.clone();
                let serving = async move {
                    let Ok(stream) = TcpStream::from_std(stream) else { return };
                    let permit = match permit {
                        ConnectionPermit::Serve(permit) => permit,
                        ConnectionPermit::Reject(_permit) => {
                            return Box::pin(connection.reject(stream)).await;
                        }
                    };
                    let client = Client::new(address.ip(), connection.tls.is_some());
                    let peer =
                        Arc::new(Peer::new(Arc::clone(&connection.app), own_routes, worker, client, permit));
                    connection.serve(stream, |request| proxy::handle(&peer, request)).await;
                };
                app.work.spawn_on(serving, runtime);
            }
        }
    }

    /// Drops whatever the workers are still running.
    pub async fn stop(self) {
        self.stop.cancel();
        let joined =
            tokio::task::spawn_blocking(|| self.threads.into_iter().for_each(|thread| drop(thread.join())));
        drop(joined.await);
    }
}
