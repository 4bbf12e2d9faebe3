//! Takes one request through the engine's life cycle of a call, with the upstream in the middle.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use http::request::Parts;
use http::{Request, Response};
use hyper::body::Incoming;
use paystile_engine::{
    Accepted, Admitted, Attempts, Authenticated, Caller, Claimed, Code, CustomerId, LoggedRequest, Problem,
    Receipt, Refused, Report, UnitReader, Unserved, relay_unbilled,
};

use super::error::CallError;
use super::forward::{Context, Forwarded};
use super::stream::UpstreamBody;
use super::{Peer, Reply, idempotency};
use crate::app::ConfigSnapshot;
use crate::metering::Reading;
use crate::routing::{Match, Route};
use crate::upstream::{Failure, REPEATABLE_UP_TO, ResponseBody, Upload, UpstreamResponse};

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
    let (app, route, started) = (&*peer.app, found.route, Instant::now());
    let (mut head, body) = request.into_parts();
    let would_be_allowed =
        |caller: &Caller| snapshot.config.plans.contains_key(caller.plan()) && may_call(caller, found);
    let caller = match app.authenticate(snapshot, &head.headers, started, would_be_allowed).await {
        Ok(caller) => caller,
        Err(problem) => return peer.problem(problem),
    };
    let logged = LoggedRequest {
        route: route.name.clone(),
        method: head.method.as_str().into(),
        path: head.uri.path().into(),
        query: head.uri.query().and_then(|query| kept_parameters(query, &route.log_query)),
        client_ip: peer.client.address.clone(),
    };
    let (customer, price) = (caller.customer_id(), route.pricing_for(caller.plan()));
    let call = app.engine.calls().begin(caller, logged, price, started);

    let context = Context { peer, snapshot, route };
    let served =
        context.serve(found, call, &mut head, body).await.unwrap_or_else(|Refused { call, problem }| {
            Served::Not(call, peer.problem(context.with_top_up_url(problem, customer)))
        });
    finish(peer, snapshot, route, served).await.unwrap_or_else(|problem| peer.problem(problem))
}

/// Has the call stored and charged, and returns its response with the receipt.
async fn finish(
    peer: &Arc<Peer>,
    snapshot: &Arc<ConfigSnapshot>,
    route: &Route,
    served: Served,
) -> Result<Response<Reply>, Problem> {
    let (
        call,
        attempts,
        Forwarded { response: UpstreamResponse { mut head, body }, redirects_to_paid_route },
    ) = match served {
        Served::Fresh(call, attempts, forwarded) => (call, attempts, forwarded),
        Served::Not(call, response) => {
            let (mut head, body) = response.into_parts();
            count(peer, snapshot, route.index, call.finish(&mut head).await?);
            return Ok(Response::from_parts(head, body));
        }
    };
    let reader = |metered| Box::new(Reading::new(metered, &head.headers)) as Box<dyn UnitReader>;
    let report = Report { attempts, units: route.metered.as_deref().map(reader), redirects_to_paid_route };
    let body = match body {
        ResponseBody::Whole(bytes) => {
            count(peer, snapshot, route.index, call.finish(&mut head, &bytes, report).await?);
            Reply::Whole(bytes)
        }
        ResponseBody::Stream(open) => {
            let (owner, snapshot, route) = (Arc::clone(peer), Arc::clone(snapshot), route.index);
            let on_receipt = move |receipt| count(&owner, &snapshot, route, receipt);
            let stream = call.start_stream(&mut head, report).await?;
            let (body, relay) = stream.relay(UpstreamBody::new(open), on_receipt);
            peer.app.work.spawn(relay);
            Reply::Relayed(body)
        }
    };
    Ok(Response::from_parts(head, body))
}

fn count(peer: &Peer, snapshot: &ConfigSnapshot, route: usize, receipt: Receipt) {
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
    let context = Context { peer, snapshot, route };
    let (mut head, body) = request.into_parts();
    let forwarded = async {
        let mut upload = context.receive(&head, body).await?;
        context.forward(&mut head, &mut upload, None, &mut Attempts::default()).await
    };
    match forwarded.await.map(|forwarded| forwarded.response) {
        Ok(UpstreamResponse { head, body: ResponseBody::Whole(bytes) }) => {
            Response::from_parts(head, Reply::Whole(bytes))
        }
        Ok(UpstreamResponse { head, body: ResponseBody::Stream(open) }) => {
            let (body, relay) = relay_unbilled(UpstreamBody::new(open));
            // The snapshot owns the upstream's threads, so keep it until the stream ends, even across a reload.
            let snapshot = Arc::clone(snapshot);
            peer.app.work.spawn(async move {
                relay.await;
                drop(snapshot);
            });
            Response::from_parts(head, Reply::Relayed(body))
        }
        Err(error) => peer.problem(error.problem),
    }
}

fn may_call(caller: &Caller, found: Match<'_>) -> bool {
    std::iter::once(found.route)
        .chain(found.loose)
        .all(|route| route.allows(caller.plan()) && (route.public || caller.may_call(&route.name)))
}

impl Context<'_> {
    async fn serve(
        self,
        found: Match<'_>,
        call: Authenticated<'_>,
        head: &mut Parts,
        body: Incoming,
    ) -> Result<Served, Refused> {
        let Self { peer, snapshot, route } = self;
        let permit = |caller: &Caller| {
            peer.app.require_plan(snapshot, caller.plan())?;
            may_call(caller, found).then_some(()).ok_or_else(|| Problem::route_not_allowed(&route.name))
        };
        let call = call.accept(permit).await?;
        let (call, upload) = match idempotency::key_of(head, route, call.transaction_id()) {
            Err(problem) => return Err(call.refuse(problem)),
            Ok(None) => {
                let call = self.unless_hung_up(call.admit(route.timeout.call).await?)?;
                (call, self.receive(head, body).await)
            }
            Ok(Some(key)) => match Box::pin(self.claim(call, key, head, body)).await? {
                (Claimed::Admitted(call), upload) => (self.unless_hung_up(call)?, Ok(upload)),
                (Claimed::Replay(call, stored), _) => {
                    return Ok(Served::Not(call, stored.into_replay().map(Reply::Whole)));
                }
            },
        };
        let mut attempts = Attempts::default();
        let forwarded = match upload {
            Ok(mut upload) => self.forward(head, &mut upload, Some(&call), &mut attempts).await,
            Err(error) => Err(error),
        };
        match forwarded {
            Ok(forwarded) => Ok(Served::Fresh(call, attempts, forwarded)),
            Err(error) => Err(error.end(|ending| call.fail(attempts, ending))),
        }
    }

    /// Reads the whole body first, since it is part of what an idempotency key stands for.
    async fn claim(
        self,
        call: Accepted<'_>,
        key: paystile_ledger::IdempotencyKey,
        head: &Parts,
        body: Incoming,
    ) -> Result<(Claimed, Upload), Refused> {
        let Self { snapshot, route, .. } = self;
        let largest = snapshot.config.server.max_request_body.min(REPEATABLE_UP_TO);
        let upload = match Upload::receive(body, largest, route.timeout, true).await {
            Ok(upload) => upload,
            Err(failure) => return Err(CallError::from(failure).end(|ending| call.fail(ending))),
        };
        let upstream = &snapshot.upstreams[route.upstream].config;
        let request = idempotency::request_to_claim(key, head, upload.bytes(), route, upstream);
        Ok((call.admit_idempotent(request, route.timeout.call).await?, upload))
    }

    /// A caller who left while it waited for credits is not served.
    fn unless_hung_up(self, call: Admitted) -> Result<Admitted, Refused> {
        if call.waited() && self.peer.hung_up.load(Ordering::Relaxed) {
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

/// The named parameters of a query, as they were sent.
fn kept_parameters(query: &str, names: &[String]) -> Option<String> {
    if names.is_empty() {
        return None;
    }
    let is_kept = |pair: &&str| {
        form_urlencoded::parse(pair.as_bytes()).any(|(name, _)| names.iter().any(|kept| *kept == name))
    };
    let kept: Vec<&str> = query.split('&').filter(is_kept).collect();
    (!kept.is_empty()).then(|| kept.join("&"))
}
