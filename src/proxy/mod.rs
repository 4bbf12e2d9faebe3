//! The proxied path. `call.rs` tells a call from top to bottom.

mod attempt;
mod call;
mod cookies;
mod cors;
mod deadlines;
mod detach;
mod dialer;
pub mod errand;
mod failure;
mod flow;
mod forward;
mod hop_by_hop;
mod locations;
mod once;
mod peer;
mod pool;
mod reply;
mod request_headers;
mod response_headers;
mod stream;
mod tap;
mod unsupported;
mod upload;
mod upstream;

use std::convert::Infallible;
use std::sync::Arc;

use http::header::ALLOW;
use http::{HeaderValue, Request, Response};
use hyper::body::Incoming;
use paystile_engine::{Code, Problem};
use tower_service::Service;

use crate::app::Site;
use crate::routing::Miss;
use detach::Detached;
pub use peer::{Client, ClientAddress, Peer};
pub use reply::Reply;
pub use upstream::Upstream;

const OWN_PREFIX: &str = "/_paystile";

pub fn handle(
    peer: &Arc<Peer>,
    request: Request<Incoming>,
) -> impl Future<Output = Result<Response<Reply>, Infallible>> + use<> {
    let site = peer.app.site.load_full();
    let for_call = peer.of_request(&site.config.server.trusted_proxies, &request);
    Detached::new(Arc::clone(&for_call), async move {
        let origin = cors::allowed_origin(&site.config.server.cors_origins, request.headers());
        let mut response = dispatch(&for_call, &site, request, origin.is_some()).await;
        cors::decorate(&site.config.server.cors_origins, origin, response.headers_mut());
        response
    })
}

async fn dispatch(
    peer: &Arc<Peer>,
    site: &Arc<Site>,
    mut request: Request<Incoming>,
    origin_allowed: bool,
) -> Response<Reply> {
    let path = request.uri().path();
    if let Some(problem) = unsupported::refusal(request.headers()) {
        return peer.problem(problem);
    }
    if paystile_engine::is_preflight(&request) && !cors::is_upstreams_preflight(site, &request) {
        return cors::preflight(request.headers(), origin_allowed);
    }
    if path.strip_prefix(OWN_PREFIX).is_some_and(|rest| rest.is_empty() || rest.starts_with('/')) {
        request.extensions_mut().insert(ClientAddress(peer.client.ip));
        let Ok(response) = Box::pin(peer.own_routes.clone().call(request)).await;
        return response.map(Reply::Own);
    }
    match site.config.routes.find(request.method(), path) {
        Ok(found)
            if request
                .uri()
                .query()
                .is_some_and(|query| site.config.routes.is_overridden(found.route, path, query)) =>
        {
            peer.problem(Problem::invalid(
                "_method",
                "cannot stand for this method; send the request with the method itself",
            ))
        }
        Ok(found) if found.route.public => Box::pin(call::public(peer, site, found.route, request)).await,
        Ok(found) => call::keyed(peer, site, found, request).await,
        Err(miss) => peer.problem(unrouted(miss)),
    }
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
