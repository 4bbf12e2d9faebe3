//! A request of Paystile's own to an upstream: a status check or an undo.

use bytes::Bytes;
use http::{HeaderValue, Method, Request};
use http_body_util::BodyExt;
use paystile_engine::{Doubt, StoredResponse};
use paystile_resilience::BulkheadSlot;
use tokio::sync::SemaphorePermit;

use super::attempt::{self, Answer, AnswerBody};
use super::locations::{self, Gateway};
use super::upload::Upload;
use super::{Upstream, request_headers, response_headers};
use crate::routing::Route;

/// Room for one request. Each upstream has only a few, so a hung one cannot keep the others' waiting.
pub struct Turn<'a> {
    slot: BulkheadSlot,
    _errand: SemaphorePermit<'a>,
}

pub fn turn_at(upstream: &Upstream) -> Option<Turn<'_>> {
    Some(Turn { _errand: upstream.errands.try_acquire().ok()?, slot: upstream.bulkhead.try_acquire()? })
}

/// The status, and the whole response if it can be kept. `None` if the upstream gave no answer.
pub async fn send(
    turn: Turn<'_>,
    upstream: &Upstream,
    route: &Route,
    method: &Method,
    path: &str,
    doubt: &Doubt,
    public_url: Option<&str>,
) -> Option<(u16, Option<StoredResponse>)> {
    let request = Request::builder().method(method).uri(format!("{}{path}", upstream.config.base_path));
    let (mut head, ()) = request.body(()).ok()?.into_parts();
    let text = |text: &str| HeaderValue::from_bytes(text.as_bytes()).ok();
    let (customer, plan) = (text(&doubt.row.customer_id.to_string()), text(&doubt.row.plan));
    let external_id = doubt.external_id.as_deref().and_then(text);
    let about = [Some(&doubt.row.id.header_value()), customer.as_ref(), plan.as_ref(), external_id.as_ref()]
        .map(Option::<&_>::cloned);
    request_headers::identify(&mut head.headers, about);
    request_headers::sign(&mut head, &upstream.config);

    let mut upload = Upload::Whole(Bytes::new());
    let only_reads = matches!(*method, Method::GET | Method::HEAD);
    let answer =
        attempt::run(upstream, upstream.own_pool(), route.timeout, &head, &mut upload, turn.slot, only_reads);
    let Answer { mut head, body } = answer.await.ok()?;
    response_headers::prepare(&mut head, route);
    locations::rewrite(
        &mut head.headers,
        &upstream.config,
        Gateway { public_url, scheme: "http", host: None },
    );
    let body = match body {
        AnswerBody::Whole(bytes) => Some(bytes),
        AnswerBody::Stream(mut stream) => {
            let mut whole: Vec<u8> =
                stream.start.iter().filter_map(|frame| frame.data_ref()).flatten().copied().collect();
            let rest = http_body_util::Limited::new(
                &mut stream.body,
                StoredResponse::LARGEST_BODY.saturating_sub(whole.len()),
            );
            let rest = tokio::time::timeout(route.timeout.call, rest.collect()).await;
            rest.ok().and_then(Result::ok).map(|rest| {
                whole.extend(rest.to_bytes());
                whole.into()
            })
        }
    };
    Some((
        head.status.as_u16(),
        body.map(|body| StoredResponse { status: head.status, headers: head.headers, body }),
    ))
}
