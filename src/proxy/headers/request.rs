//! Turns a caller's request head into the upstream's.

use std::borrow::Cow;

use http::header::{HOST, TE, VIA};
use http::request::Parts;
use http::uri::PathAndQuery;
use http::{HeaderName, HeaderValue, Uri, Version};
use paystile_engine::{Admitted, Code, Problem, TRANSACTION_ID};
use smallvec::SmallVec;

use super::hop_by_hop;
use crate::config::Upstream;
use crate::cookies;
use crate::proxy::Peer;

const CUSTOMER: HeaderName = HeaderName::from_static("x-paystile-customer");
const EXTERNAL_ID: HeaderName = HeaderName::from_static("x-paystile-external-id");
const PLAN: HeaderName = HeaderName::from_static("x-paystile-plan");
pub const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
pub const FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");
pub const FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");

/// The headers that the gateway sends after the caller's. They are kept out of the map, which would hash each name.
pub type Added = SmallVec<[(HeaderName, HeaderValue); 8]>;

pub fn prepare(
    head: &mut Parts,
    added: &mut Added,
    peer: &Peer,
    key_headers: &[HeaderName],
    upstream: &Upstream,
    call: Option<&Admitted>,
) -> Result<(), Problem> {
    let authority = head.uri.authority().and_then(|authority| authority.as_str().parse().ok());
    let host = authority.or_else(|| head.headers.get(HOST).cloned());
    head.uri = target(&head.uri, &upstream.base_path)?;

    let headers = &mut head.headers;
    // gRPC servers look for it, to know that no proxy on the way drops trailers.
    let takes_trailers = upstream.http2 && headers.get(TE).is_some_and(|codings| codings == "trailers");
    hop_by_hop::remove(headers, |name| {
        is_not_the_callers(name) || !upstream.forward_key && key_headers.contains(name)
    });
    cookies::hide_from_upstream(headers);
    if takes_trailers {
        headers.insert(TE, HeaderValue::from_static("trailers"));
    }
    add(added, FORWARDED_PROTO, Some(peer.client.scheme.clone()));
    add(added, FORWARDED_FOR, peer.client.forwarded_for.clone());
    add(added, FORWARDED_HOST, host);
    if let Some(call) = call {
        let caller = call.caller();
        let about = [
            Some(call.transaction_id().clone()),
            caller.customer_header(),
            caller.plan_header(),
            caller.external_id_header(),
        ];
        identify(added, about);
    }
    add_upstream_headers(head, added, upstream);
    Ok(())
}

/// `about` is the call's id, then its customer's id, plan and external id.
pub fn identify(added: &mut Added, [call, customer, plan, external_id]: [Option<HeaderValue>; 4]) {
    add(added, TRANSACTION_ID, call);
    add(added, CUSTOMER, customer);
    add(added, PLAN, plan);
    add(added, EXTERNAL_ID, external_id);
}

/// Adds what every request to this upstream carries. The config's headers replace any others of their names.
pub fn add_upstream_headers(head: &mut Parts, added: &mut Added, upstream: &Upstream) {
    added.push((VIA, via(head.version)));
    for (name, value) in &upstream.headers {
        added.retain(|(own, _)| own != name);
        head.headers.insert(name, value.clone());
    }
}

fn add(added: &mut Added, name: HeaderName, value: Option<HeaderValue>) {
    if let Some(value) = value {
        added.push((name, value));
    }
}

fn target(uri: &Uri, base_path: &str) -> Result<Uri, Problem> {
    let target = match uri.path_and_query() {
        Some(sent) if base_path.is_empty() && sent.as_str().starts_with('/') => Ok(sent.clone()),
        _ => {
            let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
            PathAndQuery::try_from(format!("{base_path}{}{query}", uri.path()))
        }
    };
    target
        .map(Uri::from)
        .map_err(|_| Problem::new(Code::InvalidPath, "The path is too long. Send a shorter one."))
}

fn via(version: Version) -> HeaderValue {
    match version {
        Version::HTTP_10 => HeaderValue::from_static("1.0 paystile"),
        Version::HTTP_2 => HeaderValue::from_static("2 paystile"),
        _ => HeaderValue::from_static("1.1 paystile"),
    }
}

/// Headers that a caller may not send: the upstream would trust them as the gateway's, or use them to override the
/// method or path that was priced.
fn is_not_the_callers(name: &HeaderName) -> bool {
    // CGI-style servers read `_` and `-` as the same.
    let name = name.as_str();
    if name == "idempotency_key" {
        return true;
    }
    let name = if name.contains('_') { Cow::Owned(name.replace('_', "-")) } else { Cow::Borrowed(name) };
    name.starts_with("x-paystile-")
        || name.starts_with("x-forwarded-")
        || matches!(
            name.as_ref(),
            "expect"
                | "forwarded"
                | "proxy-authorization"
                | "trailer"
                | "x-http-method"
                | "x-http-method-override"
                | "x-method-override"
                | "x-original-url"
                | "x-real-ip"
                | "x-rewrite-url"
                | "x-transaction-id"
        )
}
