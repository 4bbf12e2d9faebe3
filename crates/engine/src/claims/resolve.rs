//! Finding out what became of calls whose outcome is unknown. Each step takes its call by compare-and-set.

use std::time::Duration;

use paystile_ledger::{ChargeOn, Ending, Moment};

use super::state::in_progress;
use super::{Claim, ClaimState, StoredResponse};
use crate::engine::Core;
use crate::store::{claims, customers, keys, usage};
use crate::transaction::Transaction;
use crate::usage::Filing;
use crate::{Code, Engine, Problem, UsageId, UsageRow};

/// An unknown call that is due for a status check or an undo.
pub struct Doubt {
    pub row: UsageRow,
    pub external_id: Option<String>,
    pub upstream_key: String,
    pub since: Moment,
    pub failures: u32,
    state: ClaimState,
}

impl Doubt {
    pub fn is_being_undone(&self) -> bool {
        self.state == ClaimState::Undoing
    }
}

pub enum Step {
    /// With the status that the row takes, and what a repeat of the call will get.
    Happened(u16, Option<StoredResponse>),
    DidNotHappen,
    TryAgain {
        after: Duration,
        failures: u32,
    },
    /// Must be stored before the undo is sent.
    BeginUndo,
    Undone,
    LeaveToOperator,
}

impl Engine {
    /// Takes doubts that are due. Each comes due again after `lease` unless it is advanced.
    pub async fn due_doubts(&self, most: usize, lease: Duration) -> Result<Vec<Doubt>, Problem> {
        self.run(|core| async move {
            let now = core.now();
            if !claims::any_due(&mut core.store.peek().await?, now).await? {
                return Ok(Vec::new());
            }
            let mut connection = core.store.write(|| ()).await?;
            let due = claims::take_due(&mut connection, now, now.plus(lease), most).await?;
            let ids: Vec<UsageId> = due.iter().filter_map(|claim| claim.call).collect();
            let mut doubts = Vec::new();
            for row in usage::rows(&mut connection, &ids).await? {
                let Some(claim) = due.iter().find(|claim| claim.call == Some(row.id)) else { continue };
                let customer = customers::get(&mut connection, row.customer_id).await?;
                doubts.push(Doubt {
                    row,
                    external_id: customer.and_then(|customer| customer.external_id),
                    upstream_key: claim.upstream_key(),
                    since: claim.unknown_since,
                    failures: claim.failures,
                    state: claim.state,
                });
            }
            Ok(doubts)
        })
        .await
    }

    /// Does nothing if someone else has moved the call on since it was taken.
    pub async fn advance(&self, doubt: Doubt, step: Step) -> Result<(), Problem> {
        self.run(|core| async move {
            let (mut transaction, claim) = core.transact_on_claim(&doubt.row).await?;
            if claim.call == Some(doubt.row.id) && claim.state == doubt.state {
                transaction.take_step(claim, doubt.row, step).await?;
                transaction.commit().await?;
            }
            Ok(())
        })
        .await
    }

    /// The operator's word on an unknown call.
    pub async fn resolve(&self, id: UsageId, happened: bool) -> Result<UsageRow, Problem> {
        let row = self.usage_row(id).await?;
        self.run(|core| async move {
            let (mut transaction, claim) = core.transact_on_claim(&row).await?;
            let step = match (claim.call == Some(id), claim.state, happened) {
                (true, ClaimState::Unknown, true) => Step::Happened(200, None),
                (true, ClaimState::Unknown, false) => Step::DidNotHappen,
                (true, ClaimState::Undoing, false) => Step::Undone,
                (true, ClaimState::Undoing, true) => {
                    return Err(Problem::new(
                        Code::Conflict,
                        "This call is being undone, so it cannot be charged.",
                    ));
                }
                (true, ClaimState::Running, _) => return Err(in_progress()),
                _ => {
                    return Err(Problem::new(
                        Code::Conflict,
                        "This call's outcome is not unknown. Read it again.",
                    ));
                }
            };
            // The row was read before the lock, and may have been a running stream's then.
            let row = usage::rows(&mut transaction.connection, &[id]).await?.pop().unwrap_or(row);
            let row = transaction.take_step(claim, row, step).await?;
            transaction.commit().await?;
            Ok(row)
        })
        .await
    }

    /// Deletes some keys that are past their time. Returns how many.
    pub async fn forget_expired_claims(&self) -> Result<u64, Problem> {
        self.run(|core| async move {
            Ok(claims::delete_expired(&mut core.store.write(|| ()).await?, core.now()).await?)
        })
        .await
    }
}

impl Core {
    async fn transact_on_claim(&self, row: &UsageRow) -> Result<(Transaction<'_>, Claim), Problem> {
        let name = Claim::name(row.customer_id, row.idempotency_key.as_deref().unwrap_or_default());
        let mut transaction = self.transact(&[row.customer_id]).await?;
        transaction.load_claims(&[&name]).await?;
        let claim = transaction.claim(&name, row.customer_id);
        Ok((transaction, claim))
    }
}

impl Transaction<'_> {
    async fn take_step(
        &mut self,
        mut claim: Claim,
        mut row: UsageRow,
        step: Step,
    ) -> Result<UsageRow, Problem> {
        match step {
            Step::Happened(status, response) => {
                claim.enter(ClaimState::Finished, self.now);
                claim.response = response.as_ref().and_then(StoredResponse::encode);
                let cap = keys::get(&mut self.connection, row.key_id).await?.and_then(|key| key.cap_id);
                let filing = Filing::amending(&row);
                row.conclude(status, Ending::Confirmed.verdict(&ChargeOn::default()));
                if claim.is_metered {
                    row.note_fallback_price();
                }
                self.settle(&mut row, filing, cap)?;
            }
            Step::DidNotHappen => {
                claim.enter(ClaimState::Free, self.now);
                self.revise(&mut row, Ending::DidNotHappen)?;
            }
            Step::Undone => {
                claim.enter(ClaimState::Free, self.now);
                claim.undos += 1;
                self.revise(&mut row, Ending::Undone)?;
            }
            Step::BeginUndo => claim.enter(ClaimState::Undoing, self.now),
            Step::TryAgain { after, failures } => {
                (claim.due_at, claim.failures) = (Some(self.now.plus(after)), failures)
            }
            Step::LeaveToOperator => claim.due_at = None,
        }
        self.put_claim(claim);
        Ok(row)
    }

    /// Gives a stored, uncharged row a final ending that is free.
    pub(crate) fn revise(&mut self, row: &mut UsageRow, ending: Ending) -> Result<(), Problem> {
        let filing = Filing::amending(row);
        row.conclude(row.status, ending.verdict(&ChargeOn::default()));
        self.settle(row, filing, None).map(drop)
    }
}
