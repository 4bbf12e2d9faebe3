//! An upstream can neither read nor set Paystile's cookies, though it shares their origin.

use http::header::{COOKIE, Entry, SET_COOKIE};
use http::{HeaderMap, HeaderName, HeaderValue};

const PREFIX: &[u8] = b"paystile_";

fn is_ours(cookie: &[u8]) -> bool {
    // A browser sends the nameless cookie `=a=b` back as `a=b`.
    let start = cookie.iter().position(|byte| !matches!(byte, b' ' | b'\t' | b'=')).unwrap_or(0);
    cookie[start..].get(..PREFIX.len()).is_some_and(|name| name.eq_ignore_ascii_case(PREFIX))
}

pub fn hide_from_upstream(headers: &mut HeaderMap) {
    rewrite(headers, COOKIE, |value| {
        let cookies = || value.as_bytes().split(|&byte| byte == b';').map(<[u8]>::trim_ascii);
        if !cookies().any(is_ours) {
            return Some(value);
        }
        let others = cookies().filter(|cookie| !is_ours(cookie)).collect::<Vec<_>>().join(&b"; "[..]);
        HeaderValue::from_bytes(&others).ok().filter(|others| !others.is_empty())
    });
}

pub fn refuse_from_upstream(headers: &mut HeaderMap) {
    rewrite(headers, SET_COOKIE, |value| Some(value).filter(|value| !is_ours(value.as_bytes())));
}

fn rewrite(headers: &mut HeaderMap, name: HeaderName, edit: impl Fn(HeaderValue) -> Option<HeaderValue>) {
    if headers.contains_key(&name)
        && let Entry::Occupied(entry) = headers.entry(&name)
    {
        let kept: Vec<HeaderValue> = entry.iter().cloned().filter_map(edit).collect();
        entry.remove();
        for value in kept {
            headers.append(&name, value);
        }
    }
}
