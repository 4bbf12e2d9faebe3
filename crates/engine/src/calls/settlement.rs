//! A call's end, as a transaction stores it: its row, its charge and its claim together.

use foldhash::HashMap;
use paystile_ledger::{CapId, ChargeOn, Credits, Effect, Ending, Outcome};

use super::Call;
use super::admit::Holding;
use crate::claims::{Claim, Held, StoredResponse, outcome_unknown};
use crate::transaction::Transaction;
use crate::usage::Filing;
use crate::{Code, Problem, UsageId, UsageRow};

pub(crate) type StoredRows = HashMap<UsageId, UsageRow>;

pub(crate) struct Settlement {
    pub row: UsageRow,
    pub claim: Option<Held>,
    filing: Filing,
    effect: Effect,
    cap: Option<CapId>,
    has_stored_hold: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Settled {
    pub outcome: Outcome,
    pub charged: Credits,
    pub forgiven: Credits,
    pub balance: Credits,
}

impl Settlement {
    pub fn of(call: &Call) -> Self {
        Self {
            row: call.row.clone(),
            claim: call.claim.clone(),
            filing: call.filing,
            effect: call.effect,
            cap: call.quote.cap,
            has_stored_hold: matches!(call.holding, Holding::InDatabase),
        }
    }

    /// For the call that a stopped gateway left running under `claim`.
    pub fn of_orphan(claim: Claim) -> Option<Self> {
        let mut row = claim.running?;
        row.conclude(500, Ending::Interrupted.verdict(&ChargeOn::default()));
        let held = Held { name: claim.name, response: None };
        Some(Self { claim: Some(held), effect: Effect::Unknown, ..Self::unheld(row) })
    }

    /// For a new row whose call holds no claim and no credits.
    pub fn unheld(row: UsageRow) -> Self {
        Self {
            row,
            claim: None,
            filing: Filing::New,
            effect: Effect::None,
            cap: None,
            has_stored_hold: false,
        }
    }

    pub fn holds_anything(&self) -> bool {
        self.claim.is_some() || self.has_stored_hold
    }

    pub fn releases_hold(&self, abandoned: bool) -> bool {
        self.has_stored_hold && (abandoned || self.row.outcome != Outcome::Streaming)
    }

    pub fn is_billable(&self) -> bool {
        matches!(self.row.outcome, Outcome::Served | Outcome::Streaming)
    }

    /// Its own row if that may be stored already, and the row of an earlier try under its key.
    pub fn rows_to_read(&self, transaction: &Transaction<'_>, may_have_landed: bool) -> [Option<UsageId>; 2] {
        let claim = self.claim.as_ref().map(|held| transaction.claim(&held.name, self.row.customer_id));
        let lost_claim = claim.as_ref().is_some_and(|claim| !claim.is_held_by(self.row.id));
        [(may_have_landed || lost_claim).then_some(self.row.id), claim.and_then(|claim| claim.call)]
    }

    /// `abandoned` means that the caller has been told 503, so the call must end up free.
    pub fn apply(
        &self,
        transaction: &mut Transaction<'_>,
        stored: &StoredRows,
        abandoned: bool,
    ) -> Result<Settled, Problem> {
        let (mut row, mut filing) = (self.row.clone(), self.filing);
        let claim = self.claim.as_ref().map(|held| (held, transaction.claim(&held.name, row.customer_id)));
        let claim = claim.filter(|(_, claim)| claim.is_held_by(row.id));
        if let Some(stored) = stored.get(&row.id) {
            let ends_stream = match stored.outcome {
                Outcome::Streaming => abandoned || row.outcome != Outcome::Streaming,
                // A node that took this one for dead has closed the row, but the stream ran on to its end.
                Outcome::Interrupted => !abandoned && self.claim.is_none() && filing != Filing::New,
                _ => false,
            };
            if !ends_stream && claim.is_none() || stored.outcome == row.outcome && !abandoned {
                return self.repeat(transaction, stored, abandoned);
            }
            filing = Filing::amending(stored);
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
        let balance = transaction.settle(&mut row, filing, self.cap)?;
        Ok(Settled { outcome: row.outcome, charged: row.charged, forgiven: row.forgiven, balance })
    }

    /// The row is stored already: by an earlier try, or by a node that took this one for dead.
    fn repeat(
        &self,
        transaction: &mut Transaction<'_>,
        stored: &UsageRow,
        abandoned: bool,
    ) -> Result<Settled, Problem> {
        let same_ending = stored.outcome == self.row.outcome;
        if abandoned && same_ending && stored.refunded_at.is_none() && !stored.charged.is_zero() {
            transaction.refund(stored.clone(), Some("The caller got no receipt".to_owned()))?;
        }
        if self.claim.is_some() && self.is_billable() && !same_ending {
            return Err(outcome_unknown(Some(stored.id)));
        }
        let balance = transaction.account(stored.customer_id)?.account.balance();
        Ok(Settled { outcome: stored.outcome, charged: stored.charged, forgiven: stored.forgiven, balance })
    }
}
