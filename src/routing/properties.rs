//! Patterns and paths against models that are too slow to serve with.

use percent_encoding::{CONTROLS, utf8_percent_encode};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::tests::{answer, build, route};
use super::*;

const PRICED: [(&str, u64); 9] = [
    ("/{*rest}", 0),
    ("/{one}", 1),
    ("/paid", 10),
    ("/devices/{id}", 2),
    ("/devices/{id}.json", 4),
    ("/devices/{id}:reboot", 6),
    ("/devices/{id}/Logs/", 8),
    ("/files/{*rest}", 3),
    ("/files/secret", 9),
];

/// Writes `path` in another way that a lenient upstream takes for the same; `dice` picks how.
fn respell(path: &str, dice: Vec<u8>) -> String {
    let mut dice = dice.into_iter().cycle();
    let mut roll = || dice.next().unwrap();
    let mut spelling = String::new();
    for segment in path.split('/').filter(|segment| !segment.is_empty()) {
        let separators = ["//", "/./", "/x/../", "/%2F", "/;a/"];
        spelling += separators.get(usize::from(roll())).unwrap_or(&"/");
        for letter in segment.chars() {
            spelling += &match roll() {
                0 => letter.to_ascii_uppercase().to_string(),
                1 => letter.to_ascii_lowercase().to_string(),
                2 => format!("%{:02x}", u32::from(letter)),
                3 => format!("%{:02X}", u32::from(letter.to_ascii_uppercase())),
                _ => letter.to_string(),
            };
        }
        spelling += [";v=1", "%3Bv", ";"].get(usize::from(roll())).unwrap_or(&"");
    }
    spelling + ["/", "//", "%2f", "/."].get(usize::from(roll())).unwrap_or(&"")
}

/// Whether `text` fits a segment in which `*` stands for one or more characters, by trying every split.
fn fits(segment: &str, text: &str) -> bool {
    match segment.split_once('*') {
        None => segment == text,
        Some((literal, segment)) => text
            .strip_prefix(literal)
            .is_some_and(|text| (1..=text.len()).any(|taken| fits(segment, &text[taken..]))),
    }
}

/// How specific each segment of `pattern` is, lower first, if it matches `path`.
fn specificity(pattern: &str, path: &str) -> Option<Vec<(u8, isize)>> {
    let (mut texts, mut ranks) = (path.split('/'), Vec::new());
    for segment in pattern.replace("{p}", "*").split('/') {
        if segment == "{*rest}" {
            ranks.push((2, 0));
            return Some(ranks);
        }
        texts.next().filter(|text| fits(segment, text))?;
        ranks.push((segment.contains('*').into(), -segment.replace('*', "").len().cast_signed()));
    }
    texts.next().is_none().then_some(ranks)
}

/// Among segments that one text can fit, no two have the same amount of literal text.
fn patterns() -> impl Strategy<Value = String> {
    let segment = select(vec!["a", "b", "", "a-b", "{p}", "{p}", "{p}-{p}", "{p}-b", "a{p}-{p}a"]);
    (select(vec!["", "GET ", "HEAD ", "PUT "]), vec(segment, 1..3), select(vec!["", "", "/{*rest}"]))
        .prop_map(|(method, segments, rest)| format!("{method}/{}{rest}", segments.join("/")))
}

/// The loose reading, one rule at a time.
fn loosely(path: &str) -> Option<String> {
    let (mut rest, mut bytes) = (path.bytes(), Vec::new());
    while let Some(byte) = rest.next() {
        bytes.push(if byte == b'%' { hex::decode([rest.next()?, rest.next()?]).ok()?[0] } else { byte });
    }
    let decoded = String::from_utf8(bytes).ok().filter(|text| !text.contains(['\0', '\\']))?.to_lowercase();
    let names = decoded.split('/').filter_map(|segment| segment.split(';').next());
    let names: Vec<_> = names.filter(|name| !name.is_empty()).collect();
    names.iter().all(|name| !matches!(*name, "." | "..")).then(|| format!("/{}", names.join("/")))
}

proptest! {
    #![proptest_config(crate::seeded::cases(2000))]

    #[test]
    fn the_most_specific_route_wins_in_any_order(
        names in prop::collection::btree_set(patterns(), 1..10).prop_map(Vec::from_iter).prop_shuffle(),
        method in select(vec!["GET", "HEAD", "PUT"]),
        path in "(/(a|b|a-b|ab-ba|[ab-]{0,5})){1,3}",
    ) {
        let matching = names.iter().filter_map(|name| {
            let (own, pattern) = name.split_once(' ').unwrap_or(("", name));
            let fit = [own == method, own == "GET" && method == "HEAD", own.is_empty()].iter().position(|fits| *fits);
            Some((specificity(pattern, &path)?, fit, name.as_str()))
        });
        let matching: Vec<_> = matching.collect();
        let best = matching.iter().filter(|(_, fit, _)| fit.is_some()).min().map(|(_, _, name)| *name);
        let found = answer(&build(names.iter().map(|name| route(name, 1))), &format!("{method} {path}"));
        match best {
            Some(name) => prop_assert_eq!(found, name),
            None => prop_assert_eq!(&found[..3], if matching.is_empty() { "404" } else { "405" }),
        }
    }

    #[test]
    fn a_pattern_is_refused_or_matches_what_it_spells(pattern in r"/([aB/.:;* é{}]|\{p\}|\{\*p\}|%41){0,7}") {
        let mut routes = Routes::default();
        if routes.add(Route::new("only", &pattern, paystile_ledger::Credits::ONE)).is_ok() {
            // Every other piece is a parameter's name.
            let pieces = pattern.split(['{', '}']).enumerate();
            let path: String = pieces.map(|(at, piece)| if at % 2 == 0 { piece } else { "x" }).collect();
            let sent = utf8_percent_encode(&path, CONTROLS).to_string().replace(' ', "%20");
            prop_assert_eq!(answer(&routes, &sent), "only", "{}", sent);
        }
    }

    #[test]
    fn the_loose_reading_follows_its_rules(
        path in r"/([aB/.;É]|[aB/.;]|%(2[eEfF5]|3[bB]|41|C3%89)|%(00|5c|ff|4|)|\\){0,6}",
    ) {
        prop_assert_eq!(loose::read(&path).ok().map(String::from), loosely(&path));
    }

    #[test]
    fn a_template_gets_the_parameter_without_the_text_around_it(
        [prefix, suffix] in ["[a. 기]{0,3}", "[a.기]{0,3}"],
        value in "[x-z]{1,4}",
    ) {
        let template = PathTemplate::parse("/{id}/{idempotency_key}", &format!("/v1/{prefix}{{id}}{suffix}")).unwrap();
        let sent = utf8_percent_encode(&format!("/v1/{prefix}{value}{suffix}"), CONTROLS).to_string().replace(' ', "%20");
        prop_assert_eq!(template.fill(&sent, "K"), Some(format!("/{value}/K")));
    }

    #[test]
    fn no_spelling_of_a_path_is_served_for_less(
        (path, price) in select(vec![
            ("/paid", 10), ("/devices/a1", 2), ("/devices/a1.json", 4), ("/devices/a1:reboot", 6),
            ("/devices/a1/Logs/", 8), ("/files/a/b", 3), ("/files/secret", 9),
        ]),
        dice in prop::collection::vec(0..24_u8, 40),
    ) {
        let routes = build(PRICED.map(|(name, price)| route(name, price)));
        prop_assert_eq!(routes.find(&Method::GET, path).unwrap().route.price.fixed.get(), price);
        let spelling = respell(path, dice);
        match routes.find(&Method::GET, &spelling) {
            Ok(found) => prop_assert!(found.route.price.fixed.get() >= price, "{spelling} is {}", found.route.name),
            Err(miss) => prop_assert!(matches!(miss, Miss::InvalidPath(_)), "{spelling}"),
        }
    }

    #[test]
    fn the_shortcut_agrees_with_the_full_reading(path in r"/[aB/.;\\é]{0,8}") {
        prop_assert_eq!(loose::read(&path).map(String::from), loose::read_by_segment(&path));
    }
}
