//! How long a bulkhead slot is held once there is a response.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use http_body::{Body, Frame, SizeHint};

use crate::BulkheadSlot;

/// Decides what becomes of a bulkhead slot once its attempt has a response.
///
/// Any `Fn(Response, BulkheadSlot) -> T` will do, to keep the slot in a type of your own.
pub trait HoldSlot<Response>: Clone + Send + 'static {
    /// What the caller gets.
    type Response: Send + 'static;

    /// Drops `slot`, or keeps it in the answer.
    fn hold(&self, response: Response, slot: BulkheadSlot) -> Self::Response;
}

impl<F, Response, T> HoldSlot<Response> for F
where
    F: Fn(Response, BulkheadSlot) -> T + Clone + Send + 'static,
    T: Send + 'static,
{
    type Response = T;

    fn hold(&self, response: Response, slot: BulkheadSlot) -> T {
        self(response, slot)
    }
}

/// Frees the slot as soon as there is a response. Right for responses that are complete in themselves.
#[derive(Clone, Copy, Debug, Default)]
pub struct UntilResponse;

impl<Response: Send + 'static> HoldSlot<Response> for UntilResponse {
    type Response = Response;

    fn hold(&self, response: Response, _: BulkheadSlot) -> Response {
        response
    }
}

/// Keeps the slot until an [`http::Response`]'s body ends, breaks or is dropped.
#[derive(Clone, Copy, Debug, Default)]
pub struct UntilBodyEnds;

impl<B: Body + Send + 'static> HoldSlot<http::Response<B>> for UntilBodyEnds {
    type Response = http::Response<SlotBody<B>>;

    fn hold(&self, response: http::Response<B>, slot: BulkheadSlot) -> Self::Response {
        response.map(|body| SlotBody { slot: (!body.is_end_stream()).then_some(slot), body })
    }
}

pin_project_lite::pin_project! {
    /// A body that holds a bulkhead slot; see [`UntilBodyEnds`].
    #[derive(Debug)]
    pub struct SlotBody<B> {
        #[pin]
        body: B,
        slot: Option<BulkheadSlot>,
    }
}

impl<B: Body> Body for SlotBody<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        let mut this = self.project();
        let frame = ready!(this.body.as_mut().poll_frame(context));
        if !matches!(&frame, Some(Ok(frame)) if frame.is_data()) || this.body.is_end_stream() {
            *this.slot = None;
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
