//! Spellings of one request are priced as other parsers read them, or are refused.

use std::sync::LazyLock;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::Value;

use super::tests::{FORM, JSON, MULTIPART, config, cost};
use crate::config::Config;

/// The model "large" costs 1,000 and any other 100. Each of `n`, or 1 if it is absent, costs 1 more.
fn shop(kind: &str, prefix: &str) -> Config {
    let units = format!("units = [{{ from = 'request', {kind} = '{prefix}n', default = 1, credits = 1 }}]");
    let metered = format!("metered = {{ max = 2000, {units} }}");
    let large = format!("price = 1000\nwhen = [{{ {kind} = '{prefix}model', equals = 'large' }}]\n{metered}");
    config(&[&large, &format!("price = 100\n{metered}")])
}

static BY_JSON: LazyLock<Config> = LazyLock::new(|| shop("json", "/"));
static BY_QUERY: LazyLock<Config> = LazyLock::new(|| shop("query", ""));
static BY_FORM: LazyLock<Config> = LazyLock::new(|| shop("form", ""));

type Pairs = Vec<(String, String)>;

/// What the request costs to servers that take the first or the last of a name, with or without regard to case.
fn readings(pairs: &Pairs) -> Vec<u64> {
    let read = |takes_last: bool, ignores_case: bool| {
        let fold = |text: &str| if ignores_case { text.trim().to_lowercase() } else { text.to_owned() };
        let get = |name: &str| {
            let mut values =
                pairs.iter().filter(|(sent, _)| fold(sent) == name).map(|(_, value)| fold(value));
            if takes_last { values.next_back() } else { values.next() }
        };
        let n = get("n").and_then(|n| n.parse::<f64>().ok()).map_or(1, |n| n.ceil() as u64);
        n + if get("model").as_deref() == Some("large") { 1000 } else { 100 }
    };
    vec![read(true, false), read(false, false), read(true, true), read(false, true)]
}

/// Priced as the plain reading says and no lower than any other, or refused. A plain request is never refused.
fn check(cost: Result<u64, &str>, sent: &Pairs, parsed: &Pairs) -> Result<(), TestCaseError> {
    let readings = readings(parsed);
    let is_plain = |(name, value): &(String, String)| match name.as_str() {
        "model" => ["small", "large"].contains(&value.as_str()),
        "n" => ["1", "7"].contains(&value.as_str()),
        other => ["text", "models"].contains(&other),
    };
    let is_once = |name| sent.iter().filter(|(sent, _)| sent == name).count() <= 1;
    match cost {
        Ok(cost) => prop_assert!(
            cost == readings[0] && readings.iter().all(|&other| other <= cost),
            "{cost} {readings:?}"
        ),
        Err(code) => {
            prop_assert_eq!(code, "invalid_request");
            prop_assert!(
                !(sent.iter().all(is_plain) && is_once("model") && is_once("n")),
                "a plain request was refused"
            );
        }
    }
    Ok(())
}

fn pairs() -> impl Strategy<Value = Pairs> {
    let pair =
        |names: &[&'static str], values: &[&'static str]| (select(names.to_vec()), select(values.to_vec()));
    let pair = prop_oneof![
        3 => pair(&["model"], &["small", "large"]),
        3 => pair(&["n"], &["1", "7"]),
        3 => pair(&["text", "models"], &["large", "\",\"model\":\"large", "&model=large", "\\", "}é😀"]),
        1 => pair(&["model", "Model", " model"], &["large", "LARGE", "large ", "", "largest"]),
        1 => pair(&["n", "N"], &["7", "7.0", "0.7e1", "2.5", "0"]),
    ];
    vec(pair.prop_map(|(name, value)| (name.to_owned(), value.to_owned())), 0..5)
}

/// Escapes the characters that must be, and those others that `bits` picks.
fn spell(text: &str, bits: &mut u64, escape: impl Fn(char) -> String) -> String {
    let spell = |c: char| {
        *bits = bits.rotate_left(3);
        if (c.is_ascii_alphanumeric() || c == '.') && *bits & 3 != 0 { c.to_string() } else { escape(c) }
    };
    text.chars().map(spell).collect()
}

/// Keeps every member, in order.
struct Members(Pairs);

impl<'de> serde::de::Visitor<'de> for Members {
    type Value = Pairs;

    fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: serde::de::MapAccess<'de>>(mut self, mut map: A) -> Result<Pairs, A::Error> {
        while let Some((name, value)) = map.next_entry::<String, Value>()? {
            self.0.push((name, value.as_str().map_or_else(|| value.to_string(), str::to_owned)));
        }
        Ok(self.0)
    }
}

fn parse_json(body: &[u8]) -> serde_json::Result<Pairs> {
    // Like Go's decoder, it ignores what follows the first document.
    serde::Deserializer::deserialize_map(&mut serde_json::Deserializer::from_slice(body), Members(Vec::new()))
}

fn write_json(pairs: &Pairs, mut bits: u64, space: &str) -> String {
    let mut string = |text: &str| {
        let escape = |c: char| match c {
            '"' | '\\' if space.is_empty() => format!("\\{c}"),
            _ => c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04X}")).collect(),
        };
        format!("\"{}\"", spell(text, &mut bits, escape))
    };
    let members = pairs.iter().map(|(name, value)| {
        let value = if value.parse::<f64>().is_ok() { value.clone() } else { string(value) };
        format!("{space}{}{space}:{space}{value}{space}", string(name))
    });
    format!(
        "{space}{{\"inner\":[{{\"model\":\"large\",\"n\":9}}]{}}}",
        String::from_iter(members.map(|m| format!(",{m}")))
    )
}

proptest! {
    #![proptest_config(crate::seeded::cases(2000))]

    #[test]
    fn json_is_priced_as_serde_json_reads_it(pairs in pairs(), bits: u64, space in "[ \t\r\n]{0,2}") {
        let body = write_json(&pairs, bits, &space);
        check(cost(&BY_JSON, "", &[JSON], body.as_bytes()), &pairs, &parse_json(body.as_bytes()).unwrap())?;
    }

    #[test]
    fn damaged_json_is_priced_as_serde_json_reads_it_or_refused(
        pairs in pairs(),
        bits: u64,
        damage in vec((any::<prop::sample::Index>(), 0..2_usize, r#"[\[\]{}",:\\0 ]?"#), 1..3),
    ) {
        // Damage could leave half of a surrogate pair, which serde_json refuses and most parsers accept.
        let pairs = pairs.into_iter().map(|(name, value)| (name, value.replace('😀', ""))).collect();
        let mut body = write_json(&pairs, bits, "").into_bytes();
        for (at, length, text) in damage {
            let at = at.index(body.len());
            body.splice(at..at + length, text.bytes());
        }
        if let Ok(cost) = cost(&BY_JSON, "", &[JSON], &body) {
            check(Ok(cost), &pairs, &parse_json(&body).unwrap())?;
        }
    }

    #[test]
    fn queries_and_forms_are_priced_as_form_urlencoded_reads_them(pairs in pairs(), mut bits: u64, plus: bool) {
        let mut encode = |text: &str| spell(text, &mut bits, |c| match c {
            ' ' if plus => "+".to_owned(),
            _ => c.to_string().bytes().map(|byte| format!("%{byte:02x}")).collect(),
        });
        let text = Vec::from_iter(pairs.iter().map(|(name, value)| format!("{}={}", encode(name), encode(value)))).join("&");
        let parsed = form_urlencoded::parse(text.as_bytes()).into_owned().collect();
        check(cost(&BY_QUERY, &text, &[], b""), &pairs, &parsed)?;
        check(cost(&BY_FORM, "", &[FORM], text.as_bytes()), &pairs, &parsed)?;
    }

    #[test]
    fn multipart_is_priced_as_it_was_written(pairs in pairs(), header in "Content-Disposition: |content-disposition:") {
        let parts = pairs.iter().map(|(name, value)| format!("--xyz\r\n{header}form-data; name=\"{name}\"\r\n\r\n{value}\r\n"));
        let body = String::from_iter(parts) + "--xyz--\r\n";
        check(cost(&BY_FORM, "", &[MULTIPART], body.as_bytes()), &pairs, &pairs)?;
    }
}
