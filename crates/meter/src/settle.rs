//! After the handler: the charge and the receipt.

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use paystile_engine::{Admitted, Attempts, Code, Problem, RECEIPT_HEADERS, Report, Unserved};
use paystile_ledger::Ending;
use tracing::Instrument;

use crate::Error;
use crate::admit::RequestState;
use crate::body::{self, Prepared};

impl RequestState {
    pub async fn settle<E>(&self, result: Result<Response, E>) -> Result<Response, E> {
        let Some(call) = self.call.lock().take() else { return result };
        match result {
            Ok(response) => {
                Ok(self.finish(call, response).await.unwrap_or_else(|problem| Error(problem).into_response()))
            }
            Err(error) => {
                drop(self.finish(call, StatusCode::INTERNAL_SERVER_ERROR.into_response()).await);
                Err(error)
            }
        }
    }

    async fn finish(
        &self,
        call: Result<Admitted, Unserved>,
        response: Response,
    ) -> Result<Response, Problem> {
        let (mut head, body) = body::prepare(response).await.unwrap_or_else(|| {
            self.end_as(Ending::Broken);
            let (head, body) = StatusCode::INTERNAL_SERVER_ERROR.into_response().into_parts();
            (head, Prepared::Whole(body, Default::default()))
        });
        // axum puts a route's layers around its response to the wrong method too.
        if head.status == StatusCode::METHOD_NOT_ALLOWED {
            self.end_as(Ending::Refused(Code::MethodNotAllowed.as_str()));
        }
        RECEIPT_HEADERS.iter().for_each(|name| drop(head.headers.remove(name)));
        paystile_engine::keep_from_shared_caches(&mut head.headers);
        let call = match (call, self.ending.get()) {
            (Ok(call), Some(&ending)) => Err(call.fail(Attempts::ONE, ending)),
            (call, _) => call,
        };
        let body = match (call, body) {
            (Ok(call), Prepared::Whole(body, bytes)) => {
                call.finish(&mut head, &bytes, Report::PLAIN).await.map(|_| body)?
            }
            (Ok(call), Prepared::Stream(source)) => {
                let (body, relay) = call.start_stream(&mut head, Report::PLAIN).await?.relay(source, drop);
                // The task keeps the meter, which the app may drop while the stream runs.
                let meter = self.meter.clone();
                self.meter.work().spawn(async move { (relay.await, meter) }.in_current_span());
                Body::new(body)
            }
            (Err(call), Prepared::Whole(body, _) | Prepared::Stream(body::HandlerBody { body, .. })) => {
                call.finish(&mut head).await.map(|_| body)?
            }
        };
        Ok(Response::from_parts(head, body))
    }
}
