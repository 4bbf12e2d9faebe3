use std::path::Path;

use http::{HeaderMap, HeaderName, Method, Uri};
use paystile_ledger::Price;

use crate::config::Config;
use crate::inspection::openai;
use crate::routing::{Buyer, Route, price_request};

pub const JSON: (&str, &str) = ("content-type", "application/json");
pub const FORM: (&str, &str) = ("content-type", "application/x-www-form-urlencoded");
pub const MULTIPART: (&str, &str) = ("content-type", "multipart/form-data; boundary=xyz");

struct Anyone;

impl Buyer for Anyone {
    fn may_call(&self, _: &Route) -> bool {
        true
    }

    fn price(&self, route: &Route) -> Price {
        route.price.clone()
    }
}

/// Each of `routes` is the rest of a route of `/`.
pub fn config(routes: &[&str]) -> Config {
    let routes = String::from_iter(routes.iter().map(|route| format!("[[routes]]\npath = '/'\n{route}\n")));
    Config::parse(&format!("upstreams.a.url = 'http://a'\n{routes}"), Path::new("test.toml")).unwrap()
}

/// 9 credits if `condition` holds, and otherwise 1.
pub fn dear_if(condition: &str) -> Config {
    config(&["price = 1", &format!("price = 9\nwhen = [{{ {condition} }}]")])
}

/// What is known of the cost before the call, or the code of the refusal.
pub fn cost(
    config: &Config,
    query: &str,
    headers: &[(&'static str, &str)],
    body: &[u8],
) -> Result<u64, &'static str> {
    let first = config.routes.find(&Method::POST, "/").unwrap().route;
    let headers: HeaderMap = headers
        .iter()
        .map(|&(name, value)| (HeaderName::from_static(name), value.parse().unwrap()))
        .collect();
    let uri: Uri = format!("/?{query}").parse().unwrap();
    let inspector = config.routes.group_of(first).inspector.as_ref().unwrap();
    let facts = inspector.inspect(&uri, &headers, body, body.len() as u64).facts;
    let route = config.routes.choose(first, &facts, &Anyone);
    let price = route.and_then(|route| price_request(route, &facts, &Anyone));
    price.map(|price| price.known().get()).map_err(|problem| problem.code().as_str())
}

const REFUSED: Result<u64, &str> = Err("invalid_request");

#[track_caller]
fn check_json(config: &Config, cases: &[(&str, Result<u64, &str>)]) {
    for (body, expected) in cases {
        // curl calls a body a form unless it is told otherwise.
        for headers in [&[JSON][..], &[FORM], &[]] {
            assert_eq!(cost(config, "", headers, body.as_bytes()), *expected, "{body} with {headers:?}");
        }
    }
}

#[test]
fn json_that_parsers_read_differently_is_refused() {
    let padded = format!(r#"{{"model":"{}large"}}"#, " ".repeat(2000));
    check_json(
        &dear_if("json = '/model', equals = ['large', 'large-*']"),
        &[
            (r#"{"model":"large"}"#, Ok(9)),
            ("\u{feff} {\"mod\\u0065l\" : \"l\\u0061rge-2\"}\n", Ok(9)),
            (r#"{"model":"larger","x":{"model":"large","model":1},"x":2}"#, Ok(1)),
            (r#"{"model":null}"#, Ok(1)),
            ("", Ok(1)),
            (r#"{"model":"small","model":"large"}"#, REFUSED),
            (r#"{"model":"small","Model":"large"}"#, REFUSED),
            (r#"{"mo_del":"large"}"#, REFUSED),
            (r#"{"model\u0000x":"large"}"#, REFUSED),
            (r#"{"model\ud800":"large"}"#, REFUSED),
            (r#"{"__proto__":{"model":"large"}}"#, REFUSED),
            (r#"{"model":"LARGE"}"#, REFUSED),
            (r#"{"model":" large\n"}"#, REFUSED),
            (r#"{"model":"large\u0000x"}"#, REFUSED),
            (r#"{"model":"small,large"}"#, REFUSED),
            (r#"{"model":"large-/../huge"}"#, REFUSED),
            (&padded, REFUSED),
            (r#"{"model":["large"]}"#, REFUSED),
            (r#"{"model":7}"#, REFUSED),
            (r#"[{"model":"large"}]"#, REFUSED),
            (r#""{\"model\":\"large\"}""#, REFUSED),
            (r#"{"model":"small"}{"model":"large"}"#, REFUSED),
            (r#"{/*"model":"small",*/"model":"large"}"#, REFUSED),
            (r#"/**/{"model":"large"}"#, REFUSED),
            ("{'model':'large'}", REFUSED),
            ("{\0\"\0m\0", REFUSED),
            ("model=large", REFUSED),
        ],
    );
}

#[test]
fn a_doubt_that_cannot_lower_the_price_is_no_refusal() {
    let cheap = "price = 1\nwhen = [{ json = '/model', equals = 'small' }]";
    check_json(&config(&[cheap, "price = 9"]), &[(r#"{"model":"SMALL"}"#, Ok(9)), ("{oops", Ok(9))]);
    check_json(&config(&[cheap]), &[(r#"{"model":"SMALL"}"#, Err("no_matching_route")), ("{oops", REFUSED)]);
    let either = [
        "price = 9\nwhen = [{ json = '/a', equals = true }]",
        "price = 1\nwhen = [{ json = '/a', equals = 'auto' }]",
    ];
    check_json(&config(&either), &[(r#"{"a":"auto"}"#, Ok(1)), (r#"{"a":"true"}"#, REFUSED)]);
}

#[test]
fn numbers_and_flags_are_compared_as_lenient_servers_would() {
    check_json(
        &dear_if("json = '/n', equals = 4"),
        &[
            (r#"{"n":4.0}"#, Ok(9)),
            (r#"{"n":0.4e1}"#, Ok(9)),
            (r#"{"n":3}"#, Ok(1)),
            (r#"{"n":4.5}"#, REFUSED),
            (r#"{"n":4294967300}"#, REFUSED),
            (r#"{"n":"4"}"#, REFUSED),
        ],
    );
    let batch = config(&["price = 1\nwhen = [{ json = '/batch' }]", "price = 9"]);
    let cases = [(r#"{"batch":true}"#, Ok(1)), (r#"{"batch":false}"#, Ok(9)), (r#"{"batch":0}"#, REFUSED)];
    check_json(&batch, &cases);
    let hd = dear_if("query = 'hd', equals = true");
    for (query, expected) in
        [("hd=true", Ok(9)), ("hd=false", Ok(1)), ("", Ok(1)), ("hd=1", REFUSED), ("hd", REFUSED)]
    {
        assert_eq!(cost(&hd, query, &[], b""), expected, "{query}");
    }
}

#[test]
fn queries_and_forms_that_frameworks_read_differently_are_refused() {
    let (by_query, by_form) =
        (dear_if("query = 'a_b', equals = 'x y'"), dear_if("form = 'a_b', equals = 'x y'"));
    let late = format!("{}a_b=z", "c&".repeat(1000));
    for (text, expected) in [
        ("c=1&a%5Fb=x+y", Ok(9)),
        ("a_b=x%20y&c=%zz;d&c=2", Ok(9)),
        ("a_b=z&a_bc=x+y", Ok(1)),
        ("a_b=z&a_b=x+y", REFUSED),
        ("A_B=x+y", REFUSED),
        ("a.b=x+y", REFUSED),
        ("++a_b=x+y", REFUSED),
        ("a_b[]=x+y", REFUSED),
        ("[a_b]c=x+y", REFUSED),
        ("c=1;a_b=x+y", REFUSED),
        ("a_b=x+y;c", REFUSED),
        ("%u0061_b=x+y", REFUSED),
        ("a_b=%u0078+y", REFUSED),
        ("a_b=x+y%ff", REFUSED),
        (&late, REFUSED),
    ] {
        assert_eq!(cost(&by_query, text, &[], b""), expected, "the query {text}");
        assert_eq!(cost(&by_form, "", &[FORM], text.as_bytes()), expected, "the form {text}");
    }
}

#[test]
fn a_value_elsewhere_in_the_request_counts() {
    for place in ["json = '/m'", "form = 'm'"] {
        let config = dear_if(&format!("{place}, equals = 'x'"));
        let (content_type, body) =
            if place.starts_with("json") { (JSON, r#"{"m":"y"}"#) } else { (FORM, "m=y") };
        assert_eq!(cost(&config, "m=y", &[content_type], body.as_bytes()), Ok(1));
        assert_eq!(cost(&config, "m=x", &[content_type], body.as_bytes()), REFUSED);
        assert_eq!(cost(&config, "m=x", &[], b""), REFUSED);
    }
    let by_query = dear_if("query = 'm', equals = 'x'");
    assert_eq!(cost(&by_query, "m=y", &[JSON], br#"{"m":"x"}"#), REFUSED);
    assert_eq!(cost(&by_query, "", &[FORM], b"m=x"), REFUSED);
    assert_eq!(cost(&dear_if("json = '/a/b', equals = 'x'"), "a.b=x", &[JSON], b"{}"), REFUSED);

    let both = [
        "price = 9\nwhen = [{ form = 'm', equals = 'x' }]",
        "price = 9\nwhen = [{ json = '/m', equals = 'x' }]",
        "price = 1",
    ];
    for (content_type, body, expected) in
        [(JSON, r#"{"m":"x"}"#, 9), (FORM, "m=x", 9), (JSON, r#"{"m":"y"}"#, 1), (FORM, "m=y", 1)]
    {
        assert_eq!(cost(&config(&both), "", &[content_type], body.as_bytes()), Ok(expected), "{body}");
    }
}

#[test]
fn headers_that_change_how_a_request_is_read_are_refused() {
    let (by_json, by_header) =
        (dear_if("json = '/m', equals = 'x'"), dear_if("header = 'X-Tier', equals = 'x'"));
    for (headers, expected) in [
        (&[("content-type", "application/json; charset=\"UTF-8\"")][..], Ok(1)),
        (&[("content-type", "application/json; charset=utf-7")], REFUSED),
        (&[JSON, ("content-encoding", "gzip")], REFUSED),
        (&[JSON, ("content_type", "text/plain")], REFUSED),
        (&[MULTIPART], REFUSED),
    ] {
        assert_eq!(cost(&by_json, "", headers, b"{}"), expected, "{headers:?}");
    }
    for (headers, expected) in [
        (&[("x-tier", "x")][..], Ok(9)),
        (&[("x-tier", "y")], Ok(1)),
        (&[("x-tier", "y"), ("x-tier", "x")], REFUSED),
        (&[("x-tier", "y, x")], REFUSED),
        (&[("x_tier", "x")], REFUSED),
        (&[("x-tier", "y"), ("connection", "X-Tier")], REFUSED),
    ] {
        assert_eq!(cost(&by_header, "", headers, b"not read"), expected, "{headers:?}");
    }
}

#[test]
fn only_well_formed_multipart_is_read() {
    let config = dear_if("form = 'm', equals = 'x'");
    let file = "--xyz\nCD: form-data; name=\"f\"; filename=\"a b.wav\"\nContent-Type: audio/wav\n\nm=x\n";
    for (part, expected) in [
        ("--xyz\nCD: form-data; name=m\nContent-Type: text/plain; charset=ISO-8859-1\n\nx\n", Ok(9)),
        ("--xyz\nCD: form-data; name=\"g\"; filename=\"name=m.wav\"\n\nx\n", Ok(1)),
        ("--xyz\nCD: form-data; name=\"m\"\n\nx\n", Ok(9)),
        ("--xyz\nContent-Type: text/plain; charset=utf-8\nCD: form-data; name=m\n\nx\n", Ok(9)),
        ("--xyz\nCD: form-data; name=\"m\"\n\n\n", Ok(1)),
        ("", Ok(1)),
        ("--xyz\nCD: form-data; name=\"m\"\n\ny\n--xyz\nCD: form-data; name=\"m\"\n\nx\n", REFUSED),
        ("--xyz\nCD: form-data; name=\"a\"; name=\"m\"\n\nx\n", REFUSED),
        ("--xyz\nCD: form-data; name=\"a\"; name*=utf-8''m\n\nx\n", REFUSED),
        ("--xyz\nCD: form-data; name=\"a\"\nCD: form-data; name=\"m\"\n\nx\n", REFUSED),
        ("--xyz\nCD: form-data; name=\"\\m\"\n\nx\n", REFUSED),
        ("--xyz\nCD: form-data; name=\"%6d\"\n\nx\n", REFUSED),
        ("--xyz\nCD: form-data;\n name=\"m\"\n\nx\n", REFUSED),
        ("--xyz\nCD: form-data; name=\"m\"; filename=\"\"\n\nx\n", REFUSED),
        ("--xyz\nCD: form-data; name=\"m\"\nContent-Transfer-Encoding: quoted-printable\n\n=78\n", REFUSED),
        ("--xyz \nCD: form-data; name=\"m\"\n\nx\n", REFUSED),
        ("--xyz--\n--xyz\nCD: form-data; name=\"m\"\n\nx\n", REFUSED),
    ] {
        let body =
            format!("{file}{part}--xyz--\n").replace('\n', "\r\n").replace("CD", "Content-Disposition");
        assert_eq!(cost(&config, "", &[MULTIPART], body.as_bytes()), expected, "{part}");
    }
    let twice = ("content-type", "multipart/form-data; boundary=xyz; boundary=abc");
    assert_eq!(cost(&config, "", &[twice], b"--xyz--"), REFUSED);
}

#[test]
fn a_length_counts_items_or_characters() {
    let unit = "{ from = 'request', json = ['/items', '/list'], measure = 'length', credits = 1 }";
    check_json(
        &config(&[&format!("price = 0\nmetered = {{ max = 5, units = [{unit}] }}")]),
        &[
            (r#"{"items":[1,"a,b",[2,3],{"c":[4]}]}"#, Ok(4)),
            (r#"{"list":[ ]}"#, Ok(0)),
            (r#"{"items":"가\uac00\ud83d\ude00\n😀"}"#, Ok(5)),
            (r#"{"items":[1,2,3,4,5,6]}"#, REFUSED),
            (r#"{"items":[1],"list":[1,2,3]}"#, REFUSED),
            (r#"{"items":{"0":1}}"#, REFUSED),
            (r#"{"items":3}"#, REFUSED),
            ("{}", REFUSED),
        ],
    );
}

#[test]
fn a_chat_stream_is_made_to_ask_for_its_usage() {
    let config = config(&["price = 0\nmetered = { format = 'openai', input = 1, output = 1, max = 9 }"]);
    let inspector = config.routes.group_of(&config.routes.all()[0]).inspector.as_ref().unwrap();
    let edited = |path, body: &str| {
        let request = inspector.inspect(&Uri::default(), &HeaderMap::new(), body.as_bytes(), 0);
        let edit = openai::ask_for_usage(path, body.as_bytes(), &request).ok()?;
        let mut body = body.to_owned();
        edit.into_iter().for_each(|(range, text)| body.replace_range(range, text));
        Some(body)
    };
    for (options, expected) in [
        ("null", Some(r#"{"include_usage":true}"#)),
        ("{ }", Some(r#"{"include_usage":true}"#)),
        (r#"{"a":1.0}"#, Some(r#"{"include_usage":true,"a":1.0}"#)),
        (r#"{"include_usage": false }"#, Some(r#"{"include_usage": true }"#)),
        (r#"{"include_usage":null}"#, Some(r#"{"include_usage":true}"#)),
        (r#"{ "include_usage":true}"#, Some(r#"{ "include_usage":true}"#)),
        (r#"{"include_usage":true,"includeUsage":false}"#, None),
        ("7", None),
    ] {
        let body = |options| format!("\u{feff}{{\"stream\":true,\"stream_options\":{options}}}");
        assert_eq!(edited("/v1/completions", &body(options)), expected.map(body), "{options}");
    }
    let plain = r#" {"stream":true}"#;
    assert_eq!(
        edited("/v1/completions", plain).unwrap(),
        r#" {"stream_options":{"include_usage":true},"stream":true}"#
    );
    assert_eq!(edited("/v1/responses", plain).unwrap(), plain);
    assert_eq!(edited("/v1/completions", r#"{"stream":"yes"}"#), None);
    assert_eq!(edited("/v1/completions", r#"{"stream":true,"top_p":NaN}"#), None);
}

#[test]
fn text_in_another_encoding_is_refused_however_long() {
    let unit = "{ from = 'request', form = 'text', measure = 'length', credits = 1 }";
    let by_length = config(&[&format!("price = 0\nmetered = {{ max = 9000, units = [{unit}] }}")]);
    for (letter, expected) in [("%EA%B0%80", Ok(5000)), ("%B0%A1", REFUSED)] {
        let body = format!("text={}{}", "a".repeat(2000), letter.repeat(3000));
        assert_eq!(cost(&by_length, "", &[FORM], body.as_bytes()), expected, "{letter}");
    }
    assert_eq!(cost(&dear_if("query = '구분', equals = 'x'"), "%B1%B8%BA%D0=x", &[], b""), REFUSED);
}

#[test]
fn ordinary_requests_beside_a_selector_are_not_refused() {
    let by_query = dear_if("query = 'm', equals = 'x'");
    assert_eq!(cost(&by_query, "m=y", &[JSON], br#"[{"m":"x"}]"#), Ok(1));
    assert_eq!(cost(&by_query, "m=y", &[("content-type", "application/x-ndjson")], b"{}\n{}"), Ok(1));
    assert_eq!(cost(&by_query, "m=x", &[JSON, ("content-encoding", "gzip")], b"?"), Ok(9));
    assert_eq!(cost(&by_query, "m=y", &[JSON, ("content-encoding", "gzip")], b"?"), REFUSED);
    assert_eq!(cost(&dear_if("json = '/m', equals = 'x'"), "", &[JSON], br#"{"m":"y","_m":"x"}"#), Ok(1));

    let labelled =
        |when| config(&[&format!("price = 9\nwhen = [{when}]"), "price = 1\nlabels.a = { json = '/ab' }"]);
    assert_eq!(cost(&labelled("{ query = 'm' }"), "", &[("content-type", "text/csv")], b"a,b"), Ok(1));
    assert_eq!(cost(&labelled("{ json = '/aB' }"), "", &[JSON], br#"{"ab":1}"#), REFUSED);
}

#[test]
fn a_prompt_is_measured_however_it_is_written() {
    let config = config(&[
        "price = 0\non_hangup = 'cancel'\nmetered = { format = 'openai', input = 1, output = 1, max = 9 }",
    ]);
    let inspector = config.routes.group_of(&config.routes.all()[0]).inspector.as_ref().unwrap();
    let (words, file) = ("word\\t".repeat(400), "QUJD".repeat(500));
    for (body, expected) in [
        (format!(r#"{{"prompt":"{words}"}}"#), Some(2000)),
        (format!(r#"{{"prompt":"a {file}\n"}}"#), Some(2003)),
        (format!(r#"{{"prompt":["data:image/png;base64,{file}","{file}"]}}"#), Some(0)),
        (r#"{"prompt":[1,2,3]}"#.to_owned(), Some(12)),
        (format!(r#"{{"Prompt":"{words}"}}"#), None),
        (format!(r#"{{"prompt":"{words}","prompt":""}}"#), None),
    ] {
        let length = body.len() as u64;
        let facts = inspector.inspect(&Uri::default(), &HeaderMap::new(), body.as_bytes(), length).facts;
        assert_eq!(facts.prompt_length, expected.unwrap_or(length), "{body:.30}");
    }
}

#[test]
fn routes_keep_their_order_whatever_kinds_of_condition_they_mix() {
    let route = |price, when| format!("price = {price}\nwhen = [{{ json = {when} }}]");
    let routes = [
        route(2, "'/m', equals = ['a', 'A']"),
        route(3, "'/fast'"),
        route(4, "'/m', equals = ['b', 'ca']"),
        route(5, "'/m', equals = 'c*'"),
    ];
    check_json(
        &config(&routes.each_ref().map(String::as_str)),
        &[
            (r#"{"m":"A","fast":true}"#, Ok(2)),
            (r#"{"m":"b","fast":true}"#, Ok(3)),
            (r#"{"m":"ca"}"#, Ok(4)),
            (r#"{"m":"cb"}"#, Ok(5)),
            (r#"{"m":"d"}"#, Err("no_matching_route")),
        ],
    );
}
