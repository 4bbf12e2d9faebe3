//! One authenticated request on its way through the proxy.

use http::request::Parts;

use super::body::RequestBody;
use super::forward::Context;

pub struct Exchange<'a> {
    /// Until `has_route`, its route is only the first that the caller may call.
    pub context: Context<'a>,
    pub has_route: bool,
    pub head: Parts,
    pub body: RequestBody,
    /// Those that were not in a header.
    pub keys: Vec<Vec<u8>>,
    pub jsonrpc_id: Option<serde_json::Value>,
    /// Set if the gateway, and not the caller, asked for the usage in a stream.
    pub hides_usage: bool,
}

/// The named parameters of a query, as they were sent.
pub fn kept_parameters(query: &str, names: &[String]) -> Option<String> {
    if names.is_empty() {
        return None;
    }
    let is_kept = |pair: &&str| {
        form_urlencoded::parse(pair.as_bytes()).any(|(name, _)| names.iter().any(|kept| *kept == name))
    };
    let kept: Vec<&str> = query.split('&').filter(is_kept).collect();
    (!kept.is_empty()).then(|| kept.join("&"))
}
