//! The proxied path. `call.rs` tells a call from top to bottom.

mod attempt;
mod call;
mod cookies;
mod cors;
mod deadlines;
mod detach;
pub mod errand;
mod failure;
mod forward;
mod hop_by_hop;
mod once;
mod pool;
mod reply;
mod request_headers;
mod response_headers;
mod stream;
mod tap;
mod upload;
mod upstream;

use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use compact_str::{CompactString, ToCompactString};
use http::header::{ALLOW, HOST};
use http::{HeaderValue, Request, Response};
use hyper::body::Incoming;
use paystile_engine::{Code, Problem};
use tokio::sync::OwnedSemaphorePermit;
use tower_service::Service;

use crate::app::{App, Site};
use crate::routing::Miss;
use detach::Detached;
use reply::Reply;
pub use upstream::Upstream;

const OWN_PREFIX: &str = "/_paystile";

/// Who sent a request to one of Paystile's own routes.
#[derive(Clone, Copy)]
pub struct ClientAddress(pub IpAddr);

/// One caller's connection.
pub struct Peer {
    app: Arc<App>,
    own_routes: axum::Router,
    worker: usize,
    ip: IpAddr,
    address: CompactString,
    address_header: Option<HeaderValue>,
    hung_up: AtomicBool,
    /// Its place among the open connections, which a call keeps after a hang-up.
    _seat: OwnedSemaphorePermit,
}

impl Peer {
    pub fn new(
        app: Arc<App>,
        own_routes: axum::Router,
        worker: usize,
        address: IpAddr,
        seat: OwnedSemaphorePermit,
    ) -> Self {
        let ip = address.to_canonical();
        let address = ip.to_compact_string();
        Self {
            app,
            own_routes,
            worker,
            ip,
            address_header: address.parse().ok(),
            address,
            hung_up: AtomicBool::new(false),
            _seat: seat,
        }
    }

    fn problem(&self, problem: Problem) -> Response<Reply> {
        self.app.metrics.count_problem(problem.code());
        problem.into_response().map(Reply::Whole)
    }
}

pub fn handle(
    peer: &Arc<Peer>,
    request: Request<Incoming>,
) -> impl Future<Output = Result<Response<Reply>, Infallible>> + use<> {
    let for_call = Arc::clone(peer);
    Detached::new(Arc::clone(peer), async move {
        let site = for_call.app.site.load_full();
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
    if request.headers().get_all(HOST).iter().nth(1).is_some() {
        return peer.problem(Problem::new(Code::InvalidRequest, "Send one Host header, not several."));
    }
    if cors::is_preflight(&request) && !cors::is_upstreams_preflight(site, &request) {
        return cors::preflight(request.headers(), origin_allowed);
    }
    if path.strip_prefix(OWN_PREFIX).is_some_and(|rest| rest.is_empty() || rest.starts_with('/')) {
        request.extensions_mut().insert(ClientAddress(peer.ip));
        let Ok(response) = Box::pin(peer.own_routes.clone().call(request)).await;
        return response.map(Reply::Own);
    }
    match site.config.routes.find(request.method(), path) {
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
