//! Periodic clean-up and catch-up work, in steps small enough not to delay calls.

use std::sync::Arc;
use std::time::Duration;

use paystile_engine::Problem;
use tokio::time::sleep;

use crate::app::App;

const EVERY: Duration = Duration::from_secs(30);
const MOST_STEPS: usize = 2000;
const BETWEEN_STEPS: Duration = Duration::from_millis(50);

pub async fn run(app: Arc<App>) {
    loop {
        until_done(|| app.engine.idempotency().forget_expired()).await;
        until_done(|| app.engine.grants().catch_up_some()).await;
        until_done(|| app.engine.refunds().finish_abandoned()).await;
        until_done(|| app.engine.outbox().tidy()).await;
        until_done(|| app.engine.mail().forget_old()).await;
        until_done(|| app.engine.signups().forget_expired()).await;
        until_done(|| app.engine.submissions().forget_expired()).await;
        until_done(|| app.engine.customers().finish_erasure()).await;
        let retention = app.snapshot.load().config.server.usage_retention;
        until_done(|| app.engine.usage().delete_old(retention)).await;
        sleep(retention.clamp(Duration::from_secs(1), EVERY)).await;
    }
}

/// Repeats `step` until it reports that it did nothing.
async fn until_done<F: Future<Output = Result<u64, Problem>>>(step: impl Fn() -> F) {
    // Bounded, so that one long backlog does not starve the other chores.
    for _ in 0..MOST_STEPS {
        let Ok(1..) = step().await else { return };
        sleep(BETWEEN_STEPS).await;
    }
}
