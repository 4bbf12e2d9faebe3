//! The stages before the upstream is called, and the end of a call that gets no answer from it.

use std::collections::BTreeMap;
use std::time::Duration;

use http::{HeaderValue, StatusCode};
use paystile_ledger::{Ending, Measurement, Price, SocketRate, Work};

use super::admitted::Admitted;
use super::caller::Caller;
use super::receipt::Receipt;
use super::state::Call;
use super::{holds, throttle};
use crate::access::Access;
use crate::model::{
    Claim, ClaimRequest, ClaimResult, Code, Idempotent, Problem, RunningCall, StoredResponse, UsageId,
    UsageRow, labels,
};
use crate::store::claims;

/// A call with a valid key.
pub struct Authenticated<'a> {
    pub(super) access: &'a Access,
    pub(super) call: Box<Call>,
}

/// A call that is permitted, and within its plan's limits. Its body may be read now.
pub struct Accepted<'a> {
    access: &'a Access,
    call: Box<Call>,
}

pub enum Claimed {
    Admitted(Admitted),
    /// The same request has run already, and this is its response.
    Replay(Unserved, StoredResponse),
}

/// A call that has ended without an answer from the upstream, and whose row is still to be stored. It is free,
/// unless its caller cancelled it.
pub struct Unserved {
    call: Box<Call>,
    ending: Ending,
}

/// An unserved call, and what to tell its caller.
pub struct Refused {
    pub call: Unserved,
    pub problem: Problem,
}

impl Call {
    pub(super) fn end_as(self: Box<Self>, ending: Ending) -> Unserved {
        Unserved { call: self, ending }
    }

    fn refuse(self: Box<Self>, problem: Problem) -> Refused {
        Refused { call: self.end_as(Ending::Refused(problem.code().as_str())), problem }
    }
}

impl<'a> Authenticated<'a> {
    pub fn with_trace_id(mut self, trace_id: Option<String>) -> Self {
        self.call.state.row.trace_id = trace_id;
        self
    }

    /// Checks that the customer is active, that `permit` allows the call, and the plan's limits, in that order.
    pub async fn accept(
        self,
        permit: impl FnOnce(&Caller) -> Result<(), Problem>,
    ) -> Result<Accepted<'a>, Refused> {
        let Self { access, mut call } = self;
        let checked = async {
            call.caller.require_active()?;
            permit(&call.caller)?;
            call.require_under_daily_free_row_limit()?;
            throttle::check(access, &mut call).await
        };
        match checked.await {
            Ok(()) => Ok(Accepted { access, call }),
            Err(problem) => Err(call.refuse(problem)),
        }
    }
}

impl Accepted<'_> {
    pub fn transaction_id(&self) -> &HeaderValue {
        &self.call.transaction_id
    }

    pub fn caller(&self) -> &Caller {
        &self.call.caller
    }

    /// Gives the call the route and the price that its request has turned out to have.
    pub fn reroute(&mut self, route: &str, logged_query: Option<String>, price: Price) {
        self.call.reroute(route, logged_query, price);
    }

    /// For a call that asks to become a WebSocket, once it has its route.
    pub fn expect_socket(&mut self, rate: SocketRate) {
        self.call.state.quote = rate.added_to(self.call.state.quote);
    }

    /// Keeps these values in the call's row, however it ends.
    pub fn label(&mut self, labels: BTreeMap<String, String>) {
        self.call.state.row.labels = labels::bounded(labels);
    }

    pub fn refuse(self, problem: Problem) -> Refused {
        self.call.refuse(problem)
    }

    /// For a call whose request could not be read.
    pub fn fail(self, ending: Ending) -> Unserved {
        self.call.end_as(ending)
    }

    /// Checks the balance. If other calls hold the credits, it waits for them for up to `max_wait`.
    pub async fn admit(mut self, max_wait: Duration) -> Result<Admitted, Refused> {
        match holds::acquire(&mut self.call, max_wait).await {
            Ok(waited) => Ok(Admitted::new(self.call, waited)),
            Err(problem) => Err(self.refuse(problem)),
        }
    }

    /// Saves the call under its idempotency key and admits it, unless it has run already.
    pub async fn admit_idempotent(
        mut self,
        request: Idempotent,
        max_wait: Duration,
    ) -> Result<Claimed, Refused> {
        let name = Claim::name(self.call.caller.customer_id(), request.key.as_str());
        match self.claim(name.clone(), request).await {
            Ok(ClaimResult::Run(key)) => {
                Ok(Claimed::Admitted(self.admit(max_wait).await?.with_upstream_key(key)))
            }
            Ok(ClaimResult::Replay(first)) => match self.stored_response(name, first).await {
                Ok(response) => {
                    self.call.transaction_id = first.header_value();
                    Ok(Claimed::Replay(self.fail(Ending::Replayed), response))
                }
                Err(problem) => Err(self.refuse(problem)),
            },
            Err(problem) => Err(self.refuse(problem)),
        }
    }

    async fn claim(&mut self, name: String, request: Idempotent) -> Result<ClaimResult, Problem> {
        let Call { books, state, price, .. } = &mut *self.call;
        books.require_storage(state.row.customer_id)?;
        if let Some(quota) = books.quotas.find(state.row.customer_id) {
            quota.free_calls.wait().await;
        }
        state.row.idempotency_key = Some(request.key.as_str().to_owned());
        let cost = price.cost(Work::Unmeasured);
        let call = RunningCall::of(&state.row, &cost);
        books
            .claim(state, ClaimRequest { name, call, idempotent: request, is_metered: cost.reason.is_some() })
            .await
    }

    async fn stored_response(&self, name: String, first: UsageId) -> Result<StoredResponse, Problem> {
        let stored = self.access.run_replay(self.call.caller.customer_id(), |books| async move {
            Ok(claims::response(&mut books.reader().await?, &name).await?)
        });
        stored.await?.as_deref().and_then(StoredResponse::decode).ok_or_else(|| {
            let detail =
                "This call took effect, but its response was not kept. Do not send it again under a new key.";
            Problem::new(Code::ResponseNotStored, detail)
                .not_to_be_retried()
                .with("transaction_id", first.to_string())
        })
    }
}

impl Unserved {
    /// Stores the row, and writes the receipt into the head of the response that the caller will get.
    pub async fn finish(mut self, head: &mut http::response::Parts) -> Result<Receipt, Problem> {
        let measured = (self.ending == Ending::Cancelled).then(|| {
            head.status = StatusCode::from_u16(UsageRow::CANCELLED).unwrap_or(head.status);
            Measurement::default()
        });
        self.call.settle_with_headers(head, self.ending, measured).await
    }
}
