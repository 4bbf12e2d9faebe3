//! The check before a call, and the holds of calls in flight.
//!
//! SQLite's holds are in memory, so a crash takes them with it. PostgreSQL's are rows, which all nodes see.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use paystile_ledger::{Admission, HeldUp, Hold, Quote, check};
use tokio::time::{Instant, timeout_at};

use super::Call;
use super::committer::{Answer, PATIENCE, Request};
use crate::directory::MemberState;
use crate::{Code, CustomerId, Engine, Problem, UsageId};

/// How often a waiting call looks for holds that other nodes have released.
const LOOK_AGAIN_AFTER: Duration = Duration::from_millis(50);

#[derive(Clone, Copy)]
pub(super) enum Holding {
    Nothing,
    InMemory(Hold),
    /// It has a row in `holds`, or may have.
    InDatabase,
}

pub(crate) struct HoldRequest {
    pub call: UsageId,
    pub customer: CustomerId,
    pub quote: Quote,
}

impl Engine {
    /// A call at the edge of the balance waits up to `patience` for the holds to settle.
    pub async fn admit(&self, call: &mut Call, patience: Duration) -> Result<(), Problem> {
        if !self.core.can_store_for(call.row.customer_id) {
            return Err(Problem::store_unavailable());
        }
        if !self.core.rules.load().plans.contains_key(call.row.plan.as_str()) {
            return Err(Problem::plan_not_configured(&call.row.plan));
        }
        if let Admission::Wait(mut held_up) = self.try_admit(call).await? {
            call.waited = true;
            let deadline = Instant::now() + patience;
            while let Admission::Wait(other) = Box::pin(self.wait_for(held_up, call, deadline)).await? {
                held_up = other;
            }
        }
        call.pending = None;
        Ok(())
    }

    /// Waits until the call may run, or is held up by something else. Only the first in the queue asks, so however
    /// many wait, they cost the database the same.
    async fn wait_for(
        &self,
        held_up: HeldUp,
        call: &mut Call,
        deadline: Instant,
    ) -> Result<Admission, Problem> {
        let too_long = || {
            let detail =
                "Your calls in flight are holding your credits. Wait for them to end, or add credits.";
            Problem::new(Code::CreditsInFlight, detail)
        };
        let member = Arc::clone(&call.caller.0.member);
        let queue = wait_queue(&mut member.state.lock(), held_up);
        // A call whose time runs out in the queue still tries once, since it may need less than those ahead of it.
        let _first = timeout_at(deadline, queue.lock()).await;
        loop {
            let changed = pin!(member.credits_changed.notified());
            match self.try_admit(call).await? {
                Admission::Wait(_) if Instant::now() >= deadline => return Err(too_long()),
                Admission::Wait(still) if still == held_up => {}
                other => return Ok(other),
            }
            let _ = timeout_at(deadline.min(Instant::now() + LOOK_AGAIN_AFTER), changed).await;
        }
    }

    async fn try_admit(&self, call: &mut Call) -> Result<Admission, Problem> {
        let mut checked = self.check_in_memory(call);
        if self.core.store.is_shared() && checked.is_err() {
            let quota = self.core.quotas.of(call.row.customer_id);
            Box::pin(quota.free_calls.wait()).await;
            quota.count_free_call(0);
            Box::pin(self.core.loader.refresh(call.caller.0.key.hash, true)).await?;
            checked = self.check_in_memory(call);
        }
        match checked? {
            Some(admission) => Ok(admission),
            None => Box::pin(self.hold_in_database(call)).await,
        }
    }

    /// `None` if the call needs a hold that other nodes must see. That is judged under the lock too, since the
    /// customer's plan can change at any time.
    fn check_in_memory(&self, call: &mut Call) -> Result<Option<Admission>, Problem> {
        let (rules, now) = (self.core.rules.load(), self.now());
        let mut state = call.caller.0.member.state.lock();
        let terms = rules.terms(&state.plan);
        if self.core.store.is_shared() && call.quote.needs_hold(terms) {
            return Ok(None);
        }
        let admission = check(&state.account, terms, call.quote, &state.holds, now)?;
        if let Admission::Run(Some(hold)) = admission {
            state.holds.add(hold);
            call.holding = Holding::InMemory(hold);
        }
        Ok(Some(admission))
    }

    async fn hold_in_database(&self, call: &mut Call) -> Result<Admission, Problem> {
        // Set first: if the answer is lost, settling the call must still release the hold.
        call.holding = Holding::InDatabase;
        let request = HoldRequest { call: call.row.id, customer: call.row.customer_id, quote: call.quote };
        match self.core.committer.ask(Request::Hold(request), Instant::now() + PATIENCE).await {
            Some(Ok(Answer::Admission(admission))) => Ok(admission),
            Some(Err(refusal)) => Err(refusal),
            _ => Err(Problem::store_unavailable()),
        }
    }
}

fn wait_queue(state: &mut MemberState, held_up: HeldUp) -> Arc<tokio::sync::Mutex<()>> {
    state.wait_queues.retain(|(_, queue)| queue.strong_count() > 0);
    let existing =
        state.wait_queues.iter().filter(|(what, _)| *what == held_up).find_map(|(_, queue)| queue.upgrade());
    existing.unwrap_or_else(|| {
        let queue = Arc::default();
        state.wait_queues.push((held_up, Arc::downgrade(&queue)));
        queue
    })
}

impl Call {
    /// Only after the charge: until then the credits must not look free. A row in `holds` goes with the charge.
    pub(super) fn release_hold(&mut self) {
        let member = &self.caller.0.member;
        match std::mem::replace(&mut self.holding, Holding::Nothing) {
            Holding::Nothing => return,
            Holding::InMemory(hold) => member.state.lock().holds.release(hold),
            Holding::InDatabase => {}
        }
        member.credits_changed.notify_waiters();
    }
}
