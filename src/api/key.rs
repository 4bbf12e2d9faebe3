//! Finds a customer's key in a request.

use std::time::Instant;

use http::{HeaderMap, HeaderValue};
use paystile_engine::{Caller, Code, Problem};

use crate::app::{App, Site};

/// The header's value without a leading "Bearer ".
pub fn credential(value: &HeaderValue) -> Option<&[u8]> {
    let value = value.as_bytes();
    let credential = match value.split_at_checked("Bearer".len()) {
        Some((scheme, rest @ ([] | [b' ', ..]))) if scheme.eq_ignore_ascii_case(b"Bearer") => rest,
        _ => value,
    };
    Some(credential.trim_ascii()).filter(|credential| !credential.is_empty())
}

/// The holder of the first valid key in the configured headers.
pub async fn authenticate(
    app: &App,
    site: &Site,
    headers: &HeaderMap,
    now: Instant,
    suits: impl Fn(&Caller) -> bool,
) -> Result<Caller, Problem> {
    let names = &site.config.server.key_headers;
    let mut refusal = None;
    for name in names {
        let Some(key) = headers.get(name).and_then(credential) else { continue };
        match app.engine.authenticate(key, now, &suits).await {
            Err(problem) if problem.code() == Code::InvalidKey => refusal = Some(problem),
            decided => return decided,
        }
    }
    Err(refusal.unwrap_or_else(|| {
        let names: Vec<&str> = names.iter().map(http::HeaderName::as_str).collect();
        Problem::new(Code::MissingKey, format!("Send your API key in the {} header.", names.join(" or ")))
    }))
}
