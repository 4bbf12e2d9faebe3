//! Picks numbers out of JSON documents as their bytes pass.
//!
//! Streaming parsers keep each string whole, and one string can be most of a body. This keeps only short
//! tokens on a pointer's way, and counts the nesting elsewhere. It follows structure and does not validate.

use std::sync::Arc;

use compact_str::ToCompactString;
use memchr::memchr2;
use paystile_ledger::UnitCount;

use super::pointer::{LONGEST_KEY, NodeId, ROOT, Tree};

/// Room for the longest key with every byte escaped as `\u0000`.
const LONGEST_TOKEN: usize = 6 * LONGEST_KEY;

pub struct Scanner {
    tree: Arc<Tree>,
    state: State,
    /// The current token, cut one byte past the longest.
    token: Vec<u8>,
    /// The open containers that a pointer leads through.
    path: Vec<Container>,
    /// How many containers are open below those.
    off_path: u64,
    /// Where the next value is, if a pointer leads there.
    next: Option<NodeId>,
    /// The counts found so far, by unit. They take effect only when their document is complete.
    found: Vec<(usize, UnitCount)>,
}

#[derive(Clone, Copy)]
enum State {
    Between,
    /// In a number, `true`, `false` or `null`.
    Bare,
    Text,
    Escape,
}

enum Container {
    Object { node: NodeId, wants_key: bool },
    Array { node: NodeId, index: u64 },
}

impl Scanner {
    pub fn new(tree: Arc<Tree>) -> Self {
        let (token, path, found) = Default::default();
        Self { tree, state: State::Between, token, path, off_path: 0, next: Some(ROOT), found }
    }

    /// Forgets a document that was left open.
    pub fn restart(&mut self) {
        (self.state, self.off_path, self.next) = (State::Between, 0, Some(ROOT));
        self.token.clear();
        self.path.clear();
        self.found.clear();
    }

    /// Documents may follow one another, as in JSON Lines.
    pub fn feed(&mut self, mut data: &[u8], counts: &mut [Option<UnitCount>]) {
        while let Some(&byte) = data.first() {
            let used = match (self.state, byte) {
                (State::Text, b'"') => {
                    self.end_token(counts);
                    1
                }
                (State::Text, b'\\') => {
                    self.state = State::Escape;
                    self.keep(&[byte])
                }
                (State::Text, _) => self.keep(&data[..memchr2(b'"', b'\\', data).unwrap_or(data.len())]),
                (State::Escape, _) => {
                    self.state = State::Text;
                    self.keep(&[byte])
                }
                (State::Bare, _) if is_delimiter(byte) => {
                    self.end_token(counts);
                    0
                }
                (State::Between, _) if is_delimiter(byte) => {
                    self.delimit(byte, counts);
                    1
                }
                (State::Between | State::Bare, _) => {
                    self.state = State::Bare;
                    self.keep(&[byte])
                }
            };
            data = &data[used..];
        }
    }

    fn keep(&mut self, bytes: &[u8]) -> usize {
        if self.off_path == 0 {
            let room = LONGEST_TOKEN + 1 - self.token.len();
            self.token.extend_from_slice(&bytes[..bytes.len().min(room)]);
        }
        bytes.len()
    }

    fn delimit(&mut self, byte: u8, counts: &mut [Option<UnitCount>]) {
        match byte {
            b'"' => self.state = State::Text,
            b'{' | b'[' => match self.next.take() {
                None => self.off_path += 1,
                Some(node) if byte == b'{' => self.path.push(Container::Object { node, wants_key: true }),
                Some(node) => {
                    self.path.push(Container::Array { node, index: 0 });
                    self.next = self.tree.child(node, b"0");
                }
            },
            b'}' | b']' if self.off_path > 0 => self.off_path -= 1,
            b'}' | b']' => {
                self.path.pop();
                self.end_value(counts);
            }
            b',' if self.off_path == 0 => match self.path.last_mut() {
                Some(Container::Object { wants_key, .. }) => *wants_key = true,
                Some(Container::Array { node, index }) => {
                    *index += 1;
                    self.next = self.tree.child(*node, index.to_compact_string().as_bytes());
                }
                None => {}
            },
            _ => {}
        }
    }

    fn end_token(&mut self, counts: &mut [Option<UnitCount>]) {
        self.state = State::Between;
        if self.off_path > 0 {
            return;
        }
        if let Some(Container::Object { node, wants_key: wants_key @ true }) = self.path.last_mut() {
            *wants_key = false;
            self.next = if self.token.contains(&b'\\') {
                unescape(&self.token).and_then(|key| self.tree.child(*node, key.as_bytes()))
            } else {
                self.tree.child(*node, &self.token)
            };
        } else {
            if let Some((node, count)) = self.next.and_then(|node| Some((node, self.count()?))) {
                for unit in self.tree.units_at(node) {
                    self.found.retain(|&(earlier, _)| earlier != unit);
                    self.found.push((unit, count));
                }
            }
            self.end_value(counts);
        }
        self.token.clear();
    }

    /// A number in quotes counts too, since that is how Protocol Buffers write a 64-bit one.
    fn count(&self) -> Option<UnitCount> {
        let count = UnitCount::parse(str::from_utf8(&self.token).ok()?)?;
        Some(if self.token.len() > LONGEST_TOKEN { UnitCount::COUNTLESS } else { count })
    }

    fn end_value(&mut self, counts: &mut [Option<UnitCount>]) {
        self.next = self.path.is_empty().then_some(ROOT);
        if self.path.is_empty() {
            self.found.drain(..).for_each(|(unit, count)| counts[unit] = Some(count));
        }
    }

    #[cfg(test)]
    pub fn items_held(&self) -> usize {
        self.token.capacity() + self.path.capacity() + self.found.capacity()
    }
}

fn is_delimiter(byte: u8) -> bool {
    matches!(byte, b'"' | b'{' | b'}' | b'[' | b']' | b',' | b':') || byte.is_ascii_whitespace()
}

fn unescape(text: &[u8]) -> Option<String> {
    serde_json::from_slice(&[b"\"", text, b"\""].concat()).ok()
}
