//! The check of the balance before a call, and the wait for credits that other calls hold.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use paystile_ledger::{Admission, HeldUp};
use tokio::time::{Instant, timeout_at};

use super::state::Call;
use crate::books::{AccountState, Books, CallState};
use crate::model::{Code, Problem};

/// How often a waiting call looks for holds that other nodes have released.
const LOOK_AGAIN_AFTER: Duration = Duration::from_millis(50);

/// Says whether the call had to wait.
pub(super) async fn acquire(call: &mut Call, max_wait: Duration) -> Result<bool, Problem> {
    let Call { books, state, .. } = call;
    books.require_storage(state.row.customer_id)?;
    if !books.rules.load().plans.contains_key(state.row.plan.as_str()) {
        return Err(Problem::plan_not_configured(&state.row.plan));
    }
    let Admission::Wait(mut held_up) = books.try_hold(state).await? else { return Ok(false) };
    let deadline = Instant::now() + max_wait;
    while let Admission::Wait(other) = Box::pin(wait_for(books, held_up, state, deadline)).await? {
        held_up = other;
    }
    Ok(true)
}

/// Waits until the call may run, or is held up by something else. Only the first in the queue asks, so however
/// many wait, they cost the database the same.
async fn wait_for(
    books: &Books,
    held_up: HeldUp,
    call: &mut CallState,
    deadline: Instant,
) -> Result<Admission, Problem> {
    let account = Arc::clone(&call.key.account);
    let queue = wait_queue(&mut account.state.lock(), held_up);
    // A call whose time runs out in the queue still tries once, since it may need less than those ahead of it.
    let _first = timeout_at(deadline, queue.lock()).await;
    loop {
        let changed = pin!(account.credits_changed.notified());
        match books.try_hold(call).await? {
            Admission::Wait(_) if Instant::now() >= deadline => {
                let detail =
                    "Your calls in flight are holding your credits. Wait for them to end, or add credits.";
                return Err(Problem::new(Code::CreditsInFlight, detail));
            }
            Admission::Wait(still) if still == held_up => {}
            other => return Ok(other),
        }
        let _ = timeout_at(deadline.min(Instant::now() + LOOK_AGAIN_AFTER), changed).await;
    }
}

fn wait_queue(state: &mut AccountState, held_up: HeldUp) -> Arc<tokio::sync::Mutex<()>> {
    state.wait_queues.retain(|(_, queue)| queue.strong_count() > 0);
    let existing =
        state.wait_queues.iter().filter(|(what, _)| *what == held_up).find_map(|(_, queue)| queue.upgrade());
    existing.unwrap_or_else(|| {
        let queue = Arc::default();
        state.wait_queues.push((held_up, Arc::downgrade(&queue)));
        queue
    })
}
