//! The charge after a call: the hot path.

use std::pin::pin;

use paystile_ledger::{ChargeOn, Credits, Effect, Ending, Outcome};
use tokio::time::{Instant, timeout_at};

use super::committer::{Answer, PATIENCE, Request};
use super::settlement::{Settled, Settlement};
use super::{Call, charge};
use crate::store::Journal;
use crate::usage::{Entry, Filing};
use crate::{Code, Engine, Problem, Receipt};

/// One customer's refusals and replays past this many a day are only counted.
const UNSERVED_ROWS_A_DAY: u32 = 10_000;

impl Engine {
    /// Stores the call's row and its charge. A stream is settled twice: as `streaming`, then at its end.
    ///
    /// There is no receipt for a call that is only counted. After an error the call is free, and its row
    /// follows when the database is back.
    pub async fn settle(
        &self,
        call: &mut Call,
        status: u16,
        ending: Ending,
        charge_on: &ChargeOn,
    ) -> Result<Option<Receipt>, Problem> {
        call.conclude(status, ending, charge_on);
        let outcome = call.row.outcome;
        let now = Instant::from_std(call.started + call.duration);
        if call.filing == Filing::New && call.is_past_its_rows(self.core.rules.load().free_rows_per_day) {
            call.filing = Filing::CountOnly;
        }
        if call.row.idempotency_key.is_some() && call.is_free() && outcome != Outcome::Streaming {
            self.core.quotas.of(call.row.customer_id).count_free_idempotent_call();
        }

        // A refusal made because the store is down does not wait for the store.
        let hopeless = outcome == Outcome::Refused && !self.core.can_store_for(call.row.customer_id);
        let deadline = if hopeless { now } else { now + PATIENCE };
        // A claim ends in the transaction that charges its call.
        let ends_claim = call.claim.is_some() && outcome != Outcome::Streaming;
        let remaining = match self.core.store.journal() {
            Some(journal) if !hopeless && !ends_claim => {
                self.settle_in_journal(journal, call, deadline).await.map(Ok)
            }
            _ => Box::pin(self.settle_in_database(call, deadline)).await,
        };
        let Some(remaining) = remaining.transpose()? else {
            if !hopeless {
                tracing::error!(
                    row = call.row.to_json(),
                    "a call's row could not be stored in time; the call is free"
                );
            }
            return Err(Problem::store_unavailable());
        };
        if outcome != Outcome::Streaming {
            call.release_hold();
        }
        // A replay's receipt names the first call, which has a row.
        let has_receipt = call.filing != Filing::CountOnly || outcome == Outcome::Replayed;
        call.filing = Filing::amending(&call.row);
        call.open = outcome == Outcome::Streaming;
        Ok(has_receipt.then(|| Receipt {
            transaction_id: call.transaction_id.clone(),
            charged: call.row.charged,
            pending: call.open.then_some(call.quote.price),
            remaining,
            duration_ms: call.row.duration_ms,
        }))
    }

    async fn settle_in_journal(
        &self,
        journal: &Journal,
        call: &mut Call,
        deadline: Instant,
    ) -> Option<Credits> {
        let mut appended = self.append(journal, call);
        if appended.is_none() {
            appended = Box::pin(self.append_once_resumed(journal, call, deadline)).await;
        }
        if let Some((position, balance)) = appended
            && journal.stored(position, deadline).await
        {
            return Some(balance);
        }
        self.core.committer.give_up_on(Settlement::of(call));
        None
    }

    /// Decides and appends under the account's lock, so that the journal has an account's movements in order.
    fn append(&self, journal: &Journal, call: &mut Call) -> Option<(u64, Credits)> {
        let mut state = call.caller.0.member.state.lock();
        if state.pauses > 0 {
            return None;
        }
        let at = self.now();
        let (state, rules) = (&mut *state, self.core.rules.load());
        let changes = charge(&mut state.account, rules.terms(&state.plan), &mut call.row, call.quote.cap, at);
        let entry = Entry {
            at,
            row: &call.row,
            filing: call.filing,
            movements: &changes.movements[..],
            events: &changes.events,
        };
        Some((journal.append(&entry), changes.balance))
    }

    async fn append_once_resumed(
        &self,
        journal: &Journal,
        call: &mut Call,
        deadline: Instant,
    ) -> Option<(u64, Credits)> {
        loop {
            let resumed = pin!(self.core.resumed.notified());
            if let Some(appended) = self.append(journal, call) {
                return Some(appended);
            }
            timeout_at(deadline, resumed).await.ok()?;
        }
    }

    async fn settle_in_database(
        &self,
        call: &mut Call,
        deadline: Instant,
    ) -> Option<Result<Credits, Problem>> {
        match self.core.committer.ask(Request::Settle(Settlement::of(call)), deadline).await? {
            Ok(Answer::Settled(Settled { outcome, charged, forgiven, balance })) => {
                (call.row.outcome, call.row.charged, call.row.forgiven) = (outcome, charged, forgiven);
                Some(Ok(balance))
            }
            other => other.err().map(Err),
        }
    }
}

impl Call {
    /// Whether it has ended, or is sure to end, with no price to pay.
    fn is_free(&self) -> bool {
        self.quote.is_free() || !matches!(self.row.outcome, Outcome::Served | Outcome::Streaming)
    }

    /// Counts a free call toward its customer's rows for the day, and says whether it goes without one.
    fn is_past_its_rows(&self, free_rows_per_day: u32) -> bool {
        if !self.is_free() {
            return false;
        }
        let mut state = self.caller.0.member.state.lock();
        let today = state.free_calls.on(self.row.time.day());
        let (count, most) = match self.row.outcome {
            Outcome::Refused | Outcome::Replayed => (&mut today.refusals_and_replays, UNSERVED_ROWS_A_DAY),
            _ => (&mut today.others, free_rows_per_day),
        };
        *count = count.saturating_add(1);
        let claim_needs_the_row = self.claim.is_some() && self.effect != Effect::None;
        *count > most && !claim_needs_the_row
    }

    /// A call with an idempotency key cannot go without a row, so a free one is refused instead.
    pub(crate) fn require_room_for_a_claim(&self, free_rows_per_day: u32) -> Result<(), Problem> {
        let used = self.caller.0.member.state.lock().free_calls.on(self.row.time.day()).others;
        if !self.quote.is_free() || used < free_rows_per_day {
            return Ok(());
        }
        let detail =
            "You have made too many free calls today for an Idempotency-Key to be kept. Try again tomorrow.";
        let tomorrow = self.row.time.day().next().start();
        Err(Problem::new(Code::RateLimited, detail).retry_after(tomorrow.since(self.row.time)))
    }
}
