//! The path of a status check or an undo, filled in from the call that it is about.

use http::uri::PathAndQuery;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::pattern::as_sent;

const KEY: &str = "idempotency_key";

/// A path segment may hold these, and a query would read them as syntax.
const QUERY_SYNTAX: &AsciiSet = &CONTROLS.add(b'&').add(b'=').add(b'+').add(b';');

#[derive(Debug, Clone)]
pub struct PathTemplate(Vec<Piece>);

#[derive(Debug, Clone)]
enum Piece {
    Text(String),
    Key,
    /// The call's path segment at this position, less the literal text around the parameter.
    Parameter {
        segment: usize,
        prefix: usize,
        suffix: usize,
    },
}

impl PathTemplate {
    /// `text` may name `{idempotency_key}` and the parameters of the route's `pattern`.
    pub fn parse(text: &str, pattern: &str) -> Result<Self, String> {
        let mut pieces = Vec::new();
        let mut rest = text;
        while let Some((before, after)) = rest.split_once('{') {
            let (name, after) = after.split_once('}').ok_or("a `{` is not closed")?;
            let piece = if name == KEY { Some(Piece::Key) } else { parameter(name, pattern) };
            let unknown = || {
                format!(
                    "`{{{name}}}` is neither `{{{KEY}}}` nor a parameter that has a segment of the route's path to itself"
                )
            };
            pieces.extend([Piece::Text(before.to_owned()), piece.ok_or_else(unknown)?]);
            rest = after;
        }
        pieces.push(Piece::Text(rest.to_owned()));
        if !pieces.iter().any(|piece| matches!(piece, Piece::Key)) {
            return Err(format!(
                "the path needs `{{{KEY}}}`, or it would be about any call and not this one"
            ));
        }
        let sample = text.replace(['{', '}'], "");
        if !text.starts_with('/')
            || PathAndQuery::try_from(sample.as_str()).map_or(true, |path| path != sample)
        {
            return Err("expected a path that starts with `/` and has no spaces or `#`".to_owned());
        }
        Ok(Self(pieces))
    }

    /// `None` if the call's path does not fit the route any more.
    pub fn fill(&self, call_path: &str, key: &str) -> Option<String> {
        let mut filled = String::new();
        for piece in &self.0 {
            match *piece {
                Piece::Text(ref text) => filled.push_str(text),
                Piece::Key => filled.push_str(key),
                Piece::Parameter { segment, prefix, suffix } => {
                    let segment = call_path.split('/').nth(segment)?;
                    let value = segment.get(prefix..segment.len().checked_sub(suffix)?)?;
                    // As a segment of its own, `..` from `...json` would climb out of the path.
                    if value.to_ascii_lowercase().replace("%2e", ".").trim_matches('.').is_empty() {
                        return None;
                    }
                    let escaped = if filled.contains('?') { QUERY_SYNTAX } else { CONTROLS };
                    filled.extend(utf8_percent_encode(value, escaped));
                }
            }
        }
        Some(filled)
    }
}

fn parameter(name: &str, pattern: &str) -> Option<Piece> {
    pattern.split('/').enumerate().find_map(|(segment, text)| {
        let (prefix, suffix) = text.split_once(&format!("{{{name}}}"))?;
        let alone = !name.starts_with('*') && text.matches('{').count() == 1;
        alone.then_some(Piece::Parameter {
            segment,
            prefix: as_sent(prefix).len(),
            suffix: as_sent(suffix).len(),
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parameters_stay_text_in_a_path_and_in_a_query() {
        let template = PathTemplate::parse("/d/{id}/{idempotency_key}?id={id}", "/v1/{id}:run").unwrap();
        assert_eq!(template.fill("/v1/a&b:run", "K").unwrap(), "/d/a&b/K?id=a%26b");
        assert_eq!(template.fill("/v1/..:run", "K"), None);
    }
}
