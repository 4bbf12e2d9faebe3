//! Picks values out of JSON documents as their bytes pass.
//!
//! Streaming parsers keep each string whole, and one string can be most of a body. This keeps only short
//! tokens on a pointer's way, and counts the nesting elsewhere. It follows structure and does not validate.

mod document;
mod token;

use std::sync::Arc;

use compact_str::ToCompactString;
pub use document::{Document, Found};
use memchr::memchr2;
use paystile_ledger::{BYTES_PER_TOKEN, Value};
use token::Token;

use super::tree::{NodeId, ROOT, Tree};

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Response,
    /// Each item of an outermost array is a document.
    ArrayAsStream,
    /// Notes whatever another parser might read differently.
    Request,
}

pub struct Scanner {
    tree: Arc<Tree>,
    mode: Mode,
    state: State,
    token: Token,
    /// The open containers that a pointer leads to or through.
    path: Vec<Container>,
    /// How many containers are open below those.
    off_path: u64,
    /// Where the next or the current value is, if a pointer leads there.
    next: Option<NodeId>,
    document: Document,
    offset: usize,
    /// Of the current token.
    start: Mark,
    /// The bytes of text in all the string values so far.
    text_length: u64,
    /// What the last string added to that, in case it proves to be a key.
    last_string: u64,
    pub deepest: u64,
    pub is_array_stream: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Between,
    /// In a number, `true`, `false` or `null`.
    Bare,
    Text,
    Escape,
    /// In `\uXXXX`.
    Unicode {
        digits: u8,
        code: u16,
    },
}

/// Where a value began.
#[derive(Clone, Copy, Default)]
struct Mark {
    offset: usize,
    text_length: u64,
}

struct Container {
    node: NodeId,
    start: Mark,
    kind: Kind,
}

enum Kind {
    Object { wants_key: bool },
    Array { items: u64 },
}

impl Scanner {
    pub fn new(tree: Arc<Tree>, mode: Mode) -> Self {
        let mut token = Token::default();
        token.measures_text = tree.measures_text;
        Self {
            tree,
            mode,
            state: State::Between,
            token,
            path: Vec::new(),
            off_path: 0,
            next: Some(ROOT),
            document: Document::default(),
            offset: 0,
            start: Mark::default(),
            text_length: 0,
            last_string: 0,
            deepest: 0,
            is_array_stream: false,
        }
    }

    /// Forgets a document that was left open.
    pub fn restart(&mut self) {
        (self.state, self.off_path, self.next) = (State::Between, 0, Some(ROOT));
        self.path.clear();
        self.document.clear();
    }

    /// Whether no document is open.
    pub fn is_idle(&self) -> bool {
        self.state == State::Between && self.path.is_empty()
    }

    /// The bytes of text in the document that is open.
    pub fn open_text_length(&self) -> u64 {
        let before = self.path.first().map_or(self.text_length, |root| root.start.text_length);
        self.text_length.saturating_sub(before)
            + if self.state == State::Text { self.token.text_length() } else { 0 }
    }

    /// Documents may follow one another, as in JSON Lines. Each goes to `on_document` once it is complete.
    pub fn feed(&mut self, mut data: &[u8], on_document: &mut impl FnMut(&mut Document)) {
        while let Some(&byte) = data.first() {
            let mut used = 1;
            match self.state {
                State::Text => {
                    used = if self.token.is_ignored() { with_escapes(data) } else { without_escapes(data) };
                    self.token.add(&data[..used]);
                    match data.get(used) {
                        Some(b'"') => self.end_token(self.offset + used + 1, on_document),
                        Some(_) => self.state = State::Escape,
                        None => {}
                    }
                    used = data.len().min(used + 1);
                }
                State::Escape if byte == b'u' => self.state = State::Unicode { digits: 0, code: 0 },
                State::Escape => {
                    self.token.add_escape(byte);
                    self.state = State::Text;
                }
                State::Unicode { digits, code } => {
                    let digit = char::from(byte).to_digit(16);
                    self.state = match digit.map(|digit| code << 4 | digit as u16) {
                        Some(code) if digits < 3 => State::Unicode { digits: digits + 1, code },
                        code => {
                            self.token.add_code_unit(code.unwrap_or(0xfffd));
                            used = code.is_some().into();
                            State::Text
                        }
                    };
                }
                State::Bare if is_delimiter(byte) => {
                    self.end_token(self.offset, on_document);
                    used = 0;
                }
                State::Bare => self.token.add(&[byte]),
                State::Between => self.between(byte, on_document),
            }
            self.offset = self.offset.saturating_add(used);
            data = &data[used..];
        }
    }

    fn between(&mut self, byte: u8, on_document: &mut impl FnMut(&mut Document)) {
        match byte {
            b'"' => self.begin_token(State::Text),
            b':' => self.text_length -= std::mem::take(&mut self.last_string),
            b',' if self.off_path == 0 => {
                if let Some(Container { kind: Kind::Object { wants_key }, .. }) = self.path.last_mut() {
                    *wants_key = true;
                }
            }
            b'[' if self.mode == Mode::ArrayAsStream && self.path.is_empty() => self.is_array_stream = true,
            b'{' => self.open(Kind::Object { wants_key: true }),
            b'[' => self.open(Kind::Array { items: 0 }),
            b'}' | b']' if self.off_path > 0 => self.off_path -= 1,
            b'}' | b']' => {
                let Some(Container { node, start, kind }) = self.path.pop() else { return };
                let value =
                    if let Kind::Array { items } = kind { Value::List { items } } else { Value::Object };
                self.end_value(Some((node, value)), start, self.offset + 1, on_document);
            }
            _ if is_delimiter(byte) => {}
            _ => {
                self.begin_token(State::Bare);
                self.token.add(&[byte]);
            }
        }
    }

    fn open(&mut self, kind: Kind) {
        if self.off_path == 0 {
            self.begin_value();
        }
        match self.next.take() {
            Some(node) => self.path.push(Container { node, start: self.start, kind }),
            None => self.off_path += 1,
        }
        self.deepest = self.deepest.max(self.off_path);
    }

    fn begin_token(&mut self, state: State) {
        self.state = state;
        if self.off_path > 0 {
            return self.token.begin(false);
        }
        self.begin_value();
        let is_wanted = match self.path.last() {
            Some(Container { node, kind: Kind::Object { wants_key: true }, .. }) => {
                self.tree.has_children(*node)
            }
            _ => self.next.is_some(),
        };
        self.token.begin(is_wanted);
    }

    fn begin_value(&mut self) {
        self.start = Mark { offset: self.offset, text_length: self.text_length };
        if let Some(Container { node, kind: Kind::Array { items }, .. }) = self.path.last_mut() {
            let item = || self.tree.child(*node, items.to_compact_string().as_bytes());
            self.next = self.tree.has_children(*node).then(item).flatten();
            *items += 1;
        }
    }

    fn end_token(&mut self, end: usize, on_document: &mut impl FnMut(&mut Document)) {
        let is_string = std::mem::replace(&mut self.state, State::Between) == State::Text;
        self.last_string = match self.mode {
            _ if is_string => self.token.text_length(),
            // A prompt may be a list of token ids.
            Mode::Request => BYTES_PER_TOKEN,
            Mode::Response | Mode::ArrayAsStream => 0,
        };
        self.text_length += self.last_string;
        if self.off_path > 0 {
            return;
        }
        if let Some(Container { node, kind: Kind::Object { wants_key: wants_key @ true }, .. }) =
            self.path.last_mut()
        {
            *wants_key = false;
            let key = self.token.finish();
            self.next = self.tree.child(*node, key);
            if self.mode == Mode::Request {
                self.document.check_key(&self.tree, *node, key, self.next);
            }
        } else {
            let found = self.next.map(|node| (node, self.token.value(is_string)));
            self.end_value(found, self.start, end, on_document);
        }
    }

    fn end_value(
        &mut self,
        found: Option<(NodeId, Value)>,
        start: Mark,
        end: usize,
        on_document: &mut impl FnMut(&mut Document),
    ) {
        if let Some((node, value)) = found {
            if self.mode == Mode::Request {
                self.document.check_container(&self.tree, node, &value);
            }
            let text_length = self.text_length.saturating_sub(start.text_length);
            self.document.add(Found { node, value, span: start.offset..end, text_length });
        }
        self.next = self.path.is_empty().then_some(ROOT);
        if self.path.is_empty() {
            on_document(&mut self.document);
            self.document.clear();
        }
    }

    #[cfg(test)]
    pub fn items_held(&self) -> usize {
        self.token.capacity() + self.path.capacity() + self.document.found.capacity()
    }
}

/// How much of `data` is a string's text, up to a quote or a backslash.
fn without_escapes(data: &[u8]) -> usize {
    memchr2(b'"', b'\\', data).unwrap_or(data.len())
}

/// The same, but past every backslash whose next byte is in `data`.
fn with_escapes(data: &[u8]) -> usize {
    let mut length = without_escapes(data);
    while let [b'\\', _, rest @ ..] = &data[length..] {
        length += 2 + without_escapes(rest);
    }
    length
}

fn is_delimiter(byte: u8) -> bool {
    matches!(byte, b'"' | b'{' | b'}' | b'[' | b']' | b',' | b':') || byte.is_ascii_whitespace()
}
