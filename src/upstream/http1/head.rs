//! Parses a response's head, and decides where its body ends (RFC 9112, section 6.3).

use std::mem::MaybeUninit;

use bytes::{Buf, Bytes};
use http::header::{CONNECTION, CONTENT_LENGTH, TRANSFER_ENCODING};
use http::response::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Response, StatusCode, Version};
use hyper::ext::ReasonPhrase;

use super::Fault;
use crate::header_list;

/// These bound trailers too.
pub const LARGEST: usize = 128 << 10;
pub const MOST_HEADERS: usize = 100;

/// Room for the receipt, so that adding it does not move the headers.
const ADDED_HEADERS: usize = 9;

/// hyper, which sends the body on, gives the two lengths above this a meaning of its own.
const LONGEST_BODY: u64 = u64::MAX - 2;

pub struct Head {
    pub parts: Parts,
    pub framing: Framing,
    /// Whether another request may follow this response.
    pub keeps_alive: bool,
}

#[derive(Clone, Copy)]
pub enum Framing {
    Length(u64),
    Chunked,
    UntilClose,
}

/// Takes the final head from the start of `input`, and drops interim ones. `None` asks for more input.
pub fn parse(input: &mut Bytes, method: &Method) -> Result<Option<Head>, Fault> {
    loop {
        let mut fields = [const { MaybeUninit::uninit() }; MOST_HEADERS];
        let mut response = httparse::Response::new(&mut []);
        let parsed = httparse::ParserConfig::default().parse_response_with_uninit_headers(
            &mut response,
            input,
            &mut fields,
        );
        let Some(length) = bounded(parsed, input)? else { return Ok(None) };
        let status =
            response.code.and_then(|code| StatusCode::from_u16(code).ok()).ok_or(Fault::Malformed)?;
        if status.is_informational() && status != StatusCode::SWITCHING_PROTOCOLS {
            input.advance(length);
            continue;
        }
        let (mut parts, ()) = Response::new(()).into_parts();
        parts.status = status;
        parts.version = if response.version == Some(1) { Version::HTTP_11 } else { Version::HTTP_10 };
        parts.headers = header_map(input, response.headers)?;
        if let Some(reason) = response.reason.filter(|&reason| Some(reason) != status.canonical_reason()) {
            parts.extensions.insert(ReasonPhrase::try_from(reason.as_bytes()).map_err(|_| Fault::Malformed)?);
        }
        input.advance(length);
        return frame(parts, method).map(Some);
    }
}

/// The length of a head or of trailers, once they are whole.
pub fn bounded(parsed: httparse::Result<usize>, input: &[u8]) -> Result<Option<usize>, Fault> {
    match parsed {
        Ok(httparse::Status::Complete(length)) if length <= LARGEST => Ok(Some(length)),
        Ok(httparse::Status::Partial) if input.len() < LARGEST => Ok(None),
        _ => Err(Fault::Malformed),
    }
}

/// `fields` must have been parsed from `input`, whose memory the values share.
pub fn header_map(input: &Bytes, fields: &[httparse::Header<'_>]) -> Result<HeaderMap, Fault> {
    let mut headers = HeaderMap::with_capacity(fields.len() + ADDED_HEADERS);
    for field in fields {
        let name = HeaderName::from_bytes(field.name.as_bytes()).map_err(|_| Fault::Malformed)?;
        let value = HeaderValue::from_maybe_shared(input.slice_ref(field.value));
        headers.append(name, value.map_err(|_| Fault::Malformed)?);
    }
    Ok(headers)
}

fn frame(mut parts: Parts, method: &Method) -> Result<Head, Fault> {
    let (status, is_http_11, headers) = (parts.status, parts.version == Version::HTTP_11, &mut parts.headers);
    let (mut closes, mut stays_open) = (false, is_http_11);
    for option in header_list::items(headers, CONNECTION) {
        closes |= option.eq_ignore_ascii_case(b"close");
        stays_open |= option.eq_ignore_ascii_case(b"keep-alive");
    }
    let is_chunked = header_list::items(headers, TRANSFER_ENCODING)
        .last()
        .map(|last| last.eq_ignore_ascii_case(b"chunked"));
    // With both, the server may mean another end than the one that counts here.
    closes |= is_chunked.is_some() && headers.remove(CONTENT_LENGTH).is_some();
    let is_tunnel =
        status == StatusCode::SWITCHING_PROTOCOLS || method == Method::CONNECT && status.is_success();
    let framing = match is_chunked {
        _ if is_tunnel || method == Method::HEAD || matches!(status.as_u16(), 204 | 304) => {
            Framing::Length(0)
        }
        Some(_) if !is_http_11 => return Err(Fault::Malformed),
        Some(true) => Framing::Chunked,
        Some(false) => Framing::UntilClose,
        None => declared_length(headers)?.map_or(Framing::UntilClose, Framing::Length),
    };
    let keeps_alive = stays_open && !closes && !is_tunnel && !matches!(framing, Framing::UntilClose);
    Ok(Head { parts, framing, keeps_alive })
}

/// A length may be repeated, but not contradicted.
fn declared_length(headers: &HeaderMap) -> Result<Option<u64>, Fault> {
    let mut declared = None;
    for digits in header_list::items(headers, CONTENT_LENGTH) {
        let length = number(digits, 10).filter(|&length| length <= LONGEST_BODY).ok_or(Fault::Malformed)?;
        if *declared.get_or_insert(length) != length {
            return Err(Fault::Malformed);
        }
    }
    Ok(declared)
}

/// Unlike `from_str_radix`, it takes no sign.
pub fn number(digits: &[u8], radix: u32) -> Option<u64> {
    let add = |number: u64, &digit| {
        number.checked_mul(radix.into())?.checked_add(char::from(digit).to_digit(radix)?.into())
    };
    digits.iter().try_fold(0, add).filter(|_| !digits.is_empty())
}
