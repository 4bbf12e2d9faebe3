//! Gathers what the books need to know of a response's body, as it passes.

use bytes::{Bytes, BytesMut};
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue};
use paystile_ledger::{Ending, GrpcStatus, LastEvent, Measurement, OnHangup, Seen};

use super::admitted::Report;
use super::grpc::grpc_status_in;
use super::state::Call;
use crate::model::StoredResponse;

/// Reads a response for its units, and for its route's `free_if`.
pub trait ResponseReader: Send + Sync {
    fn see(&mut self, data: &[u8]);

    /// What the caller of a stream gets in place of `data`, which has been seen.
    fn for_caller(&mut self, data: Bytes, is_last: bool) -> Bytes;

    /// Whether the headers say that the call failed.
    fn fails_in_head(&self) -> bool;

    /// Whether the body, if it ends here, says that the call failed.
    fn fails_in_body(&self) -> bool;

    /// `is_complete` is false if the body was not read to its end.
    fn finish(self: Box<Self>, is_complete: bool) -> Measurement;
}

#[derive(Default)]
pub(super) struct Observer {
    status: u16,
    /// The response of a call with an idempotency key, while it is small enough to keep.
    copy: Option<Box<(StoredResponse, BytesMut)>>,
    reader: Option<Box<dyn ResponseReader>>,
    last_event: Option<Box<LastEvent>>,
    seen: Seen,
    /// Set if the cost depends on the rest of the response.
    on_hangup: Option<OnHangup>,
    ignores_errors: bool,
    is_cut_short: bool,
    pub is_grpc: bool,
    grpc_status: Option<GrpcStatus>,
}

impl Observer {
    pub fn new(call: &Call, head: &http::response::Parts, report: Report) -> Self {
        let empty =
            || StoredResponse { status: head.status, headers: head.headers.clone(), body: Bytes::new() };
        let last_event = LastEvent::of_response(
            &call.price,
            head.headers.get(CONTENT_TYPE).map(HeaderValue::as_bytes),
            head.headers.get_all(CONTENT_ENCODING).iter().map(HeaderValue::as_bytes),
        );
        let is_metered = call.price.depends_on_response();
        // The caller of an idempotent call may come back for its response.
        let on_hangup = if call.state.claim.is_some() { OnHangup::Finish } else { call.price.on_hangup };
        Self {
            status: head.status.as_u16(),
            copy: call.state.claim.is_some().then(|| Box::new((empty(), BytesMut::new()))),
            reader: report.reader,
            last_event,
            seen: Seen { redirects_to_paid_route: report.redirects_to_paid_route, ..Seen::default() },
            on_hangup: is_metered.then_some(on_hangup),
            ignores_errors: false,
            is_cut_short: false,
            is_grpc: report.is_grpc,
            grpc_status: None,
        }
    }

    /// For a body that was read whole.
    pub fn see(&mut self, data: &[u8]) {
        self.read(data);
        self.keep(data);
    }

    /// A gRPC answer with no message has its trailers in its head.
    pub fn see_trailers(&mut self, trailers: &HeaderMap) {
        if self.is_grpc {
            self.grpc_status = grpc_status_in(trailers);
        }
    }

    /// Sees a piece of a stream, and returns what the caller gets of it.
    pub fn pass(&mut self, mut data: Bytes, is_last: bool) -> Bytes {
        self.read(&data);
        if let Some(reader) = &mut self.reader {
            data = reader.for_caller(data, is_last);
        }
        self.keep(&data);
        data
    }

    fn read(&mut self, data: &[u8]) {
        self.reader.iter_mut().for_each(|reader| reader.see(data));
        self.last_event.iter_mut().for_each(|last| last.see(data));
        self.seen.body_length = self.seen.body_length.saturating_add(data.len() as u64);
    }

    fn keep(&mut self, data: &[u8]) {
        self.copy.take_if(|copy| copy.1.len() + data.len() > StoredResponse::LARGEST_BODY);
        self.copy.iter_mut().for_each(|copy| copy.1.extend_from_slice(data));
    }

    /// Whether the body, if it ends here, says that the call failed.
    pub fn ends_in_failure(&self) -> bool {
        self.ends_in_error_event() || self.fails_in_body()
    }

    fn ends_in_error_event(&self) -> bool {
        !self.ignores_errors && self.last_event.as_ref().is_some_and(|last| last.is_error())
    }

    fn fails_in_body(&self) -> bool {
        !self.ignores_errors && self.reader.as_ref().is_some_and(|reader| reader.fails_in_body())
    }

    /// For an error that the caller may have caused.
    pub fn ignore_error_event(&mut self) {
        self.ignores_errors = true;
    }

    /// Whether the body is to be read on after the caller has hung up.
    pub fn wants_the_rest(&self) -> bool {
        self.copy.is_some() || self.on_hangup == Some(OnHangup::Finish)
    }

    /// Whether a hang-up ends the call, although its cost is exact only at the end of the body.
    pub fn is_cancelled_on_hangup(&self) -> bool {
        self.on_hangup == Some(OnHangup::Cancel)
    }

    /// For a body that was not read to its end. The last event that was seen may then not be the last.
    pub fn cut_short(&mut self) {
        (self.copy, self.ignores_errors, self.is_cut_short) = (None, true, true);
    }

    /// Gives the call the response to keep, and says how it ended and what it used.
    pub fn conclude(self, call: &mut Call, failure: Option<Ending>) -> (Ending, Option<Measurement>) {
        let meets_free_if =
            self.fails_in_body() || self.reader.as_ref().is_some_and(|reader| reader.fails_in_head());
        let seen = Seen { ends_in_error: self.ends_in_error_event(), meets_free_if, ..self.seen };
        if let (Some(claim), Some((response, body))) = (&mut call.state.claim, self.copy.map(|copy| *copy)) {
            claim.response = Some(StoredResponse { body: body.freeze(), ..response });
        }
        call.grpc_status = self.grpc_status.map(GrpcStatus::as_http);
        let by_grpc = match self.grpc_status {
            Some(status) => status.ending(self.ignores_errors),
            None => (self.is_grpc && !self.ignores_errors).then_some(Ending::Broken),
        };
        let status = call.grpc_status.unwrap_or(self.status);
        let ending =
            failure.or(by_grpc).unwrap_or_else(|| Ending::of_answer(status, seen, &call.price.charge_on));
        (ending, self.reader.map(|reader| reader.finish(!self.is_cut_short)))
    }
}
