//! Takes one request through the engine's life cycle of a call, with the upstream in the middle.

use std::sync::Arc;
use std::time::Instant;

use http::header::SEC_WEBSOCKET_PROTOCOL;
use http::request::Parts;
use http::{HeaderValue, Request, Response};
use hyper::body::Incoming;
use paystile_engine::{
    Accepted, Admitted, Attempts, Authenticated, Caller, Claimed, Code, CustomerId, LoggedRequest, Problem,
    Receipt, Refused, Report, ResponseReader, Unserved, relay_unbilled,
};

use super::body::RequestBody;
use super::buyer::{KeyHolder, method_override};
use super::error::CallError;
use super::exchange::{Exchange, kept_parameters};
use super::forward::{Context, Forwarded};
use super::socket::{Billing, Tunnel};
use super::stream::UpstreamBody;
use super::{Peer, Reply, idempotency, jsonrpc, keys, protocol};
use crate::app::ConfigSnapshot;
use crate::routing::{Buyer, Match, Route};
use crate::telemetry::Span;
use crate::upstream::{Failure, Protocol, REPEATABLE_UP_TO, ResponseBody, Upload, UpstreamResponse};

enum Served {
    Fresh(Admitted, Attempts, Forwarded),
    /// With a replay, or with the problem that ended the call.
    Not(Unserved, Response<Reply>),
}

pub async fn authenticated(
    peer: &Arc<Peer>,
    snapshot: &Arc<ConfigSnapshot>,
    found: Match<'_>,
    request: Request<Incoming>,
) -> Response<Reply> {
    let (mut head, body) = request.into_parts();
    let (routes, protocol, span) =
        (&snapshot.config.routes, protocol::of(&head), span_of(peer, found.route, &head));
    let keys::OtherKeys { keys, subprotocol } =
        keys::take(&mut head, &snapshot.config.server.key_query, protocol);
    let mut exchange = Exchange {
        context: Context { peer, snapshot, route: found.route, protocol, span: &span },
        has_route: found.route.when.is_empty() && routes.alternatives(found.route).nth(1).is_none(),
        head,
        body: RequestBody::Unread(body),
        keys,
        jsonrpc_id: None,
        hides_usage: false,
    };
    let response = match exchange.run(found).await {
        Ok(served) => finish(peer, snapshot, exchange.context, exchange.hides_usage, served).await,
        Err(problem) => Err(problem),
    };
    let mut response = response.unwrap_or_else(|problem| peer.problem(problem));
    conclude(&mut response, &span, subprotocol);
    if matches!(response.body(), Reply::Refusal(_)) && exchange.speaks_jsonrpc() {
        let id = match exchange.body {
            RequestBody::Unread(body) => Box::pin(jsonrpc::id_of_refused(body)).await,
            _ => exchange.jsonrpc_id,
        };
        jsonrpc::convert(&mut response, id);
    }
    response
}

fn span_of(peer: &Peer, route: &Route, head: &Parts) -> Span {
    let Some(telemetry) = &peer.app.telemetry else { return Span::default() };
    telemetry.call(head, &route.path, peer.client.scheme.to_str().unwrap_or("http"), &peer.client.address)
}

fn conclude(response: &mut Response<Reply>, span: &Span, subprotocol: Option<HeaderValue>) {
    span.note_status(response.status().as_u16(), 500);
    span.note_transaction(response.headers());
    if let (Reply::Socket(_), Some(subprotocol)) = (response.body(), subprotocol) {
        response.headers_mut().entry(SEC_WEBSOCKET_PROTOCOL).or_insert(subprotocol);
    }
}

/// Has the call stored and charged, and returns its response with the receipt.
async fn finish(
    peer: &Arc<Peer>,
    snapshot: &Arc<ConfigSnapshot>,
    Context { route, span, .. }: Context<'_>,
    hides_usage: bool,
    served: Served,
) -> Result<Response<Reply>, Problem> {
    let (call, attempts, Forwarded { response, redirects_to_paid_route }) = match served {
        Served::Fresh(call, attempts, forwarded) => (call, attempts, forwarded),
        Served::Not(call, response) => {
            let (mut head, body) = response.into_parts();
            count(peer, snapshot, route.index, span, call.finish(&mut head).await?);
            return Ok(Response::from_parts(head, body));
        }
    };
    let UpstreamResponse { mut head, body, is_grpc } = response;
    let report = |headers: &mut _| {
        let reader = route.response_inspector.as_ref().map(|inspector| inspector.read(headers, hides_usage));
        let reader = reader.map(|reader| Box::new(reader) as Box<dyn ResponseReader>);
        Report { attempts, reader, redirects_to_paid_route, is_grpc }
    };
    let count_later = || {
        let (peer, snapshot, route, span) =
            (Arc::clone(peer), Arc::clone(snapshot), route.index, span.clone());
        move |receipt| count(&peer, &snapshot, route, &span, receipt)
    };
    let body = match body {
        ResponseBody::Whole(bytes) => {
            let report = report(&mut head.headers);
            count(peer, snapshot, route.index, span, call.finish(&mut head, &bytes, report).await?);
            Reply::Whole(bytes)
        }
        ResponseBody::Stream(open) => {
            let report = report(&mut head.headers);
            let stream = call.start_stream(&mut head, report).await?;
            let (body, relay) = stream.relay(UpstreamBody::new(open, route, &head.headers), count_later());
            peer.app.work.spawn(relay);
            Reply::Relayed(body)
        }
        ResponseBody::Socket(upstream) => {
            let socket =
                Box::pin(call.open_socket(&mut head, attempts, route.websocket.unwrap_or_default())).await?;
            let billing = Billing {
                socket,
                inspector: route.response_inspector.clone(),
                on_receipt: Box::new(count_later()),
                work: peer.app.work.clone(),
            };
            Reply::Socket(Box::new(Tunnel {
                upstream,
                billing: Some(billing),
                snapshot: Arc::clone(snapshot),
            }))
        }
    };
    Ok(Response::from_parts(head, body))
}

fn count(peer: &Peer, snapshot: &ConfigSnapshot, route: usize, span: &Span, receipt: Receipt) {
    span.note_receipt(&receipt);
    let Receipt { outcome, charged, duration, .. } = receipt;
    peer.app.metrics.count_call(&snapshot.route_metrics[route], outcome, charged, duration);
}

/// Proxies a call to a public route, which needs no API key and is neither charged nor logged.
pub async fn public(
    peer: &Peer,
    snapshot: &Arc<ConfigSnapshot>,
    route: &Route,
    request: Request<Incoming>,
) -> Response<Reply> {
    let (mut head, body) = request.into_parts();
    let (protocol, span) = (protocol::of(&head), span_of(peer, route, &head));
    let subprotocol = keys::take(&mut head, &snapshot.config.server.key_query, protocol).subprotocol;
    let context = Context { peer, snapshot, route, protocol, span: &span };
    let forwarded = async {
        protocol::require_carried(context, &head)?;
        let mut upload = context.receive(&head, RequestBody::Unread(body)).await?;
        context.forward(&mut head, &mut upload, None, &mut Attempts::default()).await
    };
    let mut response = match forwarded.await.map(|forwarded| forwarded.response) {
        Ok(UpstreamResponse { head, body, .. }) => {
            // The snapshot owns the upstream's threads, so a stream keeps it until it ends, even across a reload.
            let snapshot = Arc::clone(snapshot);
            let body = match body {
                ResponseBody::Whole(bytes) => Reply::Whole(bytes),
                ResponseBody::Socket(upstream) => {
                    Reply::Socket(Box::new(Tunnel { upstream, billing: None, snapshot }))
                }
                ResponseBody::Stream(open) => {
                    let (body, relay) = relay_unbilled(UpstreamBody::new(open, route, &head.headers));
                    let kept = (snapshot, span.clone());
                    peer.app.work.spawn(async move {
                        relay.await;
                        drop(kept);
                    });
                    Reply::Relayed(body)
                }
            };
            Response::from_parts(head, body)
        }
        Err(error) => peer.problem(error.problem),
    };
    conclude(&mut response, &span, subprotocol);
    if route.speaks_jsonrpc {
        jsonrpc::convert(&mut response, None);
    }
    response
}

impl Exchange<'_> {
    /// An error is a refusal that has no customer, and so no usage row.
    async fn run(&mut self, found: Match<'_>) -> Result<Served, Problem> {
        let (Context { peer, snapshot, .. }, started) = (self.context, Instant::now());
        let (calls, routes, head) = (peer.app.engine.calls(), &snapshot.config.routes, &self.head);
        let would_be_allowed = |caller: &Caller| {
            snapshot.config.plans.contains_key(caller.plan())
                && KeyHolder(caller).first_allowed(routes, found).is_some()
        };
        let key_headers = snapshot.key_headers(found.route);
        let caller = match calls
            .authenticate_headers(key_headers, &head.headers, started, would_be_allowed)
            .await
        {
            Err(problem)
                if matches!(problem.code(), Code::MissingKey | Code::InvalidKey) && !self.keys.is_empty() =>
            {
                Box::pin(calls.authenticate_any(std::mem::take(&mut self.keys), started, would_be_allowed))
                    .await?
            }
            decided => decided?,
        };
        let allowed = KeyHolder(&caller).first_allowed(routes, found);
        let route = allowed.unwrap_or(self.context.route);
        let logged = LoggedRequest {
            route: route.name.clone(),
            method: head.method.as_str().into(),
            path: head.uri.path().into(),
            query: head.uri.query().and_then(|query| kept_parameters(query, &route.log_query)),
            client_ip: peer.client.address.clone(),
        };
        let (customer, price) = (caller.customer_id(), KeyHolder(&caller).price(route));
        self.context.route = route;
        let call = calls
            .begin(caller, logged, price, started)
            .with_trace_id(self.context.span.trace_id(&self.head.headers));
        let served = self.serve(call, allowed.is_some()).await;
        Ok(served.unwrap_or_else(|Refused { call, problem }| {
            Served::Not(call, peer.problem(self.context.with_top_up_url(problem, customer)))
        }))
    }

    async fn serve(&mut self, call: Authenticated<'_>, is_allowed: bool) -> Result<Served, Refused> {
        let mut call = call.accept(|caller| self.permit(caller, is_allowed)).await?;
        let snapshot = self.context.snapshot;
        if let Some(inspector) = &snapshot.config.routes.group_of(self.context.route).inspector
            && let Err(error) = Box::pin(self.inspect(inspector, &mut call)).await
        {
            return Err(error.end(|ending| call.fail(ending)));
        }
        let context = self.context;
        if let Err(problem) = protocol::require_carried(context, &self.head) {
            return Err(call.refuse(problem));
        }
        if let (Protocol::WebSocket, Some(rate)) = (context.protocol, context.route.websocket) {
            call.expect_socket(rate);
        }
        let (call, upload) = match idempotency::key_of(&self.head, context.route, call.transaction_id()) {
            Err(problem) => return Err(call.refuse(problem)),
            Ok(None) => {
                let call = context.unless_hung_up(call.admit(context.route.timeout.call).await?)?;
                (call, context.receive(&self.head, std::mem::take(&mut self.body)).await)
            }
            Ok(Some(key)) => match Box::pin(self.claim(call, key)).await? {
                (Claimed::Admitted(call), upload) => (context.unless_hung_up(call)?, Ok(upload)),
                (Claimed::Replay(call, stored), _) => {
                    return Ok(Served::Not(call, stored.into_replay().map(Reply::Whole)));
                }
            },
        };
        let mut attempts = Attempts::default();
        let forwarded = match upload {
            Ok(mut upload) => context.forward(&mut self.head, &mut upload, Some(&call), &mut attempts).await,
            Err(error) => Err(error),
        };
        match forwarded {
            Ok(forwarded) => Ok(Served::Fresh(call, attempts, forwarded)),
            Err(error) => Err(error.end(|ending| call.fail(attempts, ending))),
        }
    }

    fn permit(&self, caller: &Caller, is_allowed: bool) -> Result<(), Problem> {
        let (Context { peer, snapshot, route, .. }, uri) = (self.context, &self.head.uri);
        peer.app.require_plan(snapshot, caller.plan())?;
        if !is_allowed {
            return Err(Problem::route_not_allowed(&route.name));
        }
        let is_gain = |route: &Route, other: &Route| KeyHolder(caller).gains_by(route, other);
        match uri.query() {
            Some(query) if snapshot.config.routes.is_overridden(route, uri.path(), query, is_gain) => {
                Err(method_override())
            }
            _ => Ok(()),
        }
    }

    /// Reads the whole body first, since it is part of what an idempotency key stands for.
    async fn claim(
        &mut self,
        call: Accepted<'_>,
        key: paystile_ledger::IdempotencyKey,
    ) -> Result<(Claimed, Upload), Refused> {
        let Context { snapshot, route, .. } = self.context;
        let largest = snapshot.config.server.max_request_body.min(REPEATABLE_UP_TO);
        let upload = match std::mem::take(&mut self.body).into_upload(largest, route.timeout, true).await {
            Ok(upload) => upload,
            Err(failure) => return Err(CallError::from(failure).end(|ending| call.fail(ending))),
        };
        let upstream = &snapshot.upstreams[route.upstream].config;
        let request = idempotency::request_to_claim(key, &self.head, upload.bytes(), route, upstream);
        Ok((call.admit_idempotent(request, route.timeout.call).await?, upload))
    }

    fn speaks_jsonrpc(&self) -> bool {
        let Context { snapshot, route, .. } = self.context;
        if self.has_route {
            route.speaks_jsonrpc
        } else {
            snapshot.config.routes.speaks_jsonrpc(self.head.uri.path())
        }
    }
}

impl Context<'_> {
    /// A caller who left while it waited for credits is not served.
    fn unless_hung_up(self, call: Admitted) -> Result<Admitted, Refused> {
        if call.waited() && self.peer.hang_up.has_happened() {
            return Err(CallError::from(Failure::HungUp).end(|ending| call.fail(Attempts::default(), ending)));
        }
        Ok(call)
    }

    fn with_top_up_url(self, problem: Problem, customer: CustomerId) -> Problem {
        let ConfigSnapshot { config, public_url, .. } = self.snapshot;
        match problem.code() {
            Code::InsufficientCredits => {
                problem.with_top_up_url(crate::payments::top_up_url(config, public_url, customer))
            }
            _ => problem,
        }
    }
}
