//! Says whether a stream of server-sent events ends in an error, and keeps only a few bytes of it.

use crate::Price;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Fed a stream's bytes as they pass, in pieces of any size.
#[derive(Default)]
pub struct LastEvent {
    line: Line,
    field: Word,
    event: Event,
    is_past_first_line: bool,
    after_carriage_return: bool,
    /// Of the last event that was closed by an empty line.
    was_error: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Line {
    /// Before its colon.
    #[default]
    Field,
    Name,
    Data,
    Other,
}

impl LastEvent {
    /// `None` unless these headers announce events that can be read as they are. A `free_if` replaces this test.
    pub fn of_response<'a>(
        price: &Price,
        content_type: Option<&[u8]>,
        mut content_encodings: impl Iterator<Item = &'a [u8]>,
    ) -> Option<Box<Self>> {
        let media_type = content_type?.split(|&byte| byte == b';').next()?.trim_ascii();
        (price.free_if.is_none()
            && media_type.eq_ignore_ascii_case(b"text/event-stream")
            && content_encodings.all(|name| name.eq_ignore_ascii_case(b"identity")))
        .then(Box::default)
    }

    pub fn see(&mut self, data: &[u8]) {
        for &byte in data {
            match (self.line, byte) {
                (_, b'\n') if self.after_carriage_return => {}
                (_, b'\r' | b'\n') => self.end_line(),
                (Line::Data, _) => self.event.see_data(byte),
                (Line::Name, _) => self.event.name.push(byte),
                (Line::Field, b':') => self.begin_value(),
                (Line::Field, _) => {
                    self.field.push(byte);
                    if !self.is_past_first_line && self.field.get() == BYTE_ORDER_MARK {
                        self.field = Word::default();
                    }
                }
                (Line::Other, _) => {}
            }
            self.after_carriage_return = byte == b'\r';
        }
    }

    /// The last event counts even without its empty line, since a server that fails may leave that out.
    pub fn is_error(&self) -> bool {
        self.event.is_error().unwrap_or(self.was_error)
    }

    fn begin_value(&mut self) {
        self.line = match self.field.get() {
            b"data" => Line::Data,
            b"event" => Line::Name,
            _ => Line::Other,
        };
        match self.line {
            Line::Data => self.event.has_data = true,
            Line::Name => self.event.name = Word::default(),
            Line::Field | Line::Other => {}
        }
    }

    fn end_line(&mut self) {
        if self.line == Line::Data {
            self.event.see_data(b'\n');
        } else if self.line == Line::Field && self.field.length == 0 {
            self.was_error = self.is_error();
            self.event = Event::default();
        }
        (self.line, self.field.length, self.is_past_first_line) = (Line::Field, 0, true);
    }
}

#[derive(Default)]
struct Event {
    name: Word,
    has_data: bool,
    text: Word,
    document: Document,
}

impl Event {
    fn see_data(&mut self, byte: u8) {
        self.text.push(byte);
        self.document.see(byte);
    }

    /// `None` for what is not an event: comments, a block without data, and `[DONE]`.
    fn is_error(&self) -> Option<bool> {
        if matches!(self.name.get().trim_ascii(), b"error" | b"response.failed") {
            return Some(true);
        }
        (self.has_data && self.text.get().trim_ascii() != b"[DONE]").then(|| self.document.is_error())
    }
}

/// Follows an event's data, to see whether it is one JSON object with an object under `error`.
#[derive(Default)]
struct Document {
    at: At,
    depth: u64,
    /// The last string directly in the outer object, which is a key if a colon follows.
    string: Word,
    awaits_error_value: bool,
    has_error: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum At {
    #[default]
    Start,
    Structure,
    String,
    Escape,
    End,
    /// Text around an object makes it a quotation, which a caller could have asked for.
    NotAnObject,
}

impl Document {
    fn see(&mut self, byte: u8) {
        match (self.at, byte) {
            (At::String, b'"') => self.at = At::Structure,
            (At::String | At::Escape, _) => {
                self.at = if self.at == At::String && byte == b'\\' { At::Escape } else { At::String };
                if self.depth == 1 {
                    self.string.push(byte);
                }
            }
            (_, b' ' | b'\t' | b'\n') => {}
            (At::Start, b'{') => (self.at, self.depth) = (At::Structure, 1),
            (At::Start | At::End | At::NotAnObject, _) => self.at = At::NotAnObject,
            (At::Structure, _) => self.see_structure(byte),
        }
    }

    fn see_structure(&mut self, byte: u8) {
        if std::mem::take(&mut self.awaits_error_value) {
            self.has_error = byte == b'{';
        }
        match byte {
            b'"' => (self.at, self.string.length) = (At::String, 0),
            b':' if self.depth == 1 => self.awaits_error_value = spells_error(self.string.get()),
            b'{' | b'[' => self.depth = self.depth.saturating_add(1),
            b'}' | b']' if self.depth > 1 => self.depth -= 1,
            b'}' => self.at = At::End,
            b']' => self.at = At::NotAnObject,
            _ => {}
        }
    }

    fn is_error(&self) -> bool {
        self.at == At::End && self.has_error
    }
}

/// JSON may write any letter of a key as an escape.
fn spells_error(key: &[u8]) -> bool {
    let letters =
        [(b'e', br"\u0065"), (b'r', br"\u0072"), (b'r', br"\u0072"), (b'o', br"\u006f"), (b'r', br"\u0072")];
    let rest = letters.iter().try_fold(key, |key, (letter, escape)| match key.split_first()? {
        (first, rest) if first == letter => Some(rest),
        _ => key
            .split_at_checked(escape.len())
            .filter(|(start, _)| start.eq_ignore_ascii_case(*escape))
            .map(|(_, rest)| rest),
    });
    rest.is_some_and(<[u8]>::is_empty)
}

/// A short text. One that is too long to keep reads as empty, and so matches nothing that is looked for.
#[derive(Default)]
struct Word {
    bytes: [u8; 32],
    length: usize,
}

impl Word {
    fn push(&mut self, byte: u8) {
        if let Some(place) = self.bytes.get_mut(self.length) {
            *place = byte;
        }
        self.length = self.length.saturating_add(1);
    }

    fn get(&self) -> &[u8] {
        self.bytes.get(..self.length).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_ends_in_error(stream: &str, expected: bool) {
        for ending in ["\n", "\r\n", "\r"] {
            let stream = stream.replace('\n', ending);
            for size in 1..=stream.len() {
                let mut last = LastEvent::default();
                stream.as_bytes().chunks(size).for_each(|piece| last.see(piece));
                assert_eq!(last.is_error(), expected, "{stream:?} in pieces of {size}");
            }
        }
    }

    #[test]
    fn errors_are_found_however_they_are_written() {
        for stream in [
            "data: a\n\ndata: {\"error\":{\"message\":\"}\\\"\"}}\n\ndata: [DONE]\n\n: bye\n\nid: 4\n\n",
            "\u{feff}event:error\ndata: oops\n\n",
            "data: {}\nevent: response.failed\n\nevent: done\ndata:[DONE]",
            "data: {\"a\":[{}],\n: comment\ndata:  \"\\u0065rr\\u006Fr\" :\ndata: {}, \"b\":1}\n\n",
            "data: {\"error\":{}}",
        ] {
            assert_ends_in_error(stream, true);
        }
    }

    #[test]
    fn what_only_looks_like_an_error_is_none() {
        for data in [
            r#"{"error":null}"#,
            r#"{"error":"text","a":{}}"#,
            r#"{"error":[{}]}"#,
            r#"{"errors":{}}"#,
            r#"{"error":{},"error":null}"#,
            r#"{"delta":{"error":{}}}"#,
            r#"{"text":"\",\"error\":{}}\n\nevent: error\n\n"}"#,
            r#"[{"error":{}}]"#,
            r#"say {"error":{}}"#,
            r#"{"error":{}} it said"#,
            r#"{"error":{}"#,
            "event: error",
            "a\n\n: event: error",
            "a\nevent: error_count",
            "a\nevent: error\nevent: message",
            "{\"error\":{}}\n\ndata: more",
        ] {
            assert_ends_in_error(&format!("data: {data}\n\ndata: [DONE]\n\n"), false);
        }
    }
}
