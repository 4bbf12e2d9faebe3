//! Gathers what the books need to know of a response's body, as it passes.

use bytes::{Bytes, BytesMut};
use http::HeaderValue;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use paystile_ledger::{Ending, LastEvent, Measurement, Seen};

use super::admitted::Report;
use super::state::Call;
use crate::model::StoredResponse;

/// Counts the units of a metered call in its response.
pub trait UnitReader: Send + Sync {
    fn see(&mut self, data: &[u8]);

    /// `is_complete` is false if the body was not read to its end.
    fn finish(self: Box<Self>, is_complete: bool) -> Measurement;
}

#[derive(Default)]
pub(super) struct Observer {
    status: u16,
    /// The response of a call with an idempotency key, while it is small enough to keep.
    copy: Option<Box<(StoredResponse, BytesMut)>>,
    units: Option<Box<dyn UnitReader>>,
    last_event: Option<Box<LastEvent>>,
    seen: Seen,
    is_cut_short: bool,
}

impl Observer {
    pub fn new(call: &Call, head: &http::response::Parts, report: Report) -> Self {
        let empty =
            || StoredResponse { status: head.status, headers: head.headers.clone(), body: Bytes::new() };
        Self {
            status: head.status.as_u16(),
            copy: call.state.claim.is_some().then(|| Box::new((empty(), BytesMut::new()))),
            units: report.units,
            last_event: LastEvent::of_response(
                head.headers.get(CONTENT_TYPE).map(HeaderValue::as_bytes),
                head.headers.get_all(CONTENT_ENCODING).iter().map(HeaderValue::as_bytes),
            ),
            seen: Seen { redirects_to_paid_route: report.redirects_to_paid_route, ..Seen::default() },
            is_cut_short: false,
        }
    }

    pub fn see(&mut self, data: &[u8]) {
        self.copy.take_if(|copy| copy.1.len() + data.len() > StoredResponse::LARGEST_BODY);
        self.copy.iter_mut().for_each(|copy| copy.1.extend_from_slice(data));
        self.units.iter_mut().for_each(|units| units.see(data));
        self.last_event.iter_mut().for_each(|last| last.see(data));
        self.seen.body_length = self.seen.body_length.saturating_add(data.len() as u64);
    }

    pub fn last_event_is_error(&self) -> bool {
        self.last_event.as_ref().is_some_and(|last| last.is_error())
    }

    /// For an error that the caller may have caused.
    pub fn ignore_error_event(&mut self) {
        self.last_event = None;
    }

    /// Whether the body is to be read on after the caller has hung up.
    pub fn wants_the_rest(&self) -> bool {
        self.copy.is_some() || self.units.is_some()
    }

    /// For a body that was not read to its end. The last event that was seen may then not be the last.
    pub fn cut_short(&mut self) {
        (self.copy, self.last_event, self.is_cut_short) = (None, None, true);
    }

    /// Gives the call the response to keep, and says how it ended and what it used.
    pub fn conclude(self, call: &mut Call, failure: Option<Ending>) -> (Ending, Option<Measurement>) {
        let seen = Seen { ends_in_error: self.last_event_is_error(), ..self.seen };
        if let (Some(claim), Some((response, body))) = (&mut call.state.claim, self.copy.map(|copy| *copy)) {
            claim.response = Some(StoredResponse { body: body.freeze(), ..response });
        }
        let ending = failure.unwrap_or_else(|| Ending::of_answer(self.status, seen, &call.price.charge_on));
        (ending, self.units.map(|units| units.finish(!self.is_cut_short)))
    }
}
