//! Handles requests on the customers' listener. `call.rs` has the steps of a proxied call, in order.

mod body;
mod buyer;
mod call;
mod detach;
mod error;
mod exchange;
pub mod follow_up;
mod forward;
mod grpc;
mod headers;
mod idempotency;
mod inspect;
mod jsonrpc;
mod keys;
mod peer;
mod protocol;
mod reply;
mod socket;
mod stream;
mod unsupported;

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use detach::Detached;
pub use error::too_large;
use headers::cors;
use http::header::{ALLOW, CONNECTION};
use http::{HeaderValue, Request, Response, Version};
use hyper::body::Incoming;
use paystile_engine::{Code, Problem, is_grpc};
pub use peer::{Client, ClientAddress, Peer};
pub use reply::Reply;
use tower_service::Service;

use crate::app::ConfigSnapshot;
use crate::routing::Miss;

const OWN_PREFIX: &str = "/_paystile";

pub fn handle(
    peer: &Arc<Peer>,
    request: Request<Incoming>,
) -> impl Future<Output = Result<Response<Reply>, Infallible>> + use<> {
    let snapshot = peer.app.snapshot.load_full();
    let for_call = peer.of_request(&snapshot.config.server.trusted_proxies, &request);
    Detached::new(Arc::clone(&for_call), || async move {
        let origin = cors::allowed_origin(&snapshot.config.server.cors_origins, request.headers());
        let is_http2 = request.version() == Version::HTTP_2;
        let speaks_grpc = is_http2 && is_grpc(request.headers());
        let mut response = dispatch(&for_call, &snapshot, request, origin.is_some()).await;
        if speaks_grpc {
            grpc::convert(&mut response);
        }
        cors::decorate(&snapshot.config.server, origin, response.headers_mut());
        // A balancer then has no idle connection left that the drain could close under a request.
        if !is_http2 && for_call.app.is_stopping.load(Ordering::Relaxed) {
            response.headers_mut().entry(CONNECTION).or_insert(HeaderValue::from_static("close"));
        }
        response
    })
}

async fn dispatch(
    peer: &Arc<Peer>,
    snapshot: &Arc<ConfigSnapshot>,
    mut request: Request<Incoming>,
    origin_allowed: bool,
) -> Response<Reply> {
    let path = request.uri().path();
    if let Some(problem) = unsupported::refusal(&request) {
        return peer.problem(problem);
    }
    if paystile_engine::is_preflight(&request) && !cors::is_upstreams_preflight(snapshot, &request) {
        return cors::preflight(request.headers(), origin_allowed);
    }
    if path.strip_prefix(OWN_PREFIX).is_some_and(|rest| rest.is_empty() || rest.starts_with('/')) {
        request.extensions_mut().insert(ClientAddress(peer.client.ip));
        let Ok(response) = Box::pin(peer.own_routes.clone().call(request)).await;
        return response.map(Reply::Own);
    }
    let routes = &snapshot.config.routes;
    let is_overridden =
        |route, query| routes.is_overridden(route, path, query, |route, other| other.asks_more_than(route));
    let problem = match routes.find(request.method(), path) {
        Ok(found) if request.uri().query().is_some_and(|query| is_overridden(found.route, query)) => {
            buyer::method_override()
        }
        Ok(found) if found.route.public => {
            return Box::pin(call::public(peer, snapshot, found.route, request)).await;
        }
        Ok(found) => return call::authenticated(peer, snapshot, found, request).await,
        Err(miss) => unrouted(miss),
    };
    let mut response = peer.problem(problem);
    if routes.speaks_jsonrpc(path) {
        jsonrpc::convert(&mut response, None);
    }
    response
}

fn unrouted(miss: Miss) -> Problem {
    match miss {
        Miss::NotFound => {
            Problem::new(Code::NotFound, "This API has no such path. Check it against the API's docs.")
        }
        Miss::InvalidPath(why) => Problem::new(Code::InvalidPath, why),
        Miss::MethodNotAllowed { allow } => {
            let problem = Problem::new(Code::MethodNotAllowed, format!("This path takes only {allow}."));
            match HeaderValue::try_from(allow) {
                Ok(allow) => problem.with_header(ALLOW, allow),
                Err(_) => problem,
            }
        }
    }
}
