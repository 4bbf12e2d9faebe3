//! A call: key, admit, forward, charge, respond.

use std::sync::Arc;
use std::time::Instant;

use http::request::Parts;
use http::{Request, Response};
use hyper::body::Incoming;
use paystile_engine::{Call, CallDetails, Caller, Code, Problem, Receipt};
use paystile_ledger::{Credits, Ending, Outcome};

use super::attempt::{Answer, AnswerBody};
use super::failure::Stop;
use super::forward::{Attempts, Trip};
use super::upload::Upload;
use super::{Peer, Reply, request_headers, response_headers};
use crate::api::key;
use crate::app::{App, Site};
use crate::routing::{Match, Route};

pub async fn keyed(
    peer: &Arc<Peer>,
    site: &Arc<Site>,
    found: Match<'_>,
    request: Request<Incoming>,
) -> Response<Reply> {
    let (app, route, started) = (&*peer.app, found.route, Instant::now());
    let (head, body) = request.into_parts();
    let caller =
        match key::authenticate(app, site, &head.headers, started, |caller| may_call(caller, found)).await {
            Ok(caller) => caller,
            Err(problem) => return peer.problem(problem),
        };
    let details = CallDetails {
        route: route.name.clone(),
        method: head.method.as_str().into(),
        path: head.uri.path().into(),
        query: head.uri.query().and_then(|query| kept_parameters(query, &route.log_query)),
        client_ip: peer.address.clone(),
        price: route.price_for(caller.plan()),
        started,
    };
    let mut call = app.engine.begin(caller, details);

    let answer = async {
        admit(app, site, found, &mut call).await?;
        forward(peer, site, route, head, body, Some(&mut call)).await
    };
    let (ending, mut response, stream) = match answer.await {
        Ok(Answer { head, body: AnswerBody::Whole(bytes) }) => {
            (Ending::Answered(head.status.as_u16()), Response::from_parts(head, Reply::Whole(bytes)), None)
        }
        Ok(Answer { head, body: AnswerBody::Stream(stream) }) => {
            let (reply, relay) = stream.into_relay();
            (Ending::Streaming, Response::from_parts(head, reply), Some(relay))
        }
        Err(Stop { ending, problem }) => (ending, peer.problem(problem), None),
    };

    call.write_rate_headers(response.headers_mut());
    let status = response.status().as_u16();
    match settle(app, site, route, &mut call, status, ending).await {
        Ok(Some(receipt)) => receipt.write_to(response.headers_mut()),
        Ok(None) => {}
        Err(problem) if call.may_have_written() => return peer.problem(problem.not_to_be_retried()),
        Err(problem) => return peer.problem(problem),
    }
    if let Some(relay) = stream {
        let (peer, site, route) = (Arc::clone(peer), Arc::clone(site), route.index);
        app.work.spawn(relay.run(status, move |ending| async move {
            let route = &site.config.routes.all()[route];
            settle(&peer.app, &site, route, &mut call, status, ending).await.is_ok()
        }));
    }
    response
}

/// No key, no charge and no row.
pub async fn public(peer: &Peer, site: &Site, route: &Route, request: Request<Incoming>) -> Response<Reply> {
    let (head, body) = request.into_parts();
    match forward(peer, site, route, head, body, None).await {
        Ok(Answer { head, body: AnswerBody::Whole(bytes) }) => {
            Response::from_parts(head, Reply::Whole(bytes))
        }
        Ok(Answer { head, body: AnswerBody::Stream(stream) }) => {
            let (reply, relay) = stream.into_relay();
            peer.app.work.spawn(relay.run(head.status.as_u16(), |_| async { true }));
            Response::from_parts(head, reply)
        }
        Err(stop) => peer.problem(stop.problem),
    }
}

fn may_call(caller: &Caller, found: Match<'_>) -> bool {
    std::iter::once(found.route).chain(found.loose).all(|route| route.allows(caller.plan()))
}

async fn admit(app: &App, site: &Site, found: Match<'_>, call: &mut Call) -> Result<(), Problem> {
    call.caller().require_active()?;
    if !may_call(call.caller(), found) {
        let detail = format!(
            "Your plan or key does not include the route {}. Ask the API's operator.",
            found.route.name
        );
        return Err(Problem::new(Code::RouteNotAllowed, detail));
    }
    app.engine.throttle(call)?;
    app.engine.admit(call).await.map_err(|problem| match problem.code() {
        Code::InsufficientCredits => problem.with("top_up_url", format!("{}/_paystile/", site.public_url)),
        _ => problem,
    })
}

async fn forward(
    peer: &Peer,
    site: &Site,
    route: &Route,
    mut head: Parts,
    body: Incoming,
    call: Option<&mut Call>,
) -> Result<Answer, Stop> {
    let (server, upstream) = (&site.config.server, &site.upstreams[route.upstream]);
    let protection = &upstream.config.protection;
    let repeatable = protection.retry.max_attempts() > 1 && protection.retry_methods.contains(&head.method);
    let mut upload = Upload::receive(body, server.max_request_body, route.timeout.read, repeatable).await?;
    request_headers::prepare(&mut head, peer, server, &upstream.config, call.as_deref())?;

    let trip =
        Trip { upstream, worker: peer.worker, timeouts: route.timeout, repeatable, hung_up: &peer.hung_up };
    let mut attempts = Attempts::default();
    let answer = trip.run(&head, &mut upload, &mut attempts).await;
    if let Some(call) = call {
        call.set_attempts(attempts.count);
    }
    let mut answer = answer.map_err(|failure| match Stop::from(failure) {
        stop if attempts.in_doubt && !head.method.is_safe() => {
            Stop { problem: stop.problem.not_to_be_retried(), ..stop }
        }
        stop => stop,
    })?;
    response_headers::prepare(&mut answer.head, route);
    Ok(answer)
}

async fn settle(
    app: &App,
    site: &Site,
    route: &Route,
    call: &mut Call,
    status: u16,
    ending: Ending,
) -> Result<Option<Receipt>, Problem> {
    let verdict = ending.verdict(&route.charge_on);
    let receipt = app.engine.settle(call, status, verdict).await?;
    if verdict.outcome != Outcome::Streaming {
        let charged = receipt.as_ref().map_or(Credits::ZERO, |receipt| receipt.charged);
        app.metrics.count_call(&site.route_metrics[route.index], verdict.outcome, charged, call.duration());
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
