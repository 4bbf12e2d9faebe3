//! Sends one request to its route's upstream, and prepares the response for the caller.

use http::header::SEC_WEBSOCKET_EXTENSIONS;
use http::request::Parts;
use http::{HeaderValue, Method, StatusCode, response};
use paystile_engine::{Admitted, Attempts};
use paystile_ledger::OnHangup;

use super::body::RequestBody;
use super::buyer::KeyHolder;
use super::error::CallError;
use super::headers::locations::{self, GatewayAddress};
use super::headers::request::{Added, FORWARDED_HOST};
use super::{Peer, headers, idempotency, socket};
use crate::app::ConfigSnapshot;
use crate::routing::{Buyer, Route, Timeouts};
use crate::telemetry::Span;
use crate::upstream::{Failure, Protocol, ResponseBody, Upload, UpstreamCall, UpstreamResponse};

/// Where a call is going, and for whom.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub peer: &'a Peer,
    pub snapshot: &'a ConfigSnapshot,
    pub route: &'a Route,
    pub protocol: Protocol,
    pub span: &'a Span,
}

/// An upstream response whose headers have been prepared for the caller.
pub struct Forwarded {
    pub response: UpstreamResponse,
    /// It redirects back to this gateway, and not to a free route, so the next request is the one to charge.
    pub redirects_to_paid_route: bool,
}

impl Context<'_> {
    fn may_repeat(self, head: &Parts, is_idempotent: bool) -> bool {
        let upstream = &self.snapshot.upstreams[self.route.upstream].config;
        // On a route with a status check or an undo, even a GET has side effects.
        let hides_effect = head.method.is_safe() && self.route.idempotency.has_follow_up();
        upstream.protection.retry.max_attempts() > 1
            && (upstream.protection.retry_methods.contains(&head.method) && !hides_effect
                || is_idempotent && upstream.honors_idempotency_key)
    }

    pub async fn receive(self, head: &Parts, body: RequestBody) -> Result<Upload, CallError> {
        let largest = self.snapshot.config.server.max_request_body;
        let (mut timeouts, mut keep) = (self.route.timeout, self.may_repeat(head, false));
        // A gRPC caller may wait for an answer before it sends more, for as long as the stream may last.
        if self.protocol == Protocol::Grpc {
            (timeouts, keep) =
                (Timeouts { read: timeouts.stream, upload: timeouts.stream, ..timeouts }, false);
        }
        Ok(body.into_upload(largest, timeouts, keep).await?)
    }

    pub async fn forward(
        self,
        head: &mut Parts,
        upload: &mut Upload,
        call: Option<&Admitted>,
        attempts: &mut Attempts,
    ) -> Result<Forwarded, CallError> {
        let Self { peer, snapshot, route, protocol, span } = self;
        let upstream = &snapshot.upstreams[route.upstream];
        let upstream_key = call.and_then(Admitted::upstream_key);
        let repeatable = self.may_repeat(head, upstream_key.is_some());
        let mut added = Added::new();
        headers::request::prepare(
            head,
            &mut added,
            peer,
            snapshot.key_headers(route),
            &upstream.config,
            call,
        )?;
        if let Some(key) = upstream_key {
            head.headers.insert(idempotency::IDEMPOTENCY_KEY, key.clone());
        }
        if let Some(inspector) = &route.response_inspector {
            inspector.ask_for_readable_response(head);
        }
        if protocol == Protocol::WebSocket {
            socket::add_upgrade_headers(&mut head.headers);
            // Compressed messages could not be counted.
            if route.response_inspector.is_some() {
                head.headers.remove(SEC_WEBSOCKET_EXTENSIONS);
            }
        }

        let upstream_call = UpstreamCall {
            upstream,
            added_headers: &added,
            worker: peer.worker,
            timeouts: route.timeout,
            repeatable,
            only_reads: matches!(head.method, Method::GET | Method::HEAD)
                && !route.idempotency.has_follow_up(),
            hang_up: &peer.hang_up,
            // The caller of an idempotent call may come back for its response.
            cancels_on_hang_up: protocol == Protocol::Grpc
                || route.price.on_hangup == OnHangup::Cancel && upstream_key.is_none(),
            protocol,
            span,
        };
        let answer = upstream_call.run(head, upload, attempts).await;
        if let Err(Failure::OutOfFiles) = answer {
            snapshot.close_idle_upstream_connections();
        }
        let mut answer = answer.map_err(|failure| match CallError::from(failure) {
            error if attempts.in_doubt && (!head.method.is_safe() || route.idempotency.has_follow_up()) => {
                CallError { problem: error.problem.not_to_be_retried(), ..error }
            }
            error => error,
        })?;
        headers::response::prepare(&mut answer.head, route);
        if let ResponseBody::Socket(_) = answer.body {
            socket::add_upgrade_headers(&mut answer.head.headers);
        }
        let host = added.iter().find(|(name, _)| name == FORWARDED_HOST).map(|(_, host)| host);
        let host = host.or_else(|| head.headers.get(FORWARDED_HOST));
        let redirects_to_paid_route = self.rewrite_locations(head, host, &mut answer.head, call);
        Ok(Forwarded { response: answer, redirects_to_paid_route })
    }

    /// Returns `Forwarded::redirects_to_paid_route`. `sent` is the upstream's request, and
    /// `host` its `X-Forwarded-Host`.
    fn rewrite_locations(
        self,
        sent: &Parts,
        host: Option<&HeaderValue>,
        answer: &mut response::Parts,
        call: Option<&Admitted>,
    ) -> bool {
        let (config, upstream) =
            (&self.snapshot.config, &self.snapshot.upstreams[self.route.upstream].config);
        let gateway = GatewayAddress {
            public_url: config.server.public_url.as_deref(),
            scheme: self.peer.client.scheme.to_str().unwrap_or("http"),
            host: host.and_then(|host| host.to_str().ok()),
        };
        let led_back_to =
            || locations::path_led_back_to(&answer.headers, sent.uri.path(), upstream, gateway.public_url);
        let next = answer.status.is_redirection().then(led_back_to).flatten();
        locations::rewrite(&mut answer.headers, upstream, gateway);
        next.zip(call).is_some_and(|(next, call)| {
            // If the next hop costs nothing, this one is the only chance to charge for the work.
            let buyer = KeyHolder(call.caller());
            let is_free = |method| {
                let found = config.routes.find(method, &next);
                found.is_ok_and(|next| {
                    config.routes.alternatives(next.route).any(|route| buyer.price(route).is_free())
                })
            };
            // Clients follow a 301 with a GET.
            !is_free(if answer.status == StatusCode::MOVED_PERMANENTLY { &Method::GET } else { &sent.method })
        })
    }
}
