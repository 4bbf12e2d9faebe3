//! Lets pages on the operator's listed origins call the API and read its receipts.

use bytes::Bytes;
use http::header::{
    ACCESS_CONTROL_ALLOW_CREDENTIALS, ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS,
    ACCESS_CONTROL_ALLOW_ORIGIN, ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_MAX_AGE,
    ACCESS_CONTROL_REQUEST_HEADERS, ACCESS_CONTROL_REQUEST_METHOD, ORIGIN, VARY,
};
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode};

use crate::app::ConfigSnapshot;
use crate::config::Server;
use crate::proxy::Reply;

const EXPOSED: &str = "X-Transaction-Id, X-Request-Id, X-Credits-Charged, X-Credits-Pending, X-Credits-Remaining, \
    X-Credits-Owed, X-Duration-Ms, X-RateLimit-Limit, X-RateLimit-Remaining, X-RateLimit-Reset, X-Should-Retry, Retry-After, \
    Idempotent-Replayed";

pub fn allowed_origin(allowed: &[String], request: &HeaderMap) -> Option<HeaderValue> {
    if allowed.is_empty() {
        return None;
    }
    request
        .get(ORIGIN)
        .filter(|&origin| allowed.iter().any(|allowed| allowed == "*" || origin == allowed))
        .cloned()
}

/// Whether to forward a preflight. Preflights are free, so one is forwarded only to a public route, and only if
/// `cors_origins` is empty.
pub fn is_upstreams_preflight<B>(snapshot: &ConfigSnapshot, request: &Request<B>) -> bool {
    snapshot.config.server.cors_origins.is_empty()
        && snapshot
            .config
            .routes
            .find(&Method::OPTIONS, request.uri().path())
            .is_ok_and(|found| found.route.public)
}

pub fn preflight(request: &HeaderMap, origin_allowed: bool) -> Response<Reply> {
    let mut response = Response::new(Reply::Whole(Bytes::new()));
    *response.status_mut() = StatusCode::NO_CONTENT;
    if origin_allowed {
        let headers = response.headers_mut();
        for (asked, granted) in [
            (ACCESS_CONTROL_REQUEST_METHOD, ACCESS_CONTROL_ALLOW_METHODS),
            (ACCESS_CONTROL_REQUEST_HEADERS, ACCESS_CONTROL_ALLOW_HEADERS),
        ] {
            headers.extend(request.get_all(asked).iter().map(|value| (granted.clone(), value.clone())));
        }
        headers.insert(ACCESS_CONTROL_MAX_AGE, 600.into());
    }
    response
}

/// If `cors_origins` is set, it overrides the upstream's CORS headers.
pub fn decorate(server: &Server, origin: Option<HeaderValue>, response: &mut HeaderMap) {
    if server.cors_origins.is_empty() {
        return;
    }
    response.append(VARY, HeaderValue::from_static("Origin"));
    response.remove(ACCESS_CONTROL_ALLOW_ORIGIN);
    response.remove(ACCESS_CONTROL_ALLOW_CREDENTIALS);
    if let Some(origin) = origin {
        response.insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        response.append(ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static(EXPOSED));
        for name in &server.cors_expose_headers {
            response.append(ACCESS_CONTROL_EXPOSE_HEADERS, name.clone().into());
        }
    }
}
