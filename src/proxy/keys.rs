//! API keys that come in the query or as a WebSocket subprotocol. They are taken out before anything else reads the
//! request, so that no log, price or upstream sees them.

use http::HeaderValue;
use http::header::SEC_WEBSOCKET_PROTOCOL;
use http::request::Parts;

use crate::header_list;
use crate::upstream::Protocol;

const SUBPROTOCOL_PREFIX: &str = "paystile.";
/// Each may cost a look-up in the database.
const MOST_KEYS: usize = 4;

#[derive(Default)]
pub struct OtherKeys {
    pub keys: Vec<Vec<u8>>,
    /// A browser that offered a subprotocol must be told one, so this is echoed if the upstream picks none.
    pub subprotocol: Option<HeaderValue>,
}

pub fn take(head: &mut Parts, parameters: &[String], protocol: Protocol) -> OtherKeys {
    let mut taken = OtherKeys::default();
    if protocol == Protocol::WebSocket {
        take_from_subprotocols(head, &mut taken);
    }
    if !parameters.is_empty() {
        take_from_query(head, parameters, &mut taken.keys);
    }
    taken.keys.retain(|key| !key.is_empty());
    taken.keys.truncate(MOST_KEYS);
    taken
}

fn take_from_subprotocols(head: &mut Parts, taken: &mut OtherKeys) {
    let offered = header_list::items(&head.headers, SEC_WEBSOCKET_PROTOCOL);
    let (own, others): (Vec<_>, Vec<_>) =
        offered.partition(|name| name.starts_with(SUBPROTOCOL_PREFIX.as_bytes()));
    taken.keys.extend(own.iter().map(|name| name[SUBPROTOCOL_PREFIX.len()..].to_vec()));
    taken.subprotocol = own.first().and_then(|name| HeaderValue::from_bytes(name).ok());
    match HeaderValue::from_bytes(&others.join(&b", "[..])) {
        Ok(others) if !others.is_empty() => head.headers.insert(SEC_WEBSOCKET_PROTOCOL, others),
        _ => head.headers.remove(SEC_WEBSOCKET_PROTOCOL),
    };
}

/// The other parameters stay as they were written.
fn take_from_query(head: &mut Parts, parameters: &[String], keys: &mut Vec<Vec<u8>>) {
    let Some(query) = head.uri.query() else { return };
    let key_in = |pair: &str| {
        let (name, value) = form_urlencoded::parse(pair.as_bytes()).next()?;
        parameters.iter().any(|listed| *listed == name).then(|| value.into_owned().into_bytes())
    };
    let found = Vec::from_iter(query.split('&').filter_map(key_in));
    if found.is_empty() {
        return;
    }
    keys.extend(found);
    let rest = Vec::from_iter(query.split('&').filter(|pair| key_in(pair).is_none())).join("&");
    let mut uri = head.uri.clone().into_parts();
    uri.path_and_query =
        format!("{}{}{rest}", head.uri.path(), if rest.is_empty() { "" } else { "?" }).parse().ok();
    head.uri = http::Uri::from_parts(uri).unwrap_or_default();
}
