//! Finding out what became of calls whose outcome is unknown. Each step takes its call by compare-and-set.

use serde_json::json;
use std::time::Duration;

use paystile_ledger::{ChargeOn, Ending, Moment};

use crate::access::Access;
use crate::books::{Books, Transaction};
use crate::model::claim::in_progress;
use crate::model::{
    Action, Actor, Claim, ClaimState, Code, Problem, RowWrite, StoredResponse, UsageId, UsageRow,
};
use crate::store::{claims, customers, keys, usage};
use crate::usage::Usage;

/// An unknown call that is due for a status check or an undo.
pub struct UnknownCall {
    pub row: UsageRow,
    pub external_id: Option<String>,
    pub upstream_key: String,
    pub since: Moment,
    pub failures: u32,
    state: ClaimState,
}

impl UnknownCall {
    pub fn is_being_undone(&self) -> bool {
        self.state == ClaimState::Undoing
    }
}

pub enum FollowUpStep {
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

/// Calls whose outcome is unknown, and old idempotency keys.
#[derive(Clone, Copy)]
pub struct Idempotency<'a>(pub(crate) &'a Access);

impl Idempotency<'_> {
    /// Takes the unknown calls that are due. Each comes due again after `lease` unless it is advanced.
    pub async fn take_due(self, most: usize, lease: Duration) -> Result<Vec<UnknownCall>, Problem> {
        self.0
            .run(|books| async move {
                let now = books.now();
                if !claims::any_due(&mut books.reader().await?, now).await? {
                    return Ok(Vec::new());
                }
                let mut transaction = books.transact(&Actor::System, &[]).await?;
                let connection = &mut transaction.connection;
                let due = claims::take_due(connection, now, now.plus(lease), most).await?;
                let ids: Vec<UsageId> = due.iter().filter_map(|claim| claim.call).collect();
                let mut calls = Vec::new();
                for row in usage::rows(connection, &ids).await? {
                    let Some(claim) = due.iter().find(|claim| claim.call == Some(row.id)) else { continue };
                    let customer = customers::get(connection, row.customer_id).await?;
                    calls.push(UnknownCall {
                        row,
                        external_id: customer.and_then(|customer| customer.external_id),
                        upstream_key: claim.upstream_key(),
                        since: claim.unknown_since,
                        failures: claim.failures,
                        state: claim.state,
                    });
                }
                transaction.commit().await?;
                Ok(calls)
            })
            .await
    }

    /// Does nothing if someone else has moved the call on since it was taken.
    pub async fn advance(self, call: UnknownCall, step: FollowUpStep) -> Result<(), Problem> {
        self.0
            .run(|books| async move {
                let (mut transaction, claim) = transact_on_claim(&books, &Actor::System, &call.row).await?;
                if claim.call == Some(call.row.id) && claim.state == call.state {
                    transaction.take_step(claim, call.row, step).await?;
                    transaction.commit().await?;
                }
                Ok(())
            })
            .await
    }

    /// The operator's word on an unknown call.
    pub async fn resolve(self, id: UsageId, happened: bool) -> Result<UsageRow, Problem> {
        let row = Usage(self.0).get(id).await?;
        self.0
            .write(|books, actor| async move {
                let (mut transaction, claim) = transact_on_claim(&books, &actor, &row).await?;
                let step = match (claim.call == Some(id), claim.state, happened) {
                    (true, ClaimState::Unknown, true) => FollowUpStep::Happened(200, None),
                    (true, ClaimState::Unknown, false) => FollowUpStep::DidNotHappen,
                    (true, ClaimState::Undoing, false) => FollowUpStep::Undone,
                    (true, ClaimState::Undoing, true) => {
                        return Err(Problem::new(
                            Code::Conflict,
                            "This call is being undone, so it cannot be charged.",
                        )
                        .with("reason", "being_undone"));
                    }
                    (true, ClaimState::Running, _) => return Err(in_progress()),
                    _ => {
                        return Err(Problem::new(
                            Code::Conflict,
                            "This call's outcome is not unknown. Read it again.",
                        )
                        .with("reason", "not_unknown"));
                    }
                };
                // The row was read before the lock, and may have been a running stream's then.
                let row = usage::rows(&mut transaction.connection, &[id]).await?.pop().unwrap_or(row);
                let old = json!({"outcome": row.outcome, "status": row.status, "reason": row.reason});
                let row = transaction.take_step(claim, row, step).await?;
                let new = json!({"outcome": row.outcome, "happened": happened, "charged": row.charged});
                transaction.record(
                    Action::ResolveCall,
                    row.customer_id,
                    json!({"id": id, "old": old, "new": new}),
                );
                transaction.commit().await?;
                Ok(row)
            })
            .await
    }

    /// Deletes some keys that are past their time. Returns how many.
    pub async fn forget_expired(self) -> Result<u64, Problem> {
        self.0.write_as_system(|connection, now| Box::pin(claims::delete_expired(connection, now))).await
    }
}

async fn transact_on_claim<'a>(
    books: &'a Books,
    actor: &Actor,
    row: &UsageRow,
) -> Result<(Transaction<'a>, Claim), Problem> {
    let name = Claim::name(row.customer_id, row.idempotency_key.as_deref().unwrap_or_default());
    let mut transaction = books.transact(actor, &[row.customer_id]).await?;
    transaction.load_claims(&[&name]).await?;
    let claim = transaction.claim(&name, row.customer_id);
    Ok((transaction, claim))
}

impl Transaction<'_> {
    async fn take_step(
        &mut self,
        mut claim: Claim,
        mut row: UsageRow,
        step: FollowUpStep,
    ) -> Result<UsageRow, Problem> {
        match step {
            FollowUpStep::Happened(status, response) => {
                claim.enter(ClaimState::Finished, self.now);
                claim.response = response.as_ref().and_then(StoredResponse::encode);
                let cap = match row.key_id {
                    Some(key) => keys::get(&mut self.connection, key).await?.and_then(|key| key.cap_id),
                    None => None,
                };
                let write = RowWrite::amending(&row);
                row.conclude(status, Ending::Confirmed.verdict(&ChargeOn::default()));
                if claim.is_metered {
                    row.note_price(Some(paystile_ledger::Cost::FALLBACK));
                }
                self.settle(&mut row, write, cap)?;
            }
            FollowUpStep::DidNotHappen => {
                claim.enter(ClaimState::Free, self.now);
                self.revise(&mut row, Ending::DidNotHappen)?;
            }
            FollowUpStep::Undone => {
                claim.enter(ClaimState::Free, self.now);
                claim.undos += 1;
                self.revise(&mut row, Ending::Undone)?;
            }
            FollowUpStep::BeginUndo => claim.enter(ClaimState::Undoing, self.now),
            FollowUpStep::TryAgain { after, failures } => {
                (claim.due_at, claim.failures) = (Some(self.now.plus(after)), failures)
            }
            FollowUpStep::LeaveToOperator => claim.due_at = None,
        }
        self.put_claim(claim);
        Ok(row)
    }
}
