//! Paths, route patterns and the addresses in headers, against the url crate. Each line of the input is one text.

use http::header::{LINK, LOCATION, REFRESH, SET_COOKIE};
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderValue};
use url::Url;

use crate::config::{Server, Upstream};
use crate::locations::{self, GatewayAddress};
use crate::routing::loose;
use crate::routing::pattern::Pattern;
use crate::routing::template::PathTemplate;
use crate::routing::trie::Trie;

pub fn check(data: &[u8]) {
    let mut lines = data.split(|&byte| byte == b'\n');
    let [path, pattern, template] = [(); 3].map(|()| lines.next().unwrap_or_default());
    if let Ok(value) = HeaderValue::from_bytes(path) {
        check_headers(value);
    }
    let (Ok(target), Ok(pattern), Ok(template)) =
        (PathAndQuery::try_from(path), str::from_utf8(pattern), str::from_utf8(template))
    else {
        return;
    };
    let path = target.path();
    let Ok(loose) = loose::read(path) else { return };
    assert_keeps_its_segments(path);
    assert!(loose::hides_separator(path) || loose::read_by_segment(path).unwrap() == loose);

    let Ok(parsed) = Pattern::parse(pattern) else { return };
    drop(parsed.loosen());
    let mut trie = Trie::default();
    trie.routes_at(&parsed).push(0);
    let matches = trie.search(path, |routes| routes.first()).is_some();
    assert!(pattern.contains(|c: char| !c.is_ascii_graphic() || c == '{') || matches == (pattern == path));
    let filled = PathTemplate::parse(template, pattern).ok().and_then(|template| template.fill(path, "key"));
    let is_sound =
        |template: &str| loose::read(&template.replace(['{', '}'], "")).is_ok() && !template.contains('%');
    if let Some(filled) = filled.filter(|_| matches && is_sound(template)) {
        assert_keeps_its_segments(filled.split('?').next().unwrap());
    }
}

/// No dot segment or backslash has been missed.
fn assert_keeps_its_segments(path: &str) {
    let url = Url::parse(&format!("http://upstream{path}/end")).unwrap();
    assert_eq!(url.path().matches('/').count(), path.matches('/').count() + 1, "{path} is {url}");
}

fn check_headers(value: HeaderValue) {
    let server =
        Server { address: "up:81".into(), authority: HeaderValue::from_static("up:81"), host: "up".into() };
    let upstream = Upstream { rewrite_locations: true, base_path: "/in".into(), servers: vec![server] };
    let names = [LINK, LOCATION, REFRESH, SET_COOKIE];
    let mut headers = HeaderMap::from_iter(names.map(|name| (name, value.clone())));
    locations::path_led_back_to(&headers, "/in/a", &upstream, Some("https://shop/api"));
    locations::rewrite(
        &mut headers,
        &upstream,
        GatewayAddress { public_url: None, scheme: "http", host: None },
    );

    // A browser is never sent to a host that the upstream did not name.
    let host = |value: &HeaderValue| {
        Some(Url::parse("http://shop/").ok()?.join(value.to_str().ok()?).ok()?.host()?.to_string())
    };
    if let Some((before, after)) = host(&value).zip(host(&headers[LOCATION])) {
        // A host that runs into an address, as in `//a_http://up`, belongs to nobody.
        assert!(
            after == before || after == "shop" || before.contains("http"),
            "{value:?} became {:?}",
            headers[LOCATION]
        );
    }
}
