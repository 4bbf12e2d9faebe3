//! What billing reads from a request's head.

use std::time::Instant;

use http::header::{ACCESS_CONTROL_REQUEST_METHOD, AUTHORIZATION, ORIGIN};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request};

use crate::{Caller, Code, Engine, Problem};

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

pub fn is_preflight<B>(request: &Request<B>) -> bool {
    let has = |name| request.headers().contains_key(name);
    request.method() == Method::OPTIONS && has(ORIGIN) && has(ACCESS_CONTROL_REQUEST_METHOD)
}

impl Engine {
    /// The holder of the first valid key in the headers with these names.
    pub async fn authenticate_headers(
        &self,
        names: &[HeaderName],
        headers: &HeaderMap,
        now: Instant,
        suits: impl Fn(&Caller) -> bool,
    ) -> Result<Caller, Problem> {
        let mut refusal = None;
        for name in names {
            let Some(key) = headers.get(name).and_then(credential) else { continue };
            match self.authenticate(key, now, &suits).await {
                Err(problem) if problem.code() == Code::InvalidKey => refusal = Some(problem),
                decided => return decided,
            }
        }
        Err(refusal.unwrap_or_else(|| {
            let names: Vec<&str> = names.iter().map(HeaderName::as_str).collect();
            Problem::new(Code::MissingKey, format!("Send your API key in the {} header.", names.join(" or ")))
        }))
    }
}
