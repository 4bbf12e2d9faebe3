//! Headers that belong to one connection and must not cross a gateway (RFC 9110, section 7.6.1).

use http::header::{CONNECTION, CONTENT_LENGTH, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName};
use smallvec::SmallVec;

/// Removes them, and every header for which `unwanted` holds.
pub fn remove(headers: &mut HeaderMap, unwanted: impl Fn(&HeaderName) -> bool) {
    let mut to_remove: SmallVec<[HeaderName; 4]> = SmallVec::new();
    for (name, value) in headers.iter() {
        if name == CONNECTION {
            let named = value.as_bytes().split(|&byte| byte == b',').map(<[u8]>::trim_ascii);
            let named = named.filter(|token| !token.eq_ignore_ascii_case(b"keep-alive"));
            to_remove.extend(named.filter_map(|token| HeaderName::from_bytes(token).ok()));
        } else if name == TRANSFER_ENCODING {
            to_remove.push(CONTENT_LENGTH);
        } else if !matches!(name.as_str(), "keep-alive" | "proxy-connection" | "te" | "upgrade")
            && !unwanted(name)
        {
            continue;
        }
        to_remove.push(name.clone());
    }
    for name in to_remove {
        headers.remove(name);
    }
}
