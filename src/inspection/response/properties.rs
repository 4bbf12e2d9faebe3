//! The scanners against serde_json, however a body is cut into pieces.

use paystile_ledger::Pointer;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::Value;

use super::tests::{EVENTS, JSON, count, json, read, reading};

/// Few enough that generated documents often have a number at one of them.
const POINTERS: [&str; 10] = ["", "/a", "/1", "/\"", "/~1é", "/", "/a/1", "/1/a", "/1/1", "/0/a/a"];

fn documents() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        4 => (-9..999_i64).prop_map(Value::from),
        1 => (0..999_u16).prop_map(|quarters| Value::from(f64::from(quarters) / 4.0)),
        1 => "[0-9]{1,3}".prop_map(Value::from),
        2 => r#"[a"\\{}\[\],:é\n]{0,5}"#.prop_map(Value::from),
        1 => any::<Option<bool>>().prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 24, 4, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(Value::from),
            vec((select(vec!["a", "1", "\"", "/é", ""]), inner), 0..5).prop_map(Value::from_iter),
        ]
    })
}

/// The last number that `pointer` leads to.
fn expected(documents: &[Value], pointer: &str) -> Option<u64> {
    documents.iter().rev().find_map(|document| match document.pointer(pointer)? {
        Value::String(digits) => digits.parse().ok(),
        other => other.as_f64().filter(|number| *number >= 0.0).map(|number| number.ceil() as u64),
    })
}

/// Compact or spread over lines, and with or without needless escapes.
fn write(document: &Value, (spread, escaped): (bool, bool)) -> String {
    let text = if spread { format!("{document:#}") } else { document.to_string() };
    if escaped { text.replace('é', r"\u00e9").replace('/', r"\/") } else { text }
}

fn read_in_pieces(pointer: &str, media_type: &str, body: &str, sizes: &[usize]) -> Option<u64> {
    let mut rest = body.as_bytes();
    let pieces = sizes.iter().cycle().map_while(|&size| {
        let piece = rest.split_off(..size.min(rest.len()))?;
        (!piece.is_empty()).then_some(piece)
    });
    count(reading(json(&[pointer]), &[("content-type", media_type)]), pieces)
}

proptest! {
    #![proptest_config(crate::seeded::cases(256))]

    #[test]
    fn json_lines_are_read_as_a_full_parser_reads_them(
        documents in vec(documents(), 1..4),
        style: (bool, bool),
        sizes in vec(1..40_usize, 1..6),
    ) {
        let body = Vec::from_iter(documents.iter().map(|document| write(document, style))).join("\n");
        for pointer in POINTERS {
            let found = read_in_pieces(pointer, JSON, &body, &sizes);
            prop_assert_eq!(found, expected(&documents, pointer), "{} in {}", pointer, body);
        }
    }

    #[test]
    fn events_are_read_as_a_full_parser_reads_their_data(
        documents in vec(documents(), 1..4),
        style: (bool, bool),
        ending in select(vec!["\n", "\r\n", "\r"]),
        field in select(vec!["data:", "data: ", ": {\"a\":7}\ndata:", "id: 7\ndatas: 7\ndata: "]),
        sizes in vec(1..40_usize, 1..6),
    ) {
        let event = |document| {
            String::from_iter(write(document, style).lines().map(|line| format!("{field}{line}\n"))) + "\n"
        };
        let body = String::from_iter(documents.iter().map(event)).replace('\n', ending);
        for pointer in POINTERS {
            let found = read_in_pieces(pointer, EVENTS, &body, &sizes);
            prop_assert_eq!(found, expected(&documents, pointer), "{} in {:?}", pointer, body);
        }
    }

    /// `read` tries every split.
    #[test]
    fn a_broken_event_does_not_hide_the_next(noise in r#"(data:|"n"|[{}\[\]",:\\\r\n1 é]){0,30}"#) {
        prop_assert_eq!(read(&["/n"], EVENTS, format!("{noise}\r\n\r\ndata: {{\"n\":5}}\n\n")), Some(5));
    }

    #[test]
    fn what_is_not_json_is_read_alike_however_it_is_cut(noise in r#"("n":|[{}\[\]",:\\\n17 é]){0,30}"#) {
        let whole = read_in_pieces("/n", JSON, &noise, &[usize::MAX]);
        prop_assert_eq!(read(&["/n"], JSON, &noise), whole);
    }

    #[test]
    fn a_pointer_leads_to_any_keys(keys in vec("[a01~/é]{0,4}", 1..4)) {
        let pointer = String::from_iter(keys.iter().map(|key| format!("/{}", key.replace('~', "~0").replace('/', "~1"))));
        let document = keys.iter().rev().fold(Value::from(7), |inner, key| Value::from_iter([(key.as_str(), inner)]));
        prop_assert_eq!(read(&[&pointer], JSON, document.to_string()), Some(7));
        prop_assert!(Pointer::parse(&(pointer + "~")).is_err());
    }
}
