//! An OpenAI chat or completions stream has its usage only if the request asks for it.

use std::ops::Range;
use std::sync::LazyLock;

use bytes::{Bytes, BytesMut};
use memchr::{memchr, memchr2};
use paystile_ledger::{Doubt, Selector, Unclear, Value};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::request::Inspected;

/// What [`ask_for_usage`] needs to have been read.
pub static SELECTORS: LazyLock<[Selector; 4]> = LazyLock::new(|| {
    ["/messages", "/stream", "/stream_options", "/stream_options/include_usage"]
        .map(|at| Selector::json(&[at]))
});

/// Replaces a range of the body.
pub type Edit = (Range<usize>, &'static str);

/// The edit that makes a request ask for its usage, if it needs one.
pub fn ask_for_usage(path: &str, body: &[u8], request: &Inspected) -> Result<Option<Edit>, Unclear<'static>> {
    let [messages, stream, options, include_usage] = &*SELECTORS;
    let value = |selector| {
        let field = request.facts.field(selector);
        match field.and_then(|field| field.doubt()) {
            None | Some(Doubt::Misplaced) => Ok(field.and_then(|field| field.value())),
            Some(doubt) => Err(Unclear { selector, doubt }),
        }
    };
    let wrong_type = |selector| Err(Unclear { selector, doubt: Doubt::WrongType });
    if !path.trim_end_matches('/').ends_with("completions") && request.span(messages).is_none() {
        return Ok(None);
    }
    match value(stream)? {
        None | Some(Value::Bool(false)) => return Ok(None),
        Some(Value::Bool(true)) => {}
        Some(_) => return wrong_type(stream),
    }
    let after = |brace: usize| brace + 1..brace + 1;
    Ok(match (value(options)?, request.span(options), request.span(include_usage)) {
        _ if value(include_usage)? == Some(&Value::Bool(true)) => None,
        (_, None, _) => {
            memchr(b'{', body).map(|brace| (after(brace), r#""stream_options":{"include_usage":true},"#))
        }
        (None | Some(Value::Object), Some(span), None) if !body[span.clone()].contains(&b':') => {
            Some((span, r#"{"include_usage":true}"#))
        }
        (Some(Value::Object), Some(span), None) => Some((after(span.start), r#""include_usage":true,"#)),
        (Some(Value::Object), _, Some(span)) => Some((span, "true")),
        _ => return wrong_type(options),
    })
}

/// The event with the usage is far shorter. A longer one is passed on as it comes.
const LONGEST_HELD: usize = 16 << 10;

/// Removes the event that has only the usage from a stream.
#[derive(Default)]
pub struct UsageFilter {
    /// The start of the current event, unless it `is_long`.
    held: Vec<u8>,
    is_long: bool,
    is_in_line: bool,
    after_carriage_return: bool,
    is_past_first_event: bool,
}

impl UsageFilter {
    pub fn pass(&mut self, mut data: &[u8], is_last: bool) -> Bytes {
        let mut passed = BytesMut::with_capacity(data.len());
        while !data.is_empty() {
            let line_end = memchr2(b'\r', b'\n', data);
            let with_line_feed = line_end.is_some_and(|at| data[at..].starts_with(b"\r\n"));
            let length = line_end.map_or(data.len(), |at| at + 1 + usize::from(with_line_feed));
            let (piece, rest) = data.split_at(length);
            let ends_last_line = self.after_carriage_return && piece == b"\n";
            let ends_event = line_end == Some(0) && !self.is_in_line && !ends_last_line;
            (self.is_in_line, self.after_carriage_return) = (line_end.is_none(), piece.ends_with(b"\r"));
            self.held.extend_from_slice(piece);
            self.is_long |= self.held.len() > LONGEST_HELD;
            if ends_event || self.is_long || ends_last_line && self.held.len() == 1 {
                self.release(&mut passed);
            }
            self.is_long &= !ends_event;
            data = rest;
        }
        if is_last {
            self.release(&mut passed);
        }
        passed.freeze()
    }

    fn release(&mut self, passed: &mut BytesMut) {
        let mark = if std::mem::replace(&mut self.is_past_first_event, true) { "" } else { "\u{feff}" };
        if self.is_long || !has_only_usage(self.held.strip_prefix(mark.as_bytes()).unwrap_or(&self.held)) {
            passed.extend_from_slice(&self.held);
        }
        self.held.clear();
    }
}

fn has_only_usage(event: &[u8]) -> bool {
    #[derive(Deserialize)]
    struct Chunk {
        choices: Option<Vec<IgnoredAny>>,
        usage: Option<IgnoredAny>,
        error: Option<IgnoredAny>,
    }
    let lines = event.split(|byte| matches!(byte, b'\r' | b'\n'));
    let data = Vec::from_iter(lines.filter_map(|line| line.strip_prefix(b"data:"))).join(&b'\n');
    serde_json::from_slice(&data).is_ok_and(|Chunk { choices, usage, error }| {
        usage.is_some() && error.is_none() && choices.is_none_or(|choices| choices.is_empty())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_usage_event_is_removed_wherever_the_stream_is_cut() {
        let long = format!("data: {{\"choices\":[\"{}\"]}}\n\n", "x".repeat(LONGEST_HELD));
        let kept = concat!(
            ": hello\n\ndata: {\"choices\":[],\"usage\":null}\n\n",
            "data: {\"choices\":[{}],\"usage\":{}}\n\ndata: {\"error\":{},\"usage\":{}}\n\n"
        );
        let usage = "id: 4\ndata: {\"choices\": [ ],\ndata: \"usage\":{\"n\":1}}\n\n";
        for ending in ["\n", "\r\n", "\r"] {
            let stream = [&long, kept, usage, "data: [DONE]"].concat().replace('\n', ending);
            let expected = [&long, kept].concat().replace('\n', ending);
            for size in [1, 2, 3, 7, 50, stream.len()] {
                let mut filter = UsageFilter::default();
                let mut passed =
                    Vec::from_iter(stream.as_bytes().chunks(size).flat_map(|at| filter.pass(at, false)));
                passed.extend(filter.pass(b"", true));
                let rest = passed.strip_prefix(expected.as_bytes()).unwrap();
                // A line feed that comes after its carriage return has been removed is an empty line.
                assert_eq!(rest.strip_prefix(b"\n").unwrap_or(rest), b"data: [DONE]", "{ending:?} by {size}");
            }
        }
    }
}
