//! The stages from the upstream's call to the charge.

use http::response::Parts;
use http::{HeaderMap, HeaderValue};
use paystile_ledger::{Ending, GrpcStatus, SocketRate};

use super::caller::Caller;
use super::grpc::{GRPC_STATUS, write_grpc_error};
use super::observer::{Observer, ResponseReader};
use super::receipt::Receipt;
use super::relay::{BodySource, Relay, RelayedBody};
use super::socket::Socket;
use super::stages::Unserved;
use super::state::Call;
use crate::model::Problem;

/// A call that may go to the upstream: its customer can pay, and it holds what it must.
pub struct Admitted {
    call: Box<Call>,
    waited: bool,
    upstream_key: Option<HeaderValue>,
}

#[derive(Clone, Copy, Default)]
pub struct Attempts {
    pub count: u32,
    /// One of them may have taken effect without a definite answer.
    pub in_doubt: bool,
}

/// What the engine needs to know of an answer, besides its head and body.
pub struct Report {
    pub attempts: Attempts,
    /// For a route whose charge depends on what its response says.
    pub reader: Option<Box<dyn ResponseReader>>,
    /// It is a redirect to a path of the gateway's where the work will be charged.
    pub redirects_to_paid_route: bool,
    /// It is a gRPC answer to a gRPC request, so its `grpc-status` counts.
    pub is_grpc: bool,
}

/// A call whose response has begun. Its row is stored, and its charge follows at the end of the body.
pub struct Streaming {
    call: Box<Call>,
    observer: Observer,
}

impl Attempts {
    pub const ONE: Self = Self { count: 1, in_doubt: false };
}

impl Report {
    /// Of one attempt, at a fixed price.
    pub const PLAIN: Self =
        Self { attempts: Attempts::ONE, reader: None, redirects_to_paid_route: false, is_grpc: false };
}

impl Admitted {
    pub(super) fn new(mut call: Box<Call>, waited: bool) -> Self {
        (call.waiting_slot, call.may_have_run) = (None, true);
        Self { call, waited, upstream_key: None }
    }

    pub(super) fn with_upstream_key(self, key: HeaderValue) -> Self {
        Self { upstream_key: Some(key), ..self }
    }

    pub fn caller(&self) -> &Caller {
        &self.call.caller
    }

    pub fn transaction_id(&self) -> &HeaderValue {
        &self.call.transaction_id
    }

    /// The idempotency key to send to the upstream, if the call has one.
    pub fn upstream_key(&self) -> Option<&HeaderValue> {
        self.upstream_key.as_ref()
    }

    /// Whether it had to wait for other calls' holds.
    pub fn waited(&self) -> bool {
        self.waited
    }

    /// For a call that got no answer.
    pub fn fail(self, attempts: Attempts, ending: Ending) -> Unserved {
        self.record_attempts(attempts).end_as(ending)
    }

    /// Charges a response that was read whole, and writes the receipt into its head.
    pub async fn finish(self, head: &mut Parts, body: &[u8], report: Report) -> Result<Receipt, Problem> {
        let mut call = self.record_attempts(report.attempts);
        let mut observer = Observer::new(&call, head, report);
        observer.see(body);
        observer.see_trailers(&head.headers);
        let (ending, measured) = observer.conclude(&mut call, None);
        call.settle_with_headers(head, ending, measured).await
    }

    /// Stores the row of a response whose body is still to come, and writes a pending receipt into its head.
    pub async fn start_stream(self, head: &mut Parts, report: Report) -> Result<Streaming, Problem> {
        let mut call = self.record_attempts(report.attempts);
        let observer = Observer::new(&call, head, report);
        call.settle_with_headers(head, Ending::Streaming, None).await?;
        Ok(Streaming { call, observer })
    }

    /// The same for a WebSocket that the upstream has accepted.
    pub async fn open_socket(
        self,
        head: &mut Parts,
        attempts: Attempts,
        rate: SocketRate,
    ) -> Result<Socket, Problem> {
        let mut call = self.record_attempts(attempts);
        call.settle_with_headers(head, Ending::Streaming, None).await?;
        Ok(Socket::new(call, rate))
    }

    fn record_attempts(self, attempts: Attempts) -> Box<Call> {
        let mut call = self.call;
        (call.state.row.attempts, call.in_doubt, call.may_have_run) =
            (attempts.count, attempts.in_doubt, attempts.count > 0);
        call
    }
}

impl Streaming {
    /// The body for the caller, and the task that feeds it and charges the call. The caller sees the body end only
    /// once the charge is stored and `on_receipt` has run. If the charge cannot be stored, the body breaks.
    pub fn relay<S: BodySource, F: FnOnce(Receipt)>(
        self,
        source: S,
        on_receipt: F,
    ) -> (RelayedBody, impl Future<Output = ()> + use<S, F>) {
        let Self { mut call, mut observer } = self;
        let is_grpc = observer.is_grpc;
        let (body, mut relay) = Relay::new(source.max_stall());
        let task = async move {
            let failure = relay.pass_on(source, &mut observer).await;
            let (ending, measured) = observer.conclude(&mut call, failure);
            let settled =
                call.settle(call.grpc_status.unwrap_or(call.state.row.status), ending, measured).await;
            if is_grpc {
                finish_trailers(relay.trailers(), &call, ending, &settled);
            } else if settled.is_err() {
                return;
            }
            drop(call);
            if let Ok(receipt) = settled {
                on_receipt(receipt);
            }
            relay.end().await;
        };
        (body, task)
    }
}

/// A gRPC caller gets its receipt in the trailers, and a status there in place of a broken body.
fn finish_trailers(
    trailers: &mut HeaderMap,
    call: &Call,
    ending: Ending,
    settled: &Result<Receipt, Problem>,
) {
    let (deadline_exceeded, unavailable) = (GrpcStatus(4), GrpcStatus(14));
    match settled {
        Ok(receipt) => receipt.write_to(&call.transaction_id, trailers),
        Err(problem) => {
            trailers.clear();
            write_grpc_error(trailers, unavailable, &problem.to_string());
        }
    }
    match ending {
        _ if trailers.contains_key(GRPC_STATUS) => {}
        Ending::TimedOut => write_grpc_error(trailers, deadline_exceeded, "The API did not finish in time."),
        _ => write_grpc_error(trailers, unavailable, "The answer was broken off."),
    }
}
