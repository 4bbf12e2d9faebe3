//! A string or a number that is being read. Only its start is kept, and only if a pointer needs it.

use paystile_ledger::{Text, Value};
use smallvec::SmallVec;

/// A string this long that is all Base64, with or without the start of a `data:` URL, is taken for a file.
const SHORTEST_BLOB: u64 = 1024;
const LONGEST_DATA_URL_START: u64 = 100;

#[derive(Default)]
pub struct Token {
    /// Whether `text_length` is needed, and so files must be told from text.
    pub measures_text: bool,
    is_kept: bool,
    /// With its escapes decoded, and cut one byte past what a `Text` keeps.
    start: SmallVec<[u8; 32]>,
    characters: u64,
    length: u64,
    is_prose: bool,
    /// The first half of a surrogate pair, until the second comes.
    high: Option<u16>,
}

impl Token {
    pub fn begin(&mut self, is_kept: bool) {
        (self.is_kept, self.characters, self.length, self.is_prose, self.high) = (is_kept, 0, 0, false, None);
        self.start.clear();
    }

    pub fn is_ignored(&self) -> bool {
        !self.is_kept && !self.measures_text
    }

    pub fn add(&mut self, bytes: &[u8]) {
        if self.measures_text && !self.is_prose {
            let is_base64 = |(at, byte): (u64, &u8)| {
                byte.is_ascii_alphanumeric()
                    || b"+/-_=".contains(byte)
                    || at < LONGEST_DATA_URL_START && b":;,.".contains(byte)
            };
            self.is_prose = !(self.length..).zip(bytes).all(is_base64);
        }
        self.length += bytes.len() as u64;
        if self.is_kept && !bytes.is_empty() {
            self.end_pair();
            self.keep(bytes);
        }
    }

    /// `letter` follows a backslash.
    pub fn add_escape(&mut self, letter: u8) {
        self.add(&[match letter {
            b'b' => 8,
            b'f' => 12,
            b'n' => b'\n',
            b'r' => b'\r',
            b't' => b'\t',
            other => other,
        }]);
    }

    pub fn add_code_unit(&mut self, code: u16) {
        let pair = self.high.and_then(|high| char::decode_utf16([high, code]).next()?.ok());
        if pair.is_some() {
            self.high = None;
        } else if (0xd800..0xdc00).contains(&code) {
            self.end_pair();
            self.high = Some(code);
            return;
        }
        let character = pair.or(char::from_u32(code.into())).unwrap_or(char::REPLACEMENT_CHARACTER);
        self.add(character.encode_utf8(&mut [0; 4]).as_bytes());
    }

    fn end_pair(&mut self) {
        if self.high.take().is_some() && self.is_kept {
            self.keep("\u{fffd}".as_bytes());
        }
    }

    fn keep(&mut self, bytes: &[u8]) {
        let room = Text::LONGEST + 1 - self.start.len();
        self.start.extend_from_slice(&bytes[..bytes.len().min(room)]);
        self.characters += Text::count_characters(bytes);
    }

    /// Its bytes, or 0 if it is a file in Base64.
    pub fn text_length(&self) -> u64 {
        if self.length < SHORTEST_BLOB || self.is_prose { self.length } else { 0 }
    }

    pub fn finish(&mut self) -> &[u8] {
        self.end_pair();
        &self.start
    }

    pub fn value(&mut self, is_string: bool) -> Value {
        self.end_pair();
        match self.start.as_slice() {
            start if is_string => Value::Text(Text::new(start, self.characters)),
            b"null" => Value::Null,
            b"true" => Value::Bool(true),
            b"false" => Value::Bool(false),
            start => Value::Number(Text::new(start, self.characters)),
        }
    }

    #[cfg(test)]
    pub fn capacity(&self) -> usize {
        self.start.capacity()
    }
}
