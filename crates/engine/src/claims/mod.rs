//! Calls that take effect once. A claim ties a customer's idempotency key to one request.
//!
//! Every change to a claim is made under its customer's account lock, in the transaction that changes its row.

pub mod resolve;
mod response;
mod state;

use http::HeaderValue;
use paystile_ledger::IdempotencyKey;
pub use response::StoredResponse;
pub(crate) use state::{Claim, ClaimState, Turn, outcome_unknown};
use tokio::time::Instant;

use crate::calls::Call;
use crate::calls::committer::{Answer, PATIENCE, Request};
use crate::{Code, Engine, Problem, UsageRow, store};

pub struct Keyed {
    pub key: IdempotencyKey,
    /// A hash of the method, path, query and body.
    pub fingerprint: [u8; 32],
    /// The upstream drops duplicates, so a call whose outcome is unknown may run again.
    pub may_run_again: bool,
    /// Whether it matters if the call happened. For a plain read it does not.
    pub has_effect: bool,
}

pub enum Claimed {
    /// The call is saved and may be made, with this key for the upstream.
    Run(HeaderValue),
    Replay(StoredResponse),
}

/// What a call that holds a claim carries to its settlement.
#[derive(Clone)]
pub(crate) struct Held {
    pub name: String,
    pub response: Option<StoredResponse>,
}

pub(crate) struct ClaimRequest {
    pub name: String,
    pub row: UsageRow,
    pub keyed: Keyed,
    pub is_metered: bool,
}

impl Engine {
    /// Saves the call before it is made, or finds that it was made already.
    pub async fn claim(&self, call: &mut Call, keyed: Keyed) -> Result<Claimed, Problem> {
        if !self.core.can_store_for(call.row.customer_id) {
            return Err(Problem::store_unavailable());
        }
        let quota = self.core.quotas.find(call.row.customer_id);
        if let Some(quota) = quota {
            quota.free_calls.wait().await;
        }
        let name = Claim::name(call.row.customer_id, keyed.key.as_str());
        call.row.idempotency_key = Some(keyed.key.as_str().to_owned());
        // Set first: if the answer is lost, settling the call must still free the key.
        call.claim = Some(Held { name: name.clone(), response: None });
        let (row, is_metered) = (call.row.clone(), call.is_metered());
        let request = Request::Claim(ClaimRequest { name: name.clone(), row, keyed, is_metered });
        let answer = self
            .core
            .committer
            .ask(request, Instant::now() + PATIENCE)
            .await
            .filter(|answer| !answer.as_ref().is_err_and(|problem| problem.code() == Code::StoreUnavailable))
            .ok_or_else(Problem::store_unavailable)?;
        if let Ok(Answer::Turn(Turn::Run(upstream_key))) = answer {
            return Ok(Claimed::Run(upstream_key));
        }
        call.claim = None;
        let Answer::Turn(Turn::Replay(first)) = answer? else { return Err(Problem::store_unavailable()) };

        let quota = self.core.quotas.of(call.row.customer_id);
        let stored = self.run_on(&self.core.permits.replays, Some(&quota.free_calls), |core| async move {
            Ok(store::claims::response(&mut core.store.peek().await?, &name).await?)
        });
        let Some(response) = stored.await?.as_deref().and_then(StoredResponse::decode) else {
            let detail =
                "This call took effect, but its response was not kept. Do not send it again under a new key.";
            let problem = Problem::new(Code::ResponseNotStored, detail).not_to_be_retried();
            return Err(problem.with("transaction_id", first.to_string()));
        };
        call.transaction_id = first.header_value();
        Ok(Claimed::Replay(response))
    }
}
