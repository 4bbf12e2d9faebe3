//! What the books need to know of a response's body, gathered as it passes.

use bytes::{Bytes, BytesMut};
use http::response::Parts;
use paystile_engine::{Call, StoredResponse};
use paystile_ledger::{Ending, Outcome};

use crate::metering::Reading;
use crate::routing::Route;

#[derive(Default)]
pub struct Tap {
    /// A keyed call's response, while it is small enough to keep.
    copy: Option<(StoredResponse, BytesMut)>,
    reading: Option<Box<Reading>>,
    is_cut_short: bool,
}

impl Tap {
    pub fn new(call: &Call, route: &Route, head: &Parts) -> Self {
        let empty =
            || StoredResponse { status: head.status, headers: head.headers.clone(), body: Bytes::new() };
        Self {
            copy: call.is_keyed().then(|| (empty(), BytesMut::new())),
            reading: route.metered.as_ref().map(|metered| Box::new(Reading::new(metered, &head.headers))),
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
        // The figures of a failed answer must not price a call that is confirmed later.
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
