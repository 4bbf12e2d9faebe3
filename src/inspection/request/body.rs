//! A request's body, read both as JSON and as a form, since an upstream may do either.

use std::sync::Arc;

use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http::{HeaderMap, HeaderName};
use paystile_ledger::Doubt;
use serde::de::IgnoredAny;

use super::parameters::Parameter;
use super::{form, multipart};
use crate::inspection::json::{Document, Mode, Scanner};
use crate::inspection::tree::Tree;

/// Validation takes memory for each level.
const DEEPEST: u64 = 10_000;

pub struct Body<'a> {
    /// Empty if the body is plainly not JSON.
    pub json: Result<Document, Doubt>,
    pub form: Result<Vec<Parameter<'a>>, Doubt>,
}

impl<'a> Body<'a> {
    pub fn empty() -> Self {
        Self { json: Ok(Document::default()), form: Ok(Vec::new()) }
    }

    /// With `expects_form`, a body that is not JSON is read as a form, whatever its `Content-Type`.
    pub fn read(headers: &HeaderMap, bytes: &'a [u8], tree: &Arc<Tree>, expects_form: bool) -> Self {
        let content_type = match content_type(headers, bytes) {
            Ok(content_type) => content_type,
            Err(why) => return Self { json: Err(Doubt::Unreadable(why)), form: Err(Doubt::Unreadable(why)) },
        };
        let says = |word| contains(content_type.as_bytes(), word);
        let json = json(bytes, tree);
        let is_form = says("multipart/") || says("urlencoded") || expects_form && json.is_none();
        let form = match is_form {
            true if says("multipart/") => multipart::parse(content_type, bytes),
            true => form::parse(bytes),
            false => Ok(Vec::new()),
        };
        // A lenient parser may find JSON after a comment, or in UTF-16.
        let starts_as_form = bytes
            .trim_ascii_start()
            .first()
            .is_some_and(|byte| byte.is_ascii_alphanumeric() || b"-_%&".contains(byte));
        let json = json.or_else(|| (is_form && starts_as_form && !says("json")).then(Document::default));
        Self { json: json.ok_or(Doubt::Unreadable("the body is not valid JSON in UTF-8")), form }
    }
}

/// Whether a framework might take parameters from this request's body.
pub fn may_have_parameters(headers: &HeaderMap) -> bool {
    values(headers, &CONTENT_TYPE).any(|value| {
        let is_lines = [&b"application/x-ndjson"[..], b"application/jsonl"].contains(&value);
        !is_lines && ["json", "urlencoded", "multipart/"].iter().any(|word| contains(value, word))
    })
}

pub fn is_compressed(headers: &HeaderMap) -> bool {
    values(headers, &CONTENT_ENCODING).any(|value| !value.eq_ignore_ascii_case(b"identity"))
}

/// CGI-style servers read `_`, `.` and `-` in a header's name as the same.
pub fn is_same_header(sent: &str, name: &str) -> bool {
    let plain = |byte| if matches!(byte, b'_' | b'.') { b'-' } else { byte };
    sent.len() == name.len() && sent.bytes().map(plain).eq(name.bytes().map(plain))
}

fn values<'a>(headers: &'a HeaderMap, name: &HeaderName) -> impl Iterator<Item = &'a [u8]> {
    headers
        .iter()
        .filter(|(sent, _)| is_same_header(sent.as_str(), name.as_str()))
        .map(|(_, value)| value.as_bytes())
}

fn contains(text: &[u8], word: &str) -> bool {
    text.windows(word.len()).any(|window| window.eq_ignore_ascii_case(word.as_bytes()))
}

fn content_type<'a>(headers: &'a HeaderMap, body: &[u8]) -> Result<&'a str, &'static str> {
    if is_compressed(headers) {
        return Err("the body has a Content-Encoding");
    }
    let name = CONTENT_TYPE;
    let mut types = values(headers, &name);
    let (first, None) = (types.next(), types.next()) else {
        return Err("the request has two Content-Type headers");
    };
    let is_readable = |text: &&str| {
        !contains(text.as_bytes(), "charset")
            || multipart::has_only_utf8(&text.to_ascii_lowercase(), body.is_ascii())
    };
    str::from_utf8(first.unwrap_or_default())
        .ok()
        .filter(is_readable)
        .ok_or("the body's charset is not UTF-8")
}

/// `None` unless the body is exactly one valid document.
fn json(bytes: &[u8], tree: &Arc<Tree>) -> Option<Document> {
    let text = str::from_utf8(bytes).ok()?;
    let mark = if text.starts_with('\u{feff}') { "   " } else { "" };
    let (mut scanner, mut read) = (Scanner::new(Arc::clone(tree), Mode::Request), None);
    // Spaces stand in for a byte-order mark, so that the spans stay right.
    for piece in [mark.as_bytes(), &bytes[mark.len()..], b" "] {
        scanner.feed(piece, &mut |document| read = read.take().or_else(|| Some(std::mem::take(document))));
    }
    read.filter(|_| {
        scanner.deepest <= DEEPEST && serde_json::from_str::<IgnoredAny>(&text[mark.len()..]).is_ok()
    })
}
