//! Turns the upstream's response head into the caller's.

use http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY};
use http::response::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Version};
use paystile_engine::RECEIPT_HEADERS;

use super::{cookies, hop_by_hop};
use crate::routing::Route;

pub fn prepare(head: &mut Parts, route: &Route) {
    head.version = Version::HTTP_11;
    let headers = &mut head.headers;
    hop_by_hop::remove(headers, |name| {
        RECEIPT_HEADERS.contains(name) || !route.public && speaks_to_shared_caches(name)
    });
    cookies::refuse_from_upstream(headers);
    if !route.public {
        headers.reserve(9);
        keep_from_shared_caches(headers);
    } else if route.sandbox {
        // The portal shares this origin, so a page of the upstream's must not act as it.
        headers.append(CONTENT_SECURITY_POLICY, HeaderValue::from_static("sandbox"));
    }
}

fn speaks_to_shared_caches(name: &HeaderName) -> bool {
    matches!(name.as_str(), "surrogate-control" | "x-accel-expires")
        || name.as_str().ends_with("cdn-cache-control")
}

/// A shared cache would give a paid answer, and its receipt, to the next caller.
fn keep_from_shared_caches(headers: &mut HeaderMap) {
    let is_kept = |directive: &&str| {
        let name = directive.split('=').next().unwrap_or_default();
        !["", "public", "private", "s-maxage"].iter().any(|dropped| name.eq_ignore_ascii_case(dropped))
    };
    let values = headers.get_all(CACHE_CONTROL).iter().filter_map(|value| value.to_str().ok());
    let kept: Vec<&str> = values.flat_map(|value| value.split(',')).map(str::trim).filter(is_kept).collect();
    let private = (!kept.is_empty()).then(|| format!("private, {}", kept.join(", ")).parse().ok()).flatten();
    headers.insert(CACHE_CONTROL, private.unwrap_or(const { HeaderValue::from_static("private") }));
}
