//! One call from top to bottom: API key, limits, idempotent replay, balance, upstream, charge, response.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use http::request::Parts;
use http::{HeaderValue, Method, Request, Response, StatusCode, response};
use hyper::body::Incoming;
use paystile_engine::{Call, CallDetails, Caller, Claimed, Code, Problem, Receipt, StoredResponse};
use paystile_ledger::{Credits, Ending, Outcome};

use super::error::CallError;
use super::headers::locations::{self, GatewayAddress};
use super::stream::Relay;
use super::tap::Tap;
use super::{Peer, Reply, headers, idempotency};
use crate::app::{App, ConfigSnapshot};
use crate::routing::{Match, Route};
use crate::upstream::{
    Attempts, Failure, REPEATABLE_UP_TO, ResponseBody, Upload, UpstreamCall, UpstreamResponse,
};

/// Where a call is going, and for whom.
#[derive(Clone, Copy)]
struct Context<'a> {
    peer: &'a Peer,
    snapshot: &'a ConfigSnapshot,
    route: &'a Route,
}

/// An upstream response whose headers have been prepared for the caller.
struct Forwarded {
    answer: UpstreamResponse,
    /// It redirects to a paid route of this gateway, so the next request is the one to charge.
    leads_back: bool,
}

enum Served {
    Fresh(Forwarded),
    Replay(StoredResponse),
}

pub async fn authenticated(
    peer: &Arc<Peer>,
    snapshot: &Arc<ConfigSnapshot>,
    found: Match<'_>,
    request: Request<Incoming>,
) -> Response<Reply> {
    let (app, route, started) = (&*peer.app, found.route, Instant::now());
    let (mut head, body) = request.into_parts();
    let caller = match app
        .authenticate(snapshot, &head.headers, started, |caller| {
            snapshot.config.plans.contains_key(caller.plan()) && may_call(caller, found)
        })
        .await
    {
        Ok(caller) => caller,
        Err(problem) => return peer.problem(problem),
    };
    let details = CallDetails {
        route: route.name.clone(),
        method: head.method.as_str().into(),
        path: head.uri.path().into(),
        query: head.uri.query().and_then(|query| kept_parameters(query, &route.log_query)),
        client_ip: peer.client.address.clone(),
        price: route.price_for(caller.plan()),
        metered_max: route.metered.as_ref().map(|metered| metered.tariff.max()),
        started,
    };
    let mut call = app.engine.begin(caller, details);

    let served = Context { peer, snapshot, route }.serve(found, &mut call, &mut head, body).await;
    let (ending, mut response, stream) = match served {
        Ok(Served::Fresh(Forwarded {
            answer: UpstreamResponse { head, body: ResponseBody::Whole(bytes) },
            leads_back,
        })) => {
            let mut tap = Tap::new(&call, route, &head, leads_back);
            tap.see(&bytes);
            let ending = tap.ending(head.status.as_u16(), route);
            tap.report_to(&mut call, route, ending);
            (ending, Response::from_parts(head, Reply::Whole(bytes)), None)
        }
        Ok(Served::Fresh(Forwarded {
            answer: UpstreamResponse { head, body: ResponseBody::Stream(stream) },
            leads_back,
        })) => {
            let (reply, relay) = Relay::new(stream, Tap::new(&call, route, &head, leads_back));
            (Ending::Streaming, Response::from_parts(head, reply), Some(relay))
        }
        Ok(Served::Replay(stored)) => (Ending::Replayed, stored.into_replay().map(Reply::Whole), None),
        Err(CallError { ending, problem }) => (ending, peer.problem(problem), None),
    };

    call.write_rate_headers(response.headers_mut());
    let status = response.status().as_u16();
    match settle(app, snapshot, route, &mut call, status, ending).await {
        Ok(Some(receipt)) => receipt.write_to(response.headers_mut()),
        Ok(None) => {}
        Err(problem) if call.may_have_written() => return peer.problem(problem.not_to_be_retried()),
        Err(problem) => return peer.problem(problem),
    }
    if let Some(relay) = stream {
        let (peer, snapshot, route) = (Arc::clone(peer), Arc::clone(snapshot), route.index);
        app.work.spawn(relay.run(move |failure, tap| async move {
            let route = &snapshot.config.routes.all()[route];
            let ending = failure.unwrap_or_else(|| tap.ending(status, route));
            tap.report_to(&mut call, route, ending);
            settle(&peer.app, &snapshot, route, &mut call, status, ending).await.is_ok()
        }));
    }
    response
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
    let answer = async {
        let mut upload = context.receive(&head, body).await?;
        context.forward(&mut head, &mut upload, None, None).await
    };
    match answer.await.map(|forwarded| forwarded.answer) {
        Ok(UpstreamResponse { head, body: ResponseBody::Whole(bytes) }) => {
            Response::from_parts(head, Reply::Whole(bytes))
        }
        Ok(UpstreamResponse { head, body: ResponseBody::Stream(stream) }) => {
            let (reply, relay) = Relay::new(stream, Tap::default());
            // The snapshot owns the upstream's threads, so keep it until the stream ends, even across a reload.
            let snapshot = Arc::clone(snapshot);
            peer.app.work.spawn(relay.run(|_, _| async {
                drop(snapshot);
                true
            }));
            Response::from_parts(head, reply)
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
        call: &mut Call,
        head: &mut Parts,
        body: Incoming,
    ) -> Result<Served, CallError> {
        let (engine, route) = (&self.peer.app.engine, self.route);
        call.caller().require_active()?;
        self.peer.app.require_plan(self.snapshot, call.caller().plan())?;
        if !may_call(call.caller(), found) {
            return Err(Problem::route_not_allowed(&route.name).into());
        }
        engine.throttle(call).await?;

        let (mut upload, upstream_key) =
            if let Some(key) = idempotency::key_of(head, route, call.transaction_id())? {
                let largest = self.snapshot.config.server.max_request_body.min(REPEATABLE_UP_TO);
                let upload = Upload::receive(body, largest, route.timeout, true).await?;
                let request = idempotency::request_to_claim(
                    key,
                    head,
                    upload.bytes(),
                    route,
                    &self.snapshot.upstreams[route.upstream].config,
                );
                // The claim stores the fallback price, since after a crash there is no response to meter.
                self.price_without_figures(call, true);
                let claimed = Box::pin(engine.claim(call, request)).await;
                self.price_without_figures(call, false);
                let upstream_key = match claimed? {
                    Claimed::Run(upstream_key) => upstream_key,
                    Claimed::Replay(stored) => return Ok(Served::Replay(stored)),
                };
                self.admit(call).await?;
                (upload, Some(upstream_key))
            } else {
                self.admit(call).await?;
                (self.receive(head, body).await?, None)
            };
        self.forward(head, &mut upload, Some(call), upstream_key).await.map(Served::Fresh)
    }

    async fn admit(self, call: &mut Call) -> Result<(), CallError> {
        self.peer.app.engine.admit(call, self.route.timeout.call).await.map_err(|problem| {
            match problem.code() {
                Code::InsufficientCredits => problem.with_top_up_url(crate::payments::top_up_url(
                    &self.snapshot.config,
                    &self.snapshot.public_url,
                    call.caller().customer_id(),
                )),
                _ => problem,
            }
        })?;
        if call.waited() && self.peer.hung_up.load(Ordering::Relaxed) {
            Err(Failure::HungUp.into())
        } else {
            Ok(())
        }
    }

    /// Prices a metered call that has no unit counts: the fallback if it may have run, else the fixed part.
    fn price_without_figures(self, call: &mut Call, may_have_run: bool) {
        if let Some(metered) = &self.route.metered {
            let fixed = self.route.price_for(call.caller().plan());
            call.set_metered(if may_have_run { metered.tariff.fallback() } else { fixed }, None);
        }
    }

    fn may_repeat(self, head: &Parts, is_idempotent: bool) -> bool {
        let upstream = &self.snapshot.upstreams[self.route.upstream].config;
        // On a route with a status check or an undo, even a GET has side effects.
        let hides_effect = head.method.is_safe() && self.route.idempotency.has_follow_up();
        upstream.protection.retry.max_attempts() > 1
            && (upstream.protection.retry_methods.contains(&head.method) && !hides_effect
                || is_idempotent && upstream.honors_idempotency_key)
    }

    async fn receive(self, head: &Parts, body: Incoming) -> Result<Upload, CallError> {
        let largest = self.snapshot.config.server.max_request_body;
        Ok(Upload::receive(body, largest, self.route.timeout, self.may_repeat(head, false)).await?)
    }

    async fn forward(
        self,
        head: &mut Parts,
        upload: &mut Upload,
        mut call: Option<&mut Call>,
        upstream_key: Option<HeaderValue>,
    ) -> Result<Forwarded, CallError> {
        let Self { peer, snapshot, route } = self;
        let upstream = &snapshot.upstreams[route.upstream];
        let repeatable = self.may_repeat(head, upstream_key.is_some());
        headers::request::prepare(head, peer, &snapshot.config.server, &upstream.config, call.as_deref())?;
        if let Some(key) = upstream_key {
            head.headers.insert(idempotency::IDEMPOTENCY_KEY, key);
        }
        if let (Some(metered), Some(call)) = (&route.metered, &mut call) {
            metered.ask_for_readable_response(head);
            self.price_without_figures(call, true);
        }

        let upstream_call = UpstreamCall {
            upstream,
            worker: peer.worker,
            timeouts: route.timeout,
            repeatable,
            only_reads: matches!(head.method, Method::GET | Method::HEAD)
                && !route.idempotency.has_follow_up(),
            hung_up: &peer.hung_up,
        };
        let mut attempts = Attempts::default();
        let answer = upstream_call.run(head, upload, &mut attempts).await;
        if let Err(Failure::OutOfFiles) = answer {
            snapshot.close_idle_upstream_connections();
        }
        if let Some(call) = &mut call {
            call.set_attempts(attempts.count, attempts.in_doubt);
            self.price_without_figures(call, attempts.count > 0);
        }
        let mut answer = answer.map_err(|failure| match CallError::from(failure) {
            error if attempts.in_doubt && (!head.method.is_safe() || route.idempotency.has_follow_up()) => {
                CallError { problem: error.problem.not_to_be_retried(), ..error }
            }
            error => error,
        })?;
        headers::response::prepare(&mut answer.head, route);
        let leads_back = self.rewrite_locations(head, &mut answer.head, call.as_deref());
        Ok(Forwarded { answer, leads_back })
    }

    /// Returns whether the response redirects to a paid route of this gateway. `sent` is the upstream's request.
    fn rewrite_locations(self, sent: &Parts, answer: &mut response::Parts, call: Option<&Call>) -> bool {
        let (config, upstream) =
            (&self.snapshot.config, &self.snapshot.upstreams[self.route.upstream].config);
        let gateway = GatewayAddress {
            public_url: config.server.public_url.as_deref(),
            scheme: self.peer.client.scheme.to_str().unwrap_or("http"),
            host: sent.headers.get(headers::request::FORWARDED_HOST).and_then(|host| host.to_str().ok()),
        };
        let led_back_to =
            || locations::path_led_back_to(&answer.headers, sent.uri.path(), upstream, gateway.public_url);
        let next = answer.status.is_redirection().then(led_back_to).flatten();
        locations::rewrite(&mut answer.headers, upstream, gateway);
        next.zip(call).is_some_and(|(next, call)| {
            // If the next hop costs nothing, this one is the only chance to charge for the work.
            let is_free = |method| {
                config
                    .routes
                    .find(method, &next)
                    .is_ok_and(|next| next.route.is_free_for(call.caller().plan()))
            };
            // Clients follow a 301 with a GET.
            !is_free(if answer.status == StatusCode::MOVED_PERMANENTLY { &Method::GET } else { &sent.method })
        })
    }
}

async fn settle(
    app: &App,
    snapshot: &ConfigSnapshot,
    route: &Route,
    call: &mut Call,
    status: u16,
    ending: Ending,
) -> Result<Option<Receipt>, Problem> {
    let receipt = app.engine.settle(call, status, ending, &route.charge_on).await?;
    if call.outcome() != Outcome::Streaming {
        let charged = receipt.as_ref().map_or(Credits::ZERO, |receipt| receipt.charged);
        app.metrics.count_call(
            &snapshot.route_metrics[route.index],
            call.outcome(),
            charged,
            call.duration(),
        );
    }
    Ok(receipt)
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
