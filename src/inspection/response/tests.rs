use std::num::NonZeroU64;
use std::sync::Arc;

use http::HeaderName;
use paystile_engine::ResponseReader;
use paystile_ledger::{Condition, Credits, Expected, Limits, Price, Selector, Tariff, Unit};

use super::ResponseInspector;
use super::reading::{Body, Reading};

pub const JSON: &str = "application/json; charset=utf-8";
pub const EVENTS: &str = "text/event-stream";
const MAX: u64 = 1_000_000;

/// A reading of one unit.
pub fn reading(selector: Selector, headers: &[(&'static str, &str)]) -> Reading {
    let unit = Unit::new("n", vec![selector], Credits::ONE, NonZeroU64::MIN);
    let tariff = Tariff::new(Limits::up_to(Credits::new(MAX).unwrap()), None, vec![unit]).unwrap();
    reading_for(&Price { tariff: Some(Arc::new(tariff)), ..Price::default() }, headers)
}

fn reading_for(price: &Price, headers: &[(&'static str, &str)]) -> Reading {
    let headers =
        headers.iter().map(|&(name, value)| (HeaderName::from_static(name), value.parse().unwrap()));
    ResponseInspector::new(price).unwrap().read(&mut headers.collect(), false)
}

pub fn json(pointers: &[&str]) -> Selector {
    Selector::json(pointers)
}

pub fn count<'a>(mut reading: Reading, pieces: impl IntoIterator<Item = &'a [u8]>) -> Option<u64> {
    pieces.into_iter().for_each(|piece| reading.see(piece));
    Box::new(reading).finish(true).figures[0].map(|count| count.get().min(MAX))
}

/// The count in `body`, which must be the same wherever it is split.
#[track_caller]
pub fn read(pointers: &[&str], media_type: &str, body: impl AsRef<[u8]>) -> Option<u64> {
    let (body, start) = (body.as_ref(), || reading(json(pointers), &[("content-type", media_type)]));
    let bytewise = count(start(), body.chunks(1));
    for at in 0..=body.len() {
        assert_eq!(count(start(), [&body[..at], &body[at..]]), bytewise, "split at {at}");
    }
    bytewise
}

#[test]
fn a_pointer_finds_its_own_place_and_no_other() {
    for (pointer, body, expected) in [
        ("/usage/n", r#"{"a":{"usage":{"n":1}},"usage":{"x":[{"n":2}],"n" : 30,"nn":4},"n":5}"#, Some(30)),
        ("/n", r#"{"n":3,"text":"\\\",\"n\":1}","key":"n"}"#, Some(3)),
        ("/n", r#"{"text":"\\","\u006e":3}"#, Some(3)),
        ("/a~1b/~01/토큰", r#"{"a\/b":{"~1":{"토큰":3}}}"#, Some(3)),
        ("/list/2/n", r#"{"list":[{"n":1},[],{"n":3},{"n":4}]}"#, Some(3)),
        ("/n", "\u{feff}{\"n\":1,\"n\":3}", Some(3)),
        ("/n", "{\"n\":9}\n{\"n\":3}\n{}\n", Some(3)),
        ("", "42", Some(42)),
        ("/n", r#"[{"n":3}]"#, None),
        ("/n", r#"{"n":3,"open":"#, None),
    ] {
        assert_eq!(read(&[pointer], JSON, body), expected, "{body}");
    }
}

#[test]
fn odd_counts_are_rounded_up_capped_or_ignored() {
    let endless = "9".repeat(2000);
    for (value, expected) in [("2.1", 3), ("\"12\"", 12), ("1e30", MAX), (&endless, MAX)] {
        assert_eq!(read(&["/n"], JSON, format!(r#"{{"n":{value}}}"#)), Some(expected), "{value}");
    }
    for value in ["-5", "null", "true", "NaN", "\"many\"", "\"\"", "[5]", r#"{"n":5}"#] {
        assert_eq!(read(&["/n"], JSON, format!(r#"{{"n":{value}}}"#)), None, "{value}");
        assert_eq!(
            read(&["/n"], EVENTS, format!("data: {{\"n\":7}}\n\ndata: {{\"n\":{value}}}\n\n")),
            Some(7)
        );
    }
}

#[test]
fn the_last_event_with_a_figure_wins_with_any_line_ending() {
    let stream = concat!(
        "event: start\ndata: {\"message\":{\"usage\":{\"n\":1}}}\n\n",
        "data: an \"unclosed {[ text\n\n",
        "data:{\"usage\":\n: comment\ndata: {\"n\":250}}\n\n",
        ": {\"usage\":{\"n\":2}}\nid: {\"usage\":{\"n\":3}}\ndatas: {\"usage\":{\"n\":4}}\n\n",
        "data: {\"usage\":null}\n\ndata: [DONE]\n\n",
    );
    for ending in ["\n", "\r\n", "\r"] {
        let stream = stream.replace('\n', ending);
        assert_eq!(read(&["/usage/n", "/message/usage/n"], EVENTS, &stream), Some(250));
        assert_eq!(read(&["/message/usage/n", "/usage/n"], EVENTS, &stream), Some(250));
        assert_eq!(read(&["/message/usage/n"], EVENTS, &stream), Some(1));
    }
    assert_eq!(read(&["/n"], EVENTS, "\u{feff}data: {\"n\":3}"), Some(3));
}

#[test]
fn only_unencoded_json_and_events_are_read() {
    for (headers, expected) in [
        (&[][..], Some(3)),
        (&[("content-type", "Application/Vnd.Api+JSON")], Some(3)),
        (&[("content-type", "application/x-ndjson"), ("content-encoding", "identity")], Some(3)),
        (&[("content-type", "text/plain; note=json")], None),
        (&[("content-encoding", "br")], None),
    ] {
        assert_eq!(count(reading(json(&["/n"]), headers), [&br#"{"n":3}"#[..]]), expected, "{headers:?}");
    }
}

#[test]
fn the_last_header_with_a_figure_wins() {
    let source = || Selector::Header("x-units".into());
    assert_eq!(
        count(reading(source(), &[("x-units", "9"), ("x-units", "4"), ("x-units", "-1")]), []),
        Some(4)
    );
    assert_eq!(count(reading(source(), &[("x-units", "lots")]), []), None);
}

#[test]
fn long_tokens_and_deep_nesting_take_no_memory() {
    let many = |text: &str| text.repeat(100_000);
    let (text, deep, again) = (many("x\\n"), many("[{\"n\":") + "1" + &many("}]"), many("\"n\":1,"));
    let body = format!(r#"{{"{text}":"{text}","n":{deep},{again}"n":7}}"#);
    let mut reading = reading(json(&["/n"]), &[]);
    reading.see(body.as_bytes());
    assert!(matches!(&reading.body, Body::Json(scanner) if scanner.items_held() < 4096));
    assert_eq!(count(reading, []), Some(7));
}

#[test]
fn free_if_reads_the_last_event_or_the_whole_body() {
    let failed = Condition { selector: json(&["/result/isError"]), equals: vec![Expected::bool(true)] };
    let price = Price { free_if: Some([failed].into()), ..Price::default() };
    for (media_type, body, expected) in [
        (JSON, "FAILED", true),
        (JSON, r#"{"result":{"isError":"true"}}"#, false),
        (JSON, r#"{"result":{"text":FAILED}}"#, false),
        (JSON, "FAILED {", false),
        (JSON, "FAILED\n{}", false),
        ("text/plain", "FAILED", false),
        (EVENTS, "data: {}\n\ndata: FAILED\n\n: bye\n\ndata: [DONE]\n\n", true),
        (EVENTS, "data: FAILED", true),
        (EVENTS, "data: FAILED\n\ndata: {}\n\n", false),
        (EVENTS, "data: FAILED\n\ndata: \"open\n\n", false),
        (EVENTS, "data: say FAILED\n\n", false),
        (EVENTS, "data: FAILED [\n\n", false),
    ] {
        let body = body.replace("FAILED", r#"{"result":{"isError":true}}"#);
        for size in 1..=body.len() {
            let mut reading = reading_for(&price, &[("content-type", media_type)]);
            body.as_bytes().chunks(size).for_each(|piece| reading.see(piece));
            assert_eq!(reading.fails_in_body(), expected, "{body:?} in pieces of {size}");
        }
    }
}
