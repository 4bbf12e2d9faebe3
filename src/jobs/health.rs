//! Keeps the health of the upstreams' servers up to date.

use std::sync::Arc;

use futures_util::future::join_all;
use tokio::time::sleep;

use super::POLL_EVERY;
use crate::app::App;
use crate::upstream::Upstream;

pub async fn run(app: Arc<App>) {
    loop {
        let snapshot = app.snapshot.load_full();
        let watching = async {
            join_all(snapshot.upstreams.iter().map(Upstream::watch_health)).await;
            std::future::pending().await
        };
        let reloaded = async {
            while Arc::ptr_eq(&snapshot, &app.snapshot.load()) {
                sleep(POLL_EVERY).await;
            }
        };
        tokio::select! {
            () = watching => {}
            () = reloaded => {}
        }
    }
}
