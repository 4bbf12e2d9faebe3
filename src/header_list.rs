//! Headers whose value is a list with commas between its items.

use http::{HeaderMap, HeaderName};

/// The items of every line of this header, without the spaces around them.
pub fn items(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &[u8]> {
    let lines = headers.get_all(name).into_iter();
    lines.flat_map(|line| line.as_bytes().split(|&byte| byte == b',')).map(<[u8]>::trim_ascii)
}
