//! What was read from a request.

use std::sync::Arc;

use compact_str::CompactString;
use smallvec::SmallVec;

use super::{Doubt, Selector, Value};

#[derive(Clone, Debug, Default)]
pub struct RequestFacts {
    pub selectors: Arc<[Selector]>,
    /// One for each selector.
    pub fields: Vec<Field>,
    /// `None` if the body is compressed.
    pub body_length: Option<u64>,
    /// The bytes of text in a model's prompt.
    pub prompt_length: u64,
}

/// What one selector found in a request.
#[derive(Clone, Debug, Default)]
pub struct Field {
    value: Option<Value>,
    doubt: Option<Doubt>,
    /// The texts that a lenient server might take the value for.
    readings: SmallVec<[CompactString; 1]>,
}

impl RequestFacts {
    pub fn field(&self, selector: &Selector) -> Option<&Field> {
        self.selectors.iter().zip(&self.fields).find(|(own, _)| *own == selector).map(|(_, field)| field)
    }
}

impl Field {
    /// With [`Doubt::Misplaced`], `value` is the one that was found elsewhere.
    pub fn new(value: Option<Value>, doubt: Option<Doubt>) -> Self {
        let mut readings = SmallVec::new();
        if let Some(text) = value.as_ref().and_then(Value::as_text) {
            readings.push(fold(text));
            // Some servers split a value into a list, and C stops at a NUL.
            if text.contains(SEPARATORS) {
                readings.extend(text.split(SEPARATORS).map(fold));
            }
        }
        Self { value: value.filter(|value| *value != Value::Null), doubt, readings }
    }

    /// `None` if it is absent or null.
    pub fn value(&self) -> Option<&Value> {
        self.value.as_ref().filter(|_| self.doubt != Some(Doubt::Misplaced))
    }

    pub fn doubt(&self) -> Option<Doubt> {
        self.doubt
    }

    pub(super) fn value_anywhere(&self) -> Option<&Value> {
        self.value.as_ref()
    }

    /// The folded text of a string that can be read in no other way.
    pub(super) fn only_reading(&self) -> Option<&CompactString> {
        match (&self.value, self.doubt, self.readings.as_slice()) {
            (Some(Value::Text(text)), None, [only]) if !text.is_cut => Some(only),
            _ => None,
        }
    }

    pub(super) fn readings(&self) -> &[CompactString] {
        &self.readings
    }
}

const SEPARATORS: [char; 3] = [',', ';', '\0'];

/// Removes what lenient servers ignore: letter case, characters that they cannot decode, and padding or quotes at
/// either end.
pub(super) fn fold(text: &str) -> CompactString {
    let is_padding = |c: char| c.is_whitespace() || c.is_control() || "\"'\u{feff}\u{fffd}".contains(c);
    let text = text.trim_matches(is_padding);
    if text.is_ascii() {
        let mut folded = CompactString::new(text);
        folded.make_ascii_lowercase();
        return folded;
    }
    // Through upper case, so that `ſ` becomes `s` and `ı` becomes `i`, as they do in Go and Java.
    let letters = text.chars().filter(|&c| c != char::REPLACEMENT_CHARACTER);
    letters.flat_map(char::to_uppercase).filter_map(|upper| upper.to_lowercase().next()).collect()
}
