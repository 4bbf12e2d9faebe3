//! Serves the admin listener. It keeps running during shutdown, so that `/readyz` can report it.

use std::sync::Arc;

use futures_util::TryFutureExt;
use http::Request;
use hyper::body::Incoming;
use tokio_util::sync::CancellationToken;
use tower_service::Service;

use super::connection::Connection;
use super::listener::{ConnectionPermit, Listener};
use crate::app::App;
use crate::proxy::Reply;

pub async fn serve(mut listener: Listener, app: Arc<App>, router: axum::Router) {
    loop {
        let (stream, _, permit) = listener.accept(&app).await;
        let (idle, draining) = (app.snapshot.load().config.server.idle_timeout, CancellationToken::new());
        let connection = Connection { app: Arc::clone(&app), tls: None, idle, stall: idle, draining };
        let router = router.clone();
        let handle = move |request: Request<Incoming>| {
            router.clone().call(request).map_ok(|response| response.map(Reply::Own))
        };
        tokio::spawn(async move {
            match permit {
                ConnectionPermit::Serve(_permit) => connection.serve(stream, handle).await,
                ConnectionPermit::Reject(_permit) => connection.reject(stream).await,
            }
        });
    }
}
