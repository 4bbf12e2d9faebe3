//! A route's `path`, reduced to the shape that decides what it matches.

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::loose;

/// Stands for a parameter in a shape. No path can hold it, even decoded.
pub const PARAMETER: char = '\0';

/// What clients encode before sending, besides all that is not ASCII.
const SENT_ENCODED: &AsciiSet = &CONTROLS.add(b' ');
const RESERVED_SEGMENT: &str = "_paystile";
/// Bounds the depth of a search.
const MAX_SEGMENTS: usize = 128;

#[derive(Debug, PartialEq, Eq)]
pub struct Pattern {
    /// The path up to any catch-all, with `PARAMETER` for each `{name}`.
    shape: String,
    pub catch_all: bool,
}

impl Pattern {
    pub fn parse(path: &str) -> Result<Self, &'static str> {
        if !path.starts_with('/') {
            return Err("a path starts with `/`");
        }
        if path.contains(['?', '#']) {
            return Err("a path has no query or fragment");
        }
        if path.contains(char::is_control) || path.ends_with(' ') {
            return Err("a path has no control character and does not end in a space");
        }
        if path.matches('/').count() > MAX_SEGMENTS {
            return Err("a path has at most 128 segments");
        }
        // Other routers' syntax would be taken literally and never match, so a cheaper route might get the calls.
        if path.split('/').any(|segment| segment.starts_with('*') || is_colon_parameter(segment)) {
            return Err("write a parameter as `{name}` and a catch-all as `{*rest}`");
        }
        let (head, catch_all) = match path.rsplit_once('/') {
            Some((head, last)) if is_catch_all(last) => (head, true),
            _ => (path, false),
        };
        Ok(Self { shape: shape_of(head)?, catch_all })
    }

    /// The pattern that loose readings of paths are matched against.
    pub fn loosen(&self) -> Result<Self, &'static str> {
        if self.shape.is_empty() {
            return Ok(Self { shape: String::new(), catch_all: true });
        }
        let shape = loose::read(&self.shape).map_err(
            |_| "no call can have this path: it has a dot segment, a backslash or a bad percent-encoding",
        )?;
        let shape = if self.catch_all { shape.trim_end_matches('/') } else { &shape };
        let loose = Self { shape: shape.to_owned(), catch_all: self.catch_all };
        if loose.segments().next() == Some(RESERVED_SEGMENT) {
            return Err("paths under `/_paystile` are reserved for Paystile itself");
        }
        Ok(loose)
    }

    pub fn segments(&self) -> impl Iterator<Item = &str> {
        self.shape.split('/').skip(1)
    }
}

/// A pattern's literal text as it stands in a call's path.
pub fn as_sent(literal: &str) -> String {
    utf8_percent_encode(literal, SENT_ENCODED).to_string()
}

fn is_colon_parameter(segment: &str) -> bool {
    segment.strip_prefix(':').is_some_and(|name| name.starts_with(char::is_alphabetic))
}

fn is_catch_all(segment: &str) -> bool {
    let name = segment.strip_prefix("{*").and_then(|rest| rest.strip_suffix('}'));
    name.is_some_and(|name| !name.is_empty() && !name.contains(['{', '}']))
}

fn shape_of(path: &str) -> Result<String, &'static str> {
    let mut shape = String::new();
    let mut rest = path;
    loop {
        let (literal, parameter) = rest.split_once('{').map_or((rest, None), |(a, b)| (a, Some(b)));
        if literal.contains('}') {
            return Err("a `}` has no `{` before it");
        }
        shape.push_str(&as_sent(literal));
        let Some(parameter) = parameter else { return Ok(shape) };
        let (name, after) = parameter
            .split_once('}')
            .filter(|(name, _)| !name.contains(['{', '/']))
            .ok_or("a `{` is not closed within its segment")?;
        if name.is_empty() || name == "*" {
            return Err("a parameter needs a name, as in `{id}` or `{*rest}`");
        }
        if name.contains('*') {
            return Err("a catch-all is the whole of the last segment, as in `/files/{*rest}`");
        }
        if shape.ends_with(PARAMETER) {
            return Err("two parameters need some text between them");
        }
        shape.push(PARAMETER);
        rest = after;
    }
}
