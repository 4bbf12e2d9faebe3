//! Observes a response body as it passes, and collects what is needed to charge and replay the call.

use bytes::{Bytes, BytesMut};
use http::HeaderValue;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http::response::Parts;
use paystile_engine::{Call, StoredResponse};
use paystile_ledger::{Ending, LastEvent, Outcome, Seen};

use crate::metering::Reading;
use crate::routing::Route;

#[derive(Default)]
pub struct Tap {
    /// A copy of the response for idempotent replay, dropped if it grows too large.
    copy: Option<(StoredResponse, BytesMut)>,
    reading: Option<Box<Reading>>,
    last_event: Option<Box<LastEvent>>,
    leads_back: bool,
    body_length: u64,
    is_cut_short: bool,
}

impl Tap {
    pub fn new(call: &Call, route: &Route, head: &Parts, leads_back: bool) -> Self {
        let empty =
            || StoredResponse { status: head.status, headers: head.headers.clone(), body: Bytes::new() };
        Self {
            copy: call.is_keyed().then(|| (empty(), BytesMut::new())),
            reading: route.metered.as_ref().map(|metered| Box::new(Reading::new(metered, &head.headers))),
            last_event: LastEvent::of_response(
                head.headers.get(CONTENT_TYPE).map(HeaderValue::as_bytes),
                head.headers.get_all(CONTENT_ENCODING).iter().map(HeaderValue::as_bytes),
            ),
            leads_back,
            body_length: 0,
            is_cut_short: false,
        }
    }

    pub fn see(&mut self, data: &[u8]) {
        self.copy.take_if(|(_, body)| body.len() + data.len() > StoredResponse::LARGEST_BODY);
        if let Some((_, body)) = &mut self.copy {
            body.extend_from_slice(data);
        }
        if let Some(reading) = &mut self.reading {
            reading.see(data);
        }
        if let Some(last_event) = &mut self.last_event {
            last_event.see(data);
        }
        self.body_length = self.body_length.saturating_add(data.len() as u64);
    }

    pub fn last_event_is_error(&self) -> bool {
        self.last_event.as_ref().is_some_and(|last| last.is_error())
    }

    /// Ignores a final error event that the caller may have provoked to avoid the charge.
    pub fn overlook_error(&mut self) {
        self.last_event = None;
    }

    /// The ending of a call whose response neither broke nor timed out.
    pub fn ending(&self, status: u16, route: &Route) -> Ending {
        // Of a stream that was cut short, the last event that was seen may not be the last.
        let ends_in_error = !self.is_cut_short && self.last_event_is_error();
        let seen = Seen { ends_in_error, leads_back: self.leads_back, body_length: self.body_length };
        Ending::of_answer(status, seen, &route.charge_on)
    }

    /// Whether the body is to be read on after the caller has hung up.
    pub fn wants_the_rest(&self) -> bool {
        self.copy.is_some() || self.reading.is_some()
    }

    /// For a body that was not read to its end.
    pub fn cut_short(&mut self) {
        self.copy = None;
        self.is_cut_short = true;
    }

    pub fn report_to(self, call: &mut Call, route: &Route, ending: Ending) {
        // Ignore the unit counts of a failed response, or they would set the price if the call is confirmed later.
        if let Some(reading) = self.reading
            && ending.verdict(&route.charge_on).outcome == Outcome::Served
        {
            let (price, units) = reading.finish(route.price_for(call.caller().plan()), !self.is_cut_short);
            call.set_metered(price, units);
        }
        if let Some((response, body)) = self.copy {
            call.keep_response(StoredResponse { body: body.freeze(), ..response });
        }
    }
}
