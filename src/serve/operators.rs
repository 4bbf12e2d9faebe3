//! Serves the admin listener. It goes on through a drain, so that `/readyz` can say so.

use std::sync::Arc;

use futures_util::TryFutureExt;
use http::Request;
use hyper::body::Incoming;
use tokio_util::sync::CancellationToken;
use tower_service::Service;

use super::connection::Connection;
use super::listener::{Listener, Place};
use crate::app::App;
use crate::proxy::Reply;

pub async fn serve(mut listener: Listener, app: Arc<App>, router: axum::Router) {
    loop {
        let (stream, _, place) = listener.accept(&app).await;
        let (idle, draining) = (app.site.load().config.server.idle_timeout, CancellationToken::new());
        let connection = Connection { app: Arc::clone(&app), tls: None, idle, stall: idle, draining };
        let router = router.clone();
        let handle = move |request: Request<Incoming>| {
            router.clone().call(request).map_ok(|response| response.map(Reply::Own))
        };
        tokio::spawn(async move {
            match place {
                Place::Seat(_seat) => connection.serve(stream, handle).await,
                Place::Standing(_room) => connection.turn_away(stream).await,
            }
        });
    }
}
