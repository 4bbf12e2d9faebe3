//! The charge after a call: the hot path.

use std::pin::pin;
use std::sync::atomic::Ordering;

use paystile_ledger::{ChargeOn, Credits, Effect, Ending, Moment, Outcome};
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
        if call.count_free_row(self.core.rules.load().free_rows_per_day) {
            call.filing = Filing::CountOnly;
        }
        if call.row.idempotency_key.is_some() && call.is_free() && outcome != Outcome::Streaming {
            let kept = call.claim.as_ref().and_then(|held| held.response.as_ref());
            self.core
                .quotas
                .of(call.row.customer_id)
                .count_free_call(kept.map_or(0, |response| response.body.len()));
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
    fn count_free_row(&self, free_rows_per_day: u32) -> bool {
        let is_stream_end = self.filing != Filing::New;
        if !self.is_free() || is_stream_end && self.quote.is_free() {
            return false;
        }
        let (member, day) = (&self.caller.0.member, self.row.time.day());
        let mut state = member.state.lock();
        let today = state.free_calls.on(day);
        let (count, most) = match self.row.outcome {
            Outcome::Refused | Outcome::Replayed => (&mut today.refusals_and_replays, UNSERVED_ROWS_A_DAY),
            _ => (&mut today.others, free_rows_per_day),
        };
        *count = count.saturating_add(1);
        let needs_its_row = is_stream_end || self.claim.is_some() && self.effect != Effect::None;
        if *count <= most || !needs_its_row {
            return *count > most;
        }
        today.kept_past_the_limit = today.kept_past_the_limit.saturating_add(1);
        if today.kept_past_the_limit >= free_rows_per_day {
            member.refused_until.store(day.next().start().0, Ordering::Relaxed);
        }
        false
    }

    /// Some free calls cannot go without a row, so the only bound on those rows is to refuse their customer.
    pub(super) fn require_room_for_its_row(&self) -> Result<(), Problem> {
        let wait = Moment(self.caller.0.member.refused_until.load(Ordering::Relaxed)).since(self.row.time);
        if wait.is_zero() {
            return Ok(());
        }
        let detail =
            "You have made too many free calls today. Try again tomorrow, or ask the API's operator.";
        Err(Problem::new(Code::RateLimited, detail).retry_after(wait))
    }
}
