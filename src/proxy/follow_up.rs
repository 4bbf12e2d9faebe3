//! Follow-up requests: the status check or undo that Paystile sends for a call whose outcome is unknown.

use bytes::Bytes;
use http::{HeaderValue, Method, Request};
use http_body_util::BodyExt;
use paystile_engine::{StoredResponse, UnknownCall};
use paystile_resilience::BulkheadSlot;
use tokio::sync::SemaphorePermit;

use super::headers;
use super::headers::locations::{self, GatewayAddress};
use crate::routing::Route;
use crate::telemetry::Span;
use crate::upstream::{Protocol, ResponseBody, Upload, Upstream, UpstreamResponse, attempt};

/// Allows one follow-up request. Each upstream has its own limit, so a hung one cannot delay the others.
pub struct FollowUpPermit<'a> {
    slot: BulkheadSlot,
    _follow_up: SemaphorePermit<'a>,
}

pub fn try_acquire(upstream: &Upstream) -> Option<FollowUpPermit<'_>> {
    Some(FollowUpPermit {
        _follow_up: upstream.follow_ups.try_acquire().ok()?,
        slot: upstream.bulkhead.try_acquire()?,
    })
}

/// Returns the status, and the response if it is small enough to store. `None` if there was no response.
pub async fn send(
    permit: FollowUpPermit<'_>,
    upstream: &Upstream,
    route: &Route,
    method: &Method,
    path: &str,
    doubt: &UnknownCall,
    public_url: Option<&str>,
) -> Option<(u16, Option<StoredResponse>)> {
    let request = Request::builder().method(method).uri(format!("{}{path}", upstream.config.base_path));
    let (mut head, ()) = request.body(()).ok()?.into_parts();
    let text = |text: &str| HeaderValue::from_bytes(text.as_bytes()).ok();
    let (row, external_id) = (&doubt.row, doubt.external_id.as_deref().and_then(text));
    let about = [Some(row.id.header_value()), row.customer_id.header_value(), text(&row.plan), external_id];
    let mut added = headers::request::Added::new();
    headers::request::identify(&mut added, about);
    headers::request::add_upstream_headers(&mut head, &mut added, &upstream.config);

    let mut upload = Upload::Whole(Bytes::new());
    let only_reads = matches!(*method, Method::GET | Method::HEAD);
    let (worker, timeouts) = (upstream.follow_up_pool(), route.timeout);
    let (protocol, span) = (Protocol::Http, &Span::default());
    let attempt = attempt::Attempt {
        upstream,
        added_headers: &added,
        worker,
        timeouts,
        only_reads,
        cancelled_by: None,
        protocol,
        span,
        resends: 0,
    };
    let answer = attempt::run(attempt, &head, &mut upload, permit.slot);
    let UpstreamResponse { mut head, body, .. } = answer.await.ok()?;
    headers::response::prepare(&mut head, route);
    locations::rewrite(
        &mut head.headers,
        &upstream.config,
        GatewayAddress { public_url, scheme: "http", host: None },
    );
    let body = match body {
        ResponseBody::Whole(bytes) => Some(bytes),
        ResponseBody::Socket(_) => None,
        ResponseBody::Stream(mut stream) => {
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
