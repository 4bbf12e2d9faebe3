//! Asks upstreams about calls whose outcome is unknown, and undoes those that cannot be confirmed.

use std::sync::Arc;
use std::time::Duration;

use http::Method;
use paystile_engine::{FollowUpStep, UnknownCall};

use crate::app::App;
use crate::proxy::follow_up;

const AT_ONCE: usize = 256;

/// How long a node reserves a call for follow-up. Requests time out at half of this, so two never overlap.
const LEASE: Duration = Duration::from_secs(60);
const SHORT_WAIT: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_mins(5);

pub async fn run(app: Arc<App>) {
    let work = |call: UnknownCall| {
        let app = Arc::clone(&app);
        async move {
            let step = next_step(&app, &call).await;
            // If this cannot be stored, the call is picked up again when its lease ends.
            drop(app.engine.idempotency().advance(call, step).await);
        }
    };
    super::work_through(AT_ONCE, |room| app.engine.idempotency().take_due(room, LEASE), work).await;
}

async fn next_step(app: &App, call: &UnknownCall) -> FollowUpStep {
    let snapshot = app.snapshot.load_full();
    let Some(route) = snapshot.config.routes.named(&call.row.route) else {
        return FollowUpStep::LeaveToOperator;
    };
    let upstream = &snapshot.upstreams[route.upstream];
    let Some(permit) = follow_up::try_acquire(upstream) else {
        return FollowUpStep::TryAgain { after: backed_off(SHORT_WAIT, 0), failures: call.failures };
    };
    let ask = async |method: &Method, path: String| {
        let sending = follow_up::send(
            permit,
            upstream,
            route,
            method,
            &path,
            call,
            snapshot.config.server.public_url.as_deref(),
        );
        tokio::time::timeout(LEASE / 2, sending).await.ok().flatten()
    };
    let undo = route.idempotency.undo.as_ref();
    let undo =
        undo.and_then(|undo| Some((&undo.method, undo.path.fill(&call.row.path, &call.upstream_key)?)));
    if call.is_being_undone() {
        let Some((method, path)) = undo else { return FollowUpStep::LeaveToOperator };
        return match ask(method, path).await {
            Some((200..300 | 404, _)) => FollowUpStep::Undone,
            _ => FollowUpStep::TryAgain {
                after: backed_off(SHORT_WAIT, call.failures),
                failures: call.failures + 1,
            },
        };
    }

    let mut not_found = false;
    if let Some(check) = &route.idempotency.status_check
        && let Some(path) = check.path.fill(&call.row.path, &call.upstream_key)
    {
        // Computed before the request, so that we give up only on a check that began after the deadline.
        let time_left = call.since.plus(check.give_up_after).since(app.engine.now());
        match ask(&Method::GET, path).await {
            Some((status @ 200..300, response)) => return FollowUpStep::Happened(status, response),
            answer => not_found = matches!(answer, Some((404, _))),
        }
        if !time_left.is_zero() {
            let (after, failures) = if not_found {
                (check.every, 0)
            } else {
                (backed_off(check.every, call.failures), call.failures + 1)
            };
            return FollowUpStep::TryAgain { after: after.min(time_left), failures };
        }
    }
    match (undo, not_found) {
        (Some(_), _) => FollowUpStep::BeginUndo,
        (None, true) => FollowUpStep::DidNotHappen,
        (None, false) => FollowUpStep::LeaveToOperator,
    }
}

/// Doubles with each failure, with jitter so that retries are spread out.
fn backed_off(first: Duration, failures: u32) -> Duration {
    first
        .saturating_mul(1 << failures.min(20))
        .min(LONGEST_WAIT.max(first))
        .mul_f64(1.0 + fastrand::f64() / 4.0)
}
