//! The headers that billing reads from a request, and changes on a response.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::header::{ACCESS_CONTROL_REQUEST_METHOD, AUTHORIZATION, CACHE_CONTROL, ORIGIN};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request};

pub static DEFAULT_KEY_HEADERS: [HeaderName; 2] = [AUTHORIZATION, HeaderName::from_static("x-api-key")];

/// The header's value without a leading "Bearer ".
pub fn credential(value: &HeaderValue) -> Option<&[u8]> {
    let value = value.as_bytes();
    let credential = match value.split_at_checked("Bearer".len()) {
        Some((scheme, rest @ ([] | [b' ', ..]))) if scheme.eq_ignore_ascii_case(b"Bearer") => rest,
        _ => value,
    };
    Some(credential.trim_ascii()).filter(|credential| !credential.is_empty())
}

/// The password and the user, if the value is one of Basic authentication.
pub(super) fn basic_credentials(value: &[u8]) -> Option<Vec<Vec<u8>>> {
    let (_, encoded) = value
        .split_at_checked("Basic ".len())
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"Basic "))?;
    let decoded = STANDARD.decode(encoded.trim_ascii()).ok()?;
    let mut parts = Vec::from_iter(
        decoded.splitn(2, |&byte| byte == b':').filter(|part| !part.is_empty()).map(<[u8]>::to_vec),
    );
    parts.reverse();
    Some(parts)
}

pub fn is_preflight<B>(request: &Request<B>) -> bool {
    let has = |name| request.headers().contains_key(name);
    request.method() == Method::OPTIONS && has(ORIGIN) && has(ACCESS_CONTROL_REQUEST_METHOD)
}

fn speaks_to_shared_caches(name: &HeaderName) -> bool {
    matches!(name.as_str(), "surrogate-control" | "x-accel-expires")
        || name.as_str().ends_with("cdn-cache-control")
}

/// A shared cache would give a paid answer, and its receipt, to the next caller.
pub fn keep_from_shared_caches(headers: &mut HeaderMap) {
    let for_shared_caches: Vec<HeaderName> =
        headers.keys().filter(|name| speaks_to_shared_caches(name)).cloned().collect();
    for name in for_shared_caches {
        headers.remove(name);
    }
    let is_kept = |directive: &&str| {
        let name = directive.split('=').next().unwrap_or_default();
        !["", "public", "private", "s-maxage"].iter().any(|dropped| name.eq_ignore_ascii_case(dropped))
    };
    let values = headers.get_all(CACHE_CONTROL).iter().filter_map(|value| value.to_str().ok());
    let kept: Vec<&str> = values.flat_map(|value| value.split(',')).map(str::trim).filter(is_kept).collect();
    let private = (!kept.is_empty()).then(|| format!("private, {}", kept.join(", ")).parse().ok()).flatten();
    headers.insert(CACHE_CONTROL, private.unwrap_or(const { HeaderValue::from_static("private") }));
}
