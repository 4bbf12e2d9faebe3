//! The threads that proxy. Each has a runtime of its own, so a call never changes thread.

use std::sync::Arc;
use std::thread::JoinHandle;

use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Handle};
use tokio_util::sync::CancellationToken;

use super::connection::Connection;
use super::listener;
use crate::app::App;
use crate::proxy::{self, Client, Peer};

pub struct Workers {
    runtimes: Vec<Handle>,
    threads: Vec<JoinHandle<()>>,
    stop: CancellationToken,
}

impl Workers {
    pub fn start(count: usize) -> std::io::Result<Self> {
        let mut workers = Self { runtimes: Vec::new(), threads: Vec::new(), stop: CancellationToken::new() };
        for _ in 0..count {
            let runtime = Builder::new_current_thread().enable_all().build()?;
            workers.runtimes.push(runtime.handle().clone());
            let stopped = workers.stop.clone().cancelled_owned();
            let thread = std::thread::Builder::new().name("paystile-worker".to_owned());
            workers.threads.push(thread.spawn(move || runtime.block_on(stopped))?);
        }
        Ok(workers)
    }

    /// Deals connections to the workers in turn, until the drain begins.
    pub fn serve(
        &self,
        listener: TcpListener,
        app: Arc<App>,
        own_routes: axum::Router,
    ) -> impl Future<Output = ()> + use<> {
        let runtimes = self.runtimes.clone();
        async move {
            let mut listener = listener::Bounded::new(listener, listener::MOST_CALLERS);
            for (worker, runtime) in runtimes.iter().enumerate().cycle() {
                let Some((stream, address, seat)) = app.draining.run_until_cancelled(listener.accept()).await
                else {
                    return;
                };
                let Ok(stream) = stream.into_std() else { continue };
                let site = app.site.load();
                let (tls, stall) = (site.config.server.tls.clone(), site.longest_stall);
                let client = Client::new(address.ip(), tls.is_some());
                let peer = Arc::new(Peer::new(Arc::clone(&app), own_routes.clone(), worker, client, seat));
                let connection = Connection { tls, stall, draining: app.draining.child_token() };
                let serving = async move {
                    let Ok(stream) = TcpStream::from_std(stream) else { return };
                    let service = hyper::service::service_fn(|request| proxy::handle(&peer, request));
                    connection.serve(stream, service).await;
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
