//! After the handler: the charge and the receipt.

use axum::response::{IntoResponse, Response};
use http::StatusCode;
use paystile_engine::{Code, RECEIPT_HEADERS};
use paystile_ledger::{ChargeOn, Ending, Seen};
use tracing::Instrument;

use crate::Error;
use crate::admit::Visit;
use crate::body::{self, Prepared};

impl Visit {
    pub async fn settle<E>(&self, answer: Result<Response, E>) -> Result<Response, E> {
        let Some((engine, mut call)) = self.call.lock().take() else { return answer };
        let charge_on = ChargeOn::default();
        let prepared = match answer {
            Ok(response) => body::prepare(response).await,
            Err(error) => {
                drop(engine.settle(&mut call, 500, Ending::Answered(500), &charge_on).await);
                return Err(error);
            }
        };
        let (mut response, seen, relay) = match prepared {
            Prepared::Whole(response, seen) => (response, seen, None),
            Prepared::Stream(response, relay) => (response, Seen::default(), Some(relay)),
            Prepared::Broken => {
                self.end_as(Ending::Broken);
                (StatusCode::INTERNAL_SERVER_ERROR.into_response(), Seen::default(), None)
            }
        };
        // axum puts a route's layers around its answer to the wrong method too.
        if response.status() == StatusCode::METHOD_NOT_ALLOWED {
            self.end_as(Ending::Refused(Code::MethodNotAllowed.as_str()));
        }
        let status = response.status().as_u16();
        let known = self.ending.get().copied();
        let ending = move |seen| known.unwrap_or(Ending::of_answer(status, seen, &ChargeOn::default()));

        let so_far = if relay.is_some() { Ending::Streaming } else { ending(seen) };
        let receipt = match engine.settle(&mut call, status, so_far, &charge_on).await {
            Ok(receipt) => receipt,
            Err(problem) if call.may_have_written() => {
                return Ok(Error(problem.not_to_be_retried()).into_response());
            }
            Err(problem) => return Ok(Error(problem).into_response()),
        };
        let headers = response.headers_mut();
        RECEIPT_HEADERS.iter().for_each(|name| drop(headers.remove(name)));
        paystile_engine::keep_from_shared_caches(headers);
        if let Some(receipt) = receipt {
            receipt.write_to(headers);
        }
        if let Some(relay) = relay {
            let stream = relay.run(move |seen| async move {
                let ending = seen.map_or(Ending::Broken, ending);
                engine.settle(&mut call, status, ending, &charge_on).await.is_ok()
            });
            self.meter.work().spawn(stream.in_current_span());
        }
        Ok(response)
    }
}
