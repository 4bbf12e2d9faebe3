//! The check of the balance before a call, and the wait for credits that other calls hold.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use paystile_ledger::{Admission, HeldUp};
use tokio::time::{Instant, timeout_at};

use super::state::Call;
use crate::books::{Activity, Books, CallState};
use crate::model::{Code, Problem};

/// How often a waiting call looks for holds that other nodes have released.
const LOOK_AGAIN_AFTER: Duration = Duration::from_millis(50);

/// Says whether the call had to wait.
pub(super) async fn acquire(call: &mut Call, max_wait: Duration) -> Result<bool, Problem> {
    let Call { books, state, .. } = call;
    books.require_storage(state.row.customer_id)?;
    let admission = match queue_to_join(books, state)? {
        Some(held_up) => Admission::Wait(held_up),
        None => books.try_hold(state).await?,
    };
    let Admission::Wait(mut held_up) = admission else { return Ok(false) };
    let deadline = Instant::now() + max_wait;
    while let Admission::Wait(other) = Box::pin(wait_for(books, held_up, state, deadline)).await? {
        held_up = other;
    }
    Ok(true)
}

/// What earlier calls are waiting for, if this call needs it too and so must not overtake them.
fn queue_to_join(books: &Books, call: &CallState) -> Result<Option<HeldUp>, Problem> {
    let rules = books.rules.load();
    let plan = rules
        .plans
        .get(call.row.plan.as_str())
        .ok_or_else(|| Problem::plan_not_configured(&call.row.plan))?;
    if !call.quote.needs_hold(&plan.terms) {
        return Ok(None);
    }
    let mut state = call.key.account.state.lock();
    let mut queues = state
        .activity()
        .wait_queues
        .iter()
        .filter(|(_, queue)| queue.strong_count() > 0)
        .map(|(what, _)| *what);
    Ok(queues.find(|&held_up| call.quote.competes_for(held_up, &plan.terms)))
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
    let queue = wait_queue(account.state.lock().activity(), held_up);
    // A call whose time runs out in the queue still tries once, since it may need less than those ahead of it.
    let _first = timeout_at(deadline, queue.lock()).await;
    loop {
        let changed = pin!(account.credits_changed());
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

fn wait_queue(state: &mut Activity, held_up: HeldUp) -> Arc<tokio::sync::Mutex<()>> {
    state.wait_queues.retain(|(_, queue)| queue.strong_count() > 0);
    let existing =
        state.wait_queues.iter().filter(|(what, _)| *what == held_up).find_map(|(_, queue)| queue.upgrade());
    existing.unwrap_or_else(|| {
        let queue = Arc::default();
        state.wait_queues.push((held_up, Arc::downgrade(&queue)));
        queue
    })
}
