//! The charge after a call: the hot path.

use std::pin::pin;

use paystile_ledger::{ChargeOn, Credits, Effect, Ending, Outcome};
use tokio::time::{Instant, timeout_at};

use super::committer::{Answer, PATIENCE, Request};
use super::settlement::{Settled, Settlement};
use super::{Call, charge};
use crate::store::Journal;
use crate::usage::{Entry, Filing};
use crate::{Engine, Problem, Receipt};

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
        let unserved = matches!(outcome, Outcome::Refused | Outcome::Replayed);
        if unserved
            && call.effect != Effect::Unknown
            && call.filing == Filing::New
            && call.is_past_daily_rows()
        {
            call.filing = Filing::CountOnly;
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
                let row = serde_json::to_string(&call.row).unwrap_or_default();
                tracing::error!(row, "a call's row could not be stored in time; the call is free");
            }
            return Err(Problem::store_unavailable());
        };
        if outcome != Outcome::Streaming {
            call.release_hold();
        }
        // A replay's receipt names the first call, which has a row.
        if call.filing == Filing::CountOnly && outcome != Outcome::Replayed {
            return Ok(None);
        }
        call.filing = Filing::amending(&call.row);
        call.open = outcome == Outcome::Streaming;
        Ok(Some(Receipt {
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
    fn is_past_daily_rows(&self) -> bool {
        let (day, count) = &mut self.caller.0.member.state.lock().unserved;
        if *day < self.row.time.day() {
            (*day, *count) = (self.row.time.day(), 0);
        }
        *count = count.saturating_add(1);
        *count > UNSERVED_ROWS_A_DAY
    }
}
