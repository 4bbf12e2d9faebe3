//! The loose form of a path: how a lenient upstream might normalise it before routing.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;

const NOT_ABSOLUTE: &str = "The path must start with `/`.";
const BAD_ESCAPE: &str =
    "The path has a `%` that two hex digits do not follow. Write a percent sign as `%25`.";
const NOT_TEXT: &str = "The path does not decode to text. Percent-encode it as UTF-8, with no `%00`.";
const DOT_SEGMENT: &str = "The path has a `.` or `..` segment. Send the path that it resolves to.";
const BACKSLASH: &str = "The path has a backslash. Separate segments with `/`.";

/// Decodes once, lowers the case, merges `//`, and drops `;parameters` and a trailing slash.
pub fn read(path: &str) -> Result<Cow<'_, str>, &'static str> {
    if !path.starts_with('/') {
        return Err(NOT_ABSOLUTE);
    }
    if is_plainly_loose(path) {
        return Ok(Cow::Borrowed(path));
    }
    join(decode(path)?.split('/')).map(Cow::Owned)
}

/// The reading of an upstream that splits before it decodes, for which `%2F` ends no segment.
pub fn read_by_segment(path: &str) -> Result<String, &'static str> {
    let segments = path.split('/').map(|segment| Ok(decode(segment)?.replace('/', "%2f")));
    join(segments.collect::<Result<Vec<_>, &str>>()?.iter().map(String::as_str))
}

/// Whether decoding brings out a `/` or `;`, and so changes where the path's parts end.
pub fn hides_separator(path: &str) -> bool {
    path.as_bytes().windows(3).any(|at| at.eq_ignore_ascii_case(b"%2f") || at.eq_ignore_ascii_case(b"%3b"))
}

/// One pass that settles the common case without allocating.
fn is_plainly_loose(path: &str) -> bool {
    let (mut previous, mut has_leading_dot) = (0, false);
    for byte in path.bytes() {
        match byte {
            b'A'..=b'Z' | b'%' | b';' | b'\\' | 0x80.. => return false,
            b'/' if previous == b'/' => return false,
            b'.' if previous == b'/' => has_leading_dot = true,
            _ => {}
        }
        previous = byte;
    }
    let has_dot_segment = has_leading_dot && path.split('/').any(is_dot_segment);
    !has_dot_segment && (previous != b'/' || path == "/")
}

fn is_dot_segment(segment: &str) -> bool {
    matches!(segment, "." | "..")
}

fn decode(text: &str) -> Result<Cow<'_, str>, &'static str> {
    for escape in text.split('%').skip(1) {
        match escape.as_bytes() {
            [b'0', b'0', ..] => return Err(NOT_TEXT),
            [high, low, ..] if high.is_ascii_hexdigit() && low.is_ascii_hexdigit() => {}
            _ => return Err(BAD_ESCAPE),
        }
    }
    percent_decode_str(text).decode_utf8().map_err(|_| NOT_TEXT)
}

fn join<'a>(segments: impl Iterator<Item = &'a str>) -> Result<String, &'static str> {
    let mut path = String::with_capacity(64);
    for segment in segments {
        if segment.contains('\\') {
            return Err(BACKSLASH);
        }
        let name = segment.split_once(';').map_or(segment, |(name, _)| name);
        if is_dot_segment(name) {
            return Err(DOT_SEGMENT);
        }
        if !name.is_empty() {
            path.push('/');
            path.extend(name.chars().flat_map(char::to_lowercase));
        }
    }
    if path.is_empty() {
        path.push('/');
    }
    Ok(path)
}
