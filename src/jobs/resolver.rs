//! Asks upstreams about calls whose outcome is unknown, and undoes those that cannot be confirmed.

use std::sync::Arc;
use std::time::Duration;

use http::Method;
use paystile_engine::{Doubt, Step};

use crate::app::App;
use crate::proxy::follow_up;

const AT_ONCE: usize = 256;

/// How long a node reserves a call for follow-up. Requests time out at half of this, so two never overlap.
const LEASE: Duration = Duration::from_secs(60);
const SHORT_WAIT: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_mins(5);

pub async fn run(app: Arc<App>) {
    let work = |doubt: Doubt| {
        let app = Arc::clone(&app);
        async move {
            let step = next_step(&app, &doubt).await;
            // If this cannot be stored, the call is picked up again when its lease ends.
            drop(app.engine.advance(doubt, step).await);
        }
    };
    super::work_through(AT_ONCE, |room| app.engine.due_doubts(room, LEASE), work).await;
}

async fn next_step(app: &App, doubt: &Doubt) -> Step {
    let snapshot = app.snapshot.load_full();
    let Some(route) = snapshot.config.routes.named(&doubt.row.route) else { return Step::LeaveToOperator };
    let upstream = &snapshot.upstreams[route.upstream];
    let Some(permit) = follow_up::try_acquire(upstream) else {
        return Step::TryAgain { after: backed_off(SHORT_WAIT, 0), failures: doubt.failures };
    };
    let ask = async |method: &Method, path: String| {
        let sending = follow_up::send(
            permit,
            upstream,
            route,
            method,
            &path,
            doubt,
            snapshot.config.server.public_url.as_deref(),
        );
        tokio::time::timeout(LEASE / 2, sending).await.ok().flatten()
    };
    let undo = route.idempotency.undo.as_ref();
    let undo =
        undo.and_then(|undo| Some((&undo.method, undo.path.fill(&doubt.row.path, &doubt.upstream_key)?)));
    if doubt.is_being_undone() {
        let Some((method, path)) = undo else { return Step::LeaveToOperator };
        return match ask(method, path).await {
            Some((200..300 | 404, _)) => Step::Undone,
            _ => {
                Step::TryAgain { after: backed_off(SHORT_WAIT, doubt.failures), failures: doubt.failures + 1 }
            }
        };
    }

    let mut not_found = false;
    if let Some(check) = &route.idempotency.status_check
        && let Some(path) = check.path.fill(&doubt.row.path, &doubt.upstream_key)
    {
        // Computed before the request, so that we give up only on a check that began after the deadline.
        let time_left = doubt.since.plus(check.give_up_after).since(app.engine.now());
        match ask(&Method::GET, path).await {
            Some((status @ 200..300, response)) => return Step::Happened(status, response),
            answer => not_found = matches!(answer, Some((404, _))),
        }
        if !time_left.is_zero() {
            let (after, failures) = if not_found {
                (check.every, 0)
            } else {
                (backed_off(check.every, doubt.failures), doubt.failures + 1)
            };
            return Step::TryAgain { after: after.min(time_left), failures };
        }
    }
    match (undo, not_found) {
        (Some(_), _) => Step::BeginUndo,
        (None, true) => Step::DidNotHappen,
        (None, false) => Step::LeaveToOperator,
    }
}

/// Doubles with each failure, with jitter so that retries are spread out.
fn backed_off(first: Duration, failures: u32) -> Duration {
    first
        .saturating_mul(1 << failures.min(20))
        .min(LONGEST_WAIT.max(first))
        .mul_f64(1.0 + fastrand::f64() / 4.0)
}
