//! Turns the upstream's response head into the caller's.

use http::header::CONTENT_SECURITY_POLICY;
use http::response::Parts;
use http::{HeaderValue, Version};
use paystile_engine::{RECEIPT_HEADERS, keep_from_shared_caches};

use super::hop_by_hop;
use crate::cookies;
use crate::routing::Route;

pub fn prepare(head: &mut Parts, route: &Route) {
    head.version = Version::HTTP_11;
    let headers = &mut head.headers;
    hop_by_hop::remove(headers, |name| RECEIPT_HEADERS.contains(name));
    cookies::refuse_from_upstream(headers);
    if !route.public {
        headers.reserve(9);
        keep_from_shared_caches(headers);
    } else if route.sandbox {
        // The portal shares this origin, so sandbox the upstream's pages to keep their scripts away from it.
        headers.append(CONTENT_SECURITY_POLICY, HeaderValue::from_static("sandbox"));
    }
}
