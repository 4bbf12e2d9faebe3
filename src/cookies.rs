//! Reads Paystile's cookies, and keeps them from upstreams, which share an origin with the portal.

use http::header::{COOKIE, SET_COOKIE};
use http::{HeaderMap, HeaderValue};

const PREFIX: &[u8] = b"paystile_";

fn is_ours(cookie: &[u8]) -> bool {
    // A browser sends the nameless cookie `=a=b` back as `a=b`.
    let start = cookie.iter().position(|byte| !matches!(byte, b' ' | b'\t' | b'=')).unwrap_or(0);
    cookie[start..].get(..PREFIX.len()).is_some_and(|name| name.eq_ignore_ascii_case(PREFIX))
}

/// It must find no cookie that [`is_ours`] misses, or an upstream could set one.
pub fn get<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let cookies =
        headers.get_all(COOKIE).iter().flat_map(|value| value.as_bytes().split(|&byte| byte == b';'));
    cookies
        .filter_map(|cookie| str::from_utf8(cookie).ok())
        .find_map(|cookie| cookie.trim_ascii().strip_prefix(name)?.strip_prefix('='))
}

/// Also joins what HTTP/2 sends as several headers, since HTTP/1.1 takes only one.
pub fn hide_from_upstream(headers: &mut HeaderMap) {
    let sent = headers.get_all(COOKIE);
    let cookies =
        || sent.iter().flat_map(|value| value.as_bytes().split(|&byte| byte == b';')).map(<[u8]>::trim_ascii);
    if sent.iter().count() > 1 || cookies().any(is_ours) {
        let others = cookies().filter(|cookie| !is_ours(cookie)).collect::<Vec<_>>().join(&b"; "[..]);
        headers.remove(COOKIE);
        headers.extend(
            HeaderValue::from_bytes(&others)
                .ok()
                .filter(|others| !others.is_empty())
                .map(|others| (COOKIE, others)),
        );
    }
}

pub fn refuse_from_upstream(headers: &mut HeaderMap) {
    let sent = headers.get_all(SET_COOKIE);
    if sent.iter().any(|cookie| is_ours(cookie.as_bytes())) {
        let others: Vec<_> = sent.iter().filter(|cookie| !is_ours(cookie.as_bytes())).cloned().collect();
        headers.remove(SET_COOKIE);
        headers.extend(others.into_iter().map(|cookie| (SET_COOKIE, cookie)));
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_name_with_other_spaces_before_it_is_another_cookie() {
        let sent =
            HeaderValue::from_bytes("\u{a0}paystile_portal=theirs; paystile_portal=own".as_bytes()).unwrap();
        assert_eq!(get(&HeaderMap::from_iter([(COOKIE, sent)]), "paystile_portal"), Some("own"));
    }

    proptest! {
        #![proptest_config(crate::seeded::cases(256))]

        #[test]
        fn an_upstream_sees_and_sets_every_cookie_but_ours(
            lines in vec(vec("(=?(paystile|PayStile)_a=ours|(a|paystile|a_paystile_)=(1|paystile_a))", 1..4), 1..3),
            separator in "; ?",
        ) {
            let cookies = lines.concat();
            let others: Vec<_> = cookies.iter().map(String::as_str).filter(|cookie| !cookie.ends_with("ours")).collect();
            let mut headers = HeaderMap::new();
            headers.extend(lines.iter().map(|line| (COOKIE, line.join(&separator).parse::<HeaderValue>().unwrap())));
            headers.extend(cookies.iter().map(|cookie| (SET_COOKIE, cookie.parse::<HeaderValue>().unwrap())));
            hide_from_upstream(&mut headers);
            refuse_from_upstream(&mut headers);
            prop_assert!(headers.get_all(COOKIE).iter().count() <= 1);
            for name in [COOKIE, SET_COOKIE] {
                let left = headers.get_all(name).iter().flat_map(|value| value.to_str().unwrap().split(';'));
                prop_assert_eq!(&Vec::from_iter(left.map(str::trim)), &others);
            }
        }
    }
}
