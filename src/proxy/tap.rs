//! What the books need to know of a response's body, gathered as it passes.

use bytes::{Bytes, BytesMut};
use http::response::Parts;
use paystile_engine::{Call, StoredResponse};

#[derive(Default)]
pub struct Tap {
    /// A keyed call's response, while it is small enough to keep.
    copy: Option<(StoredResponse, BytesMut)>,
}

impl Tap {
    pub fn new(call: &Call, head: &Parts) -> Self {
        let empty =
            || StoredResponse { status: head.status, headers: head.headers.clone(), body: Bytes::new() };
        Self { copy: call.is_keyed().then(|| (empty(), BytesMut::new())) }
    }

    pub fn see(&mut self, data: &[u8]) {
        self.copy.take_if(|(_, body)| body.len() + data.len() > StoredResponse::LARGEST_BODY);
        if let Some((_, body)) = &mut self.copy {
            body.extend_from_slice(data);
        }
    }

    /// Whether the body is to be read on after the caller has hung up.
    pub fn wants_the_rest(&self) -> bool {
        self.copy.is_some()
    }

    /// For a body that was not read to its end.
    pub fn cut_short(&mut self) {
        self.copy = None;
    }

    pub fn report_to(self, call: &mut Call) {
        if let Some((response, body)) = self.copy {
            call.keep_response(StoredResponse { body: body.freeze(), ..response });
        }
    }
}
