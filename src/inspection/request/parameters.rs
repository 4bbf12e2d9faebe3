//! The named values of a query or a form.

use compact_str::CompactString;
use paystile_ledger::{Doubt, Text, Value};
use percent_encoding::percent_decode;

use crate::inspection::names::Sent;

/// Express and PHP ignore the parameters after this many.
pub const MOST_READ_BY_ALL: usize = 1000;

pub const MOST_PARAMETERS: usize = 10_000;
pub const TOO_MANY: Doubt = Doubt::Unreadable("the request has over 10,000 parameters");

/// What one place in a request says of a name.
#[derive(Clone, Default)]
pub struct Sighting {
    pub value: Option<Value>,
    pub doubt: Option<Doubt>,
}

pub struct Parameter<'a> {
    name: CompactString,
    sent: Sent,
    value: Content<'a>,
}

#[derive(Clone, Copy)]
pub enum Content<'a> {
    UrlEncoded(&'a [u8]),
    Plain(&'a [u8]),
    /// Servers disagree on whether the parameter is there, or on what it says.
    Unclear,
}

impl<'a> Parameter<'a> {
    pub fn new(name: &[u8], value: Content<'a>) -> Self {
        let name = CompactString::from_utf8_lossy(name);
        Self { sent: Sent::new(&name), name, value }
    }

    fn read(&self) -> Sighting {
        let text = match self.value {
            Content::Plain(bytes) => str::from_utf8(bytes).is_ok().then(|| Text::whole(bytes)),
            // IIS and ASP.NET decode `%uXXXX`.
            Content::UrlEncoded(bytes) if !has_unicode_escape(bytes) => {
                count_characters(decode(bytes)).map(|characters| {
                    Text::new(&Vec::from_iter(decode(bytes).take(Text::LONGEST + 1)), characters)
                })
            }
            _ => None,
        };
        Sighting { doubt: text.is_none().then_some(Doubt::Spelling), value: text.map(Value::Text) }
    }
}

/// `None` unless the bytes are UTF-8. They are checked a piece at a time, since they may be most of a body.
fn count_characters(bytes: impl Iterator<Item = u8>) -> Option<u64> {
    const PIECE: usize = 4096;
    let count = |piece: &[u8]| str::from_utf8(piece).ok().map(|text| text.chars().count() as u64);
    let (mut characters, mut piece) = (0, Vec::new());
    for byte in bytes {
        let starts_character = byte & 0xc0 != 0x80;
        if piece.len() >= PIECE && (starts_character || piece.len() > 2 * PIECE) {
            characters += count(&piece)?;
            piece.clear();
        }
        piece.push(byte);
    }
    Some(characters + count(&piece)?)
}

/// `folded` is `name` after `names::fold`.
pub fn find(parameters: &Result<Vec<Parameter<'_>>, Doubt>, name: &str, folded: &str) -> Sighting {
    let parameters = match parameters {
        Ok(parameters) => parameters.iter(),
        Err(doubt) => return Sighting { value: None, doubt: Some(*doubt) },
    };
    let mut named = parameters.filter(|parameter| {
        // A name in another encoding could be any name that is not ASCII.
        let is_undecoded = !name.is_ascii() && parameter.name.contains(char::REPLACEMENT_CHARACTER);
        parameter.name == name || parameter.sent.resembles(folded) || is_undecoded
    });
    let Some(first) = named.next() else { return Sighting::default() };
    let doubt = match named.next() {
        Some(second) if first.name == second.name => Doubt::Repeated,
        None if first.name == name => return first.read(),
        _ => Doubt::SimilarName,
    };
    Sighting { doubt: Some(doubt), ..first.read() }
}

pub fn decode(encoded: &[u8]) -> impl Iterator<Item = u8> {
    let words = encoded.split(|&byte| byte == b'+');
    words.flat_map(|word| [b' '].into_iter().chain(percent_decode(word))).skip(1)
}

pub fn has_unicode_escape(encoded: &[u8]) -> bool {
    memchr::memchr_iter(b'%', encoded).any(|at| matches!(encoded.get(at + 1), Some(b'u' | b'U')))
}
