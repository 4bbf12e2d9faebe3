//! Deletes what is past its time, in steps small enough not to hold calls up.

use std::sync::Arc;
use std::time::Duration;

use paystile_engine::Problem;
use tokio::time::sleep;

use crate::app::App;

const EVERY: Duration = Duration::from_secs(30);
const BETWEEN_STEPS: Duration = Duration::from_millis(50);

pub async fn run(app: Arc<App>) {
    loop {
        until_done(|| app.engine.forget_expired_claims()).await;
        sleep(EVERY).await;
    }
}

/// `step` says how much it did.
async fn until_done<F: Future<Output = Result<u64, Problem>>>(step: impl Fn() -> F) {
    while let Ok(1..) = step().await {
        sleep(BETWEEN_STEPS).await;
    }
}
