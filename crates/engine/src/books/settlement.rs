//! A call's end, as a transaction stores it: its row, its charge and its claim together.

use foldhash::HashMap;
use paystile_ledger::{CapId, ChargeOn, Credits, Effect, Ending, NewGrant, Outcome, Refund, Standing};

use super::calls::Holding;
use crate::books::{CallState, Transaction};
use crate::model::claim::outcome_unknown;
use crate::model::{Claim, Code, HeldClaim, Problem, RowWrite, StoredResponse, UsageId, UsageRow};

pub(crate) type StoredRows = HashMap<UsageId, UsageRow>;

pub(crate) struct Settlement {
    pub row: UsageRow,
    pub claim: Option<HeldClaim>,
    write: RowWrite,
    effect: Effect,
    cap: Option<CapId>,
    has_stored_hold: bool,
    holds_by_instalment: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Settled {
    pub outcome: Outcome,
    pub charged: Credits,
    pub forgiven: Credits,
    pub standing: Standing,
}

impl Settlement {
    pub fn of(call: &CallState) -> Self {
        Self {
            row: call.row.clone(),
            claim: call.claim.clone(),
            write: call.write,
            effect: call.effect,
            cap: call.quote.cap,
            has_stored_hold: call.holding == Holding::InDatabase,
            holds_by_instalment: call.holds_by_instalment,
        }
    }

    /// For the call that a stopped gateway left running under `claim`.
    pub fn of_orphan(claim: Claim) -> Option<Self> {
        let mut row = claim.running?.into_row();
        row.conclude(500, Ending::Interrupted.verdict(&ChargeOn::default()));
        let held = HeldClaim { name: claim.name, response: None };
        Some(Self { claim: Some(held), effect: Effect::Unknown, ..Self::unheld(row) })
    }

    /// For a new row whose call holds no claim and no credits.
    pub fn unheld(row: UsageRow) -> Self {
        Self {
            row,
            claim: None,
            write: RowWrite::Insert,
            effect: Effect::None,
            cap: None,
            has_stored_hold: false,
            holds_by_instalment: false,
        }
    }

    pub fn holds_anything(&self) -> bool {
        self.claim.is_some() || self.has_stored_hold
    }

    pub fn releases_hold(&self, abandoned: bool) -> bool {
        self.has_stored_hold
            && (abandoned || self.holds_by_instalment || self.row.outcome != Outcome::Streaming)
    }

    pub fn is_billable(&self) -> bool {
        matches!(self.row.outcome, Outcome::Served | Outcome::Streaming)
    }

    /// Whether it ends a call with a charge that is due only if the caller hears of it. A socket keeps its charges.
    pub fn needs_receipt(&self) -> bool {
        self.row.outcome == Outcome::Served && !self.row.price.is_zero() && !self.write.is_instalment()
    }

    /// Its own row if that may be stored already, and the row of an earlier try under its key.
    pub fn rows_to_read(&self, transaction: &Transaction<'_>, may_have_landed: bool) -> [Option<UsageId>; 2] {
        let claim = self.claim.as_ref().map(|held| transaction.claim(&held.name, self.row.customer_id));
        let lost_claim = claim.as_ref().is_some_and(|claim| !claim.is_held_by(self.row.id));
        [
            (may_have_landed || lost_claim || self.write.is_instalment()).then_some(self.row.id),
            claim.and_then(|claim| claim.call),
        ]
    }

    /// `abandoned` means that the caller has been told 503, so the call must end up free.
    pub fn apply(
        &self,
        transaction: &mut Transaction<'_>,
        stored: &StoredRows,
        abandoned: bool,
    ) -> Result<Settled, Problem> {
        if let Some(stored) = stored.get(&self.row.id).filter(|_| self.write.is_instalment()) {
            return self.continue_socket(transaction, stored, abandoned);
        }
        let (mut row, mut write) = (self.row.clone(), self.write);
        let claim = self.claim.as_ref().map(|held| (held, transaction.claim(&held.name, row.customer_id)));
        let claim = claim.filter(|(_, claim)| claim.is_held_by(row.id));
        if let Some(stored) = stored.get(&row.id) {
            if !self.replaces(stored.outcome, abandoned, claim.is_some()) {
                return self.repeat(transaction, stored, abandoned);
            }
            write = RowWrite::amending(stored);
        }
        if abandoned && self.is_billable() {
            row.conclude(
                Code::StoreUnavailable.status().as_u16(),
                Ending::Unstored.verdict(&ChargeOn::default()),
            );
        }
        if let Some((held, mut claim)) = claim.filter(|_| row.outcome != Outcome::Streaming) {
            let effect =
                if self.effect == Effect::Unknown && !claim.has_effect { Effect::None } else { self.effect };
            if effect == Effect::Unknown {
                row.outcome = Outcome::Unknown;
            }
            let replaced = claim.end_run(
                effect,
                held.response.as_ref().and_then(StoredResponse::encode),
                transaction.now,
            );
            transaction.put_claim(claim);
            if let Some(mut earlier) = replaced.and_then(|id| stored.get(&id).cloned()) {
                transaction.revise(&mut earlier, Ending::Retried)?;
            }
        }
        let standing = transaction.settle(&mut row, write, self.cap)?;
        Ok(Settled { outcome: row.outcome, charged: row.charged, forgiven: row.forgiven, standing })
    }

    /// It charges the difference from the stored row, so a second try charges nothing. A socket that is abandoned
    /// keeps what it was charged, and one that has ended stays as it is.
    fn continue_socket(
        &self,
        transaction: &mut Transaction<'_>,
        stored: &UsageRow,
        abandoned: bool,
    ) -> Result<Settled, Problem> {
        let is_open = stored.outcome == Outcome::Streaming;
        let mut row = if is_open && !abandoned { self.row.clone() } else { stored.clone() };
        if is_open && abandoned {
            let ending = if self.is_billable() { Ending::Unstored } else { Ending::Interrupted };
            row.conclude(row.status, ending.verdict(&ChargeOn::default()));
        }
        let standing = match is_open {
            true => transaction.settle(&mut row, RowWrite::continuing(stored), self.cap)?,
            false => transaction.account(row.customer_id)?.account.standing(),
        };
        Ok(Settled { outcome: row.outcome, charged: row.charged, forgiven: row.forgiven, standing })
    }

    /// Whether this settlement takes the place of a row that is stored already.
    ///
    /// | The stored row | Is replaced |
    /// |---|---|
    /// | Has this outcome, and the caller still waits | No: an earlier try of this commit stored it |
    /// | Belongs to a call that still holds its claim | Yes |
    /// | `streaming` | Yes |
    /// | `interrupted` by a node that saw this node's lease expire | Only by the end of a stream that has no claim, and whose caller still waits |
    /// | Anything else | No: the call has ended |
    fn replaces(&self, stored: Outcome, abandoned: bool, holds_claim: bool) -> bool {
        match stored {
            _ if stored == self.row.outcome && !abandoned => false,
            _ if holds_claim => true,
            Outcome::Streaming => true,
            Outcome::Interrupted => !abandoned && self.claim.is_none() && self.write != RowWrite::Insert,
            _ => false,
        }
    }

    /// The row is stored already: by an earlier try, or by a node that saw this node's lease expire.
    fn repeat(
        &self,
        transaction: &mut Transaction<'_>,
        stored: &UsageRow,
        abandoned: bool,
    ) -> Result<Settled, Problem> {
        let same_ending = stored.outcome == self.row.outcome;
        if abandoned && same_ending && stored.refunded_at.is_none() && !stored.charged.is_zero() {
            let reason = Some(NewGrant::NO_RECEIPT.to_owned());
            transaction.refund(stored.clone(), Refund { reason, ..Refund::default() })?;
        }
        if self.claim.is_some() && self.is_billable() && !same_ending {
            return Err(outcome_unknown(Some(stored.id)));
        }
        let standing = transaction.account(stored.customer_id)?.account.standing();
        Ok(Settled { outcome: stored.outcome, charged: stored.charged, forgiven: stored.forgiven, standing })
    }
}

#[cfg(test)]
mod tests {
    use Outcome::{Interrupted, Served, Streaming, Unknown};

    use super::*;

    #[test]
    fn a_stored_row_is_replaced_only_as_the_table_says() {
        let (first, later) = (RowWrite::Insert, RowWrite::amending(&UsageRow::sample()));
        // With a claim, the flag says whether the call still holds it.
        for (stored, outcome, write, claim, abandoned, replaced) in [
            (Served, Served, first, None, false, false),
            (Served, Served, first, None, true, false),
            (Streaming, Streaming, first, Some(true), false, false),
            (Streaming, Streaming, first, None, true, true),
            (Streaming, Served, later, None, false, true),
            (Streaming, Served, later, Some(true), true, true),
            (Interrupted, Served, later, None, false, true),
            (Interrupted, Served, later, None, true, false),
            (Interrupted, Streaming, first, None, false, false),
            (Interrupted, Served, later, Some(false), false, false),
            (Unknown, Served, first, Some(false), false, false),
        ] {
            let held = claim.map(|_| HeldClaim { name: String::new(), response: None });
            let settlement = Settlement {
                claim: held,
                write,
                ..Settlement::unheld(UsageRow { outcome, ..UsageRow::sample() })
            };
            let found = settlement.replaces(stored, abandoned, claim == Some(true));
            assert_eq!(found, replaced, "{stored:?} {outcome:?} {write:?} {claim:?} {abandoned}");
        }
    }
}
