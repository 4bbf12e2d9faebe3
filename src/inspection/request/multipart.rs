//! Multipart forms. Parsers differ on almost any departure from RFC 7578, so this one allows none.

use memchr::memmem;
use paystile_ledger::Doubt;

use super::parameters::{Content, MOST_PARAMETERS, MOST_READ_BY_ALL, Parameter, TOO_MANY, decode};

const MALFORMED: Doubt = Doubt::Unreadable("the body is not a well-formed multipart form");

/// The most bytes in the headers of one part.
const LONGEST_HEAD: usize = 2048;

pub fn parse<'a>(content_type: &str, body: &'a [u8]) -> Result<Vec<Parameter<'a>>, Doubt> {
    let delimiter = format!("--{}", attribute(content_type, "boundary").ok_or(MALFORMED)?);
    let body = body.strip_prefix(b"\r\n").unwrap_or(body);
    let mut rest = body.strip_prefix(delimiter.as_bytes()).ok_or(MALFORMED)?;
    let (finder, mut parameters) = (memmem::Finder::new(&delimiter), Vec::new());
    while !rest.strip_prefix(b"--").is_some_and(|end| end.trim_ascii().is_empty()) {
        if parameters.len() == MOST_PARAMETERS {
            return Err(TOO_MANY);
        }
        let end = finder.find(rest).ok_or(MALFORMED)?;
        let part = rest[..end].strip_prefix(b"\r\n").and_then(|part| part.strip_suffix(b"\r\n"));
        let is_clear = parameters.len() < MOST_READ_BY_ALL;
        parameters.push(part.and_then(|part| parameter(part, is_clear)).ok_or(MALFORMED)?);
        rest = &rest[end + delimiter.len()..];
    }
    Ok(parameters)
}

fn parameter(part: &[u8], mut is_clear: bool) -> Option<Parameter<'_>> {
    let head_length = memmem::find(&part[..part.len().min(LONGEST_HEAD)], b"\r\n\r\n")?;
    let head = String::from_utf8_lossy(&part[..head_length]);
    let (mut name, content) = (None, &part[head_length + 4..]);
    for line in head.split("\r\n") {
        let (header, value) = line.split_once(':').filter(|_| !line.contains(['\r', '\n', '\0']))?;
        let lower = value.trim().to_ascii_lowercase();
        match http::HeaderName::try_from(header).ok()?.as_str() {
            "content-disposition" if name.is_some() || !lower.starts_with("form-data") => return None,
            "content-disposition" => {
                name = Some(attribute(value, "name").filter(|name| !name.contains("=?"))?);
                // Some servers take a file for a field, and others do not.
                is_clear &= !lower.split(';').any(|piece| piece.trim_start().starts_with("filename"));
            }
            "content-type" if lower.starts_with("multipart/") => return None,
            "content-type" => {
                is_clear &= lower.starts_with("text/plain") && has_only_utf8(&lower, content.is_ascii())
            }
            "content-transfer-encoding" => is_clear &= matches!(lower.as_str(), "7bit" | "8bit" | "binary"),
            _ => {}
        }
    }
    let name = name?;
    // This field sets the encoding of the others.
    if name == "_charset_" && !content.eq_ignore_ascii_case(b"utf-8") {
        return None;
    }
    if name.contains('%') {
        return Some(Parameter::new(&Vec::from_iter(decode(name.as_bytes())), Content::Unclear));
    }
    Some(Parameter::new(name.as_bytes(), if is_clear { Content::Plain(content) } else { Content::Unclear }))
}

/// The value of a header's attribute, if it is there once and every parser finds the same one.
fn attribute<'a>(header: &'a str, name: &str) -> Option<&'a str> {
    let lower = header.to_ascii_lowercase();
    // Some parsers search for the name, even inside another attribute's quotes.
    let is_start = |&(at, _): &(usize, &str)| {
        let is_in_file_name =
            lower[..at].ends_with("file") || name == "name" && lower[..at].ends_with(['"', '_', '-']);
        !is_in_file_name && lower[at + name.len()..].trim_start().starts_with(['=', '*'])
    };
    let mut starts = lower.match_indices(name).filter(is_start);
    let (before, rest) = header.split_at(starts.next().filter(|_| starts.next().is_none())?.0);
    if !before.trim_end().ends_with(';') || before.contains('\\') || before.matches('"').count() % 2 == 1 {
        return None;
    }
    let value = rest[name.len()..].strip_prefix('=')?.split(';').next()?.trim_end();
    let (value, forbidden) = match value.strip_prefix('"') {
        Some(quoted) => (quoted.strip_suffix('"')?, "\"\\,"),
        None => (value, "\"\\, \t'("),
    };
    (!value.is_empty() && !value.ends_with(' ') && !value.contains(|c| forbidden.contains(c)))
        .then_some(value)
}

/// Whether a lower-case `Content-Type` names no charset that would give other text than UTF-8 does.
pub fn has_only_utf8(content_type: &str, is_ascii: bool) -> bool {
    content_type.split("charset").skip(1).all(|rest| {
        match rest.split(';').next().unwrap_or_default().trim_matches([' ', '=', '"']) {
            "utf-8" | "utf8" | "us-ascii" => true,
            "iso-8859-1" | "windows-1252" | "euc-kr" | "ms949" | "cp949" | "ks_c_5601-1987" => is_ascii,
            _ => false,
        }
    })
}
