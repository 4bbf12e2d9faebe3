//! Finds a customer's key in a request.

use std::time::Instant;

use http::HeaderMap;
use paystile_engine::{Caller, Problem};

use crate::app::{App, Site};

/// The holder of the first valid key in the configured headers.
pub async fn authenticate(
    app: &App,
    site: &Site,
    headers: &HeaderMap,
    now: Instant,
    suits: impl Fn(&Caller) -> bool,
) -> Result<Caller, Problem> {
    app.engine.authenticate_headers(&site.config.server.key_headers, headers, now, suits).await
}
