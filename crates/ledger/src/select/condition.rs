use std::fmt;

use compact_str::{CompactString, ToCompactString};

use super::request::fold;
use super::{Doubt, Field, Selector, Text, Value};

#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    pub selector: Selector,
    /// Any of these. If it is empty, any value but `null` and `false`.
    pub equals: Vec<Expected>,
}

/// One value that a condition accepts.
#[derive(Clone, Debug, PartialEq)]
pub struct Expected {
    kind: Kind,
    /// Without the `*` of a prefix.
    text: CompactString,
    folded: CompactString,
    /// What `text` is to a server that takes it for a number.
    number: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Text,
    Prefix,
    Number,
    Bool,
}

/// How a request compares with a condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fit {
    Yes,
    No,
    /// It holds, but an upstream might see it otherwise.
    UnsureYes(Doubt),
    UnsureNo(Doubt),
    /// The request is wrong, whichever route it would take.
    Invalid(Doubt),
}

impl Condition {
    pub fn holds(&self, value: &Value) -> bool {
        if self.equals.is_empty() {
            return !matches!(value, Value::Null | Value::Bool(false));
        }
        self.equals.iter().any(|expected| expected.matches(value, self.is_typed()))
    }

    /// If only a string that folds to one of a few texts can match it or resemble it, those texts.
    pub(super) fn exact_texts(&self) -> Option<impl Iterator<Item = &CompactString>> {
        let is_exact = self.is_typed()
            && !self.equals.is_empty()
            && self.equals.iter().all(|own| own.kind == Kind::Text);
        is_exact.then(|| self.equals.iter().map(|expected| &expected.folded))
    }

    /// Only JSON has numbers and booleans. Elsewhere they are text.
    fn is_typed(&self) -> bool {
        matches!(self.selector, Selector::Json(_))
    }

    pub(super) fn fit(&self, field: &Field) -> Fit {
        match (field.doubt(), field.value_anywhere()) {
            // The part that cannot be read is another one, which might say otherwise.
            (Some(doubt @ Doubt::Unreadable(_)), Some(value)) if self.holds(value) => Fit::UnsureYes(doubt),
            (Some(doubt @ Doubt::Unreadable(_)), _) => Fit::UnsureNo(doubt),
            (Some(Doubt::Misplaced), Some(value))
                if self.holds(value) || self.might_hold(value, field, false) =>
            {
                Fit::UnsureNo(Doubt::Misplaced)
            }
            (Some(Doubt::Misplaced), _) | (None, None) => Fit::No,
            (Some(doubt), _) => Fit::Invalid(doubt),
            (None, Some(value)) if self.holds(value) => self.sureness_of_match(value, field),
            (None, Some(value)) if self.is_typed() && !self.expects_type_of(value) => {
                Fit::Invalid(Doubt::WrongType)
            }
            (None, Some(value)) if self.might_hold(value, field, self.is_typed()) => {
                Fit::UnsureNo(Doubt::NearMatch)
            }
            (None, Some(_)) => Fit::No,
        }
    }

    fn expects_type_of(&self, value: &Value) -> bool {
        self.equals.is_empty() || self.equals.iter().any(|expected| expected.has_type_of(value))
    }

    fn sureness_of_match(&self, value: &Value, field: &Field) -> Fit {
        let text = value.as_text().unwrap_or_default();
        let is_sure = if self.equals.is_empty() {
            !is_false_to_some(value, field)
        } else if self.equals.iter().any(|expected| expected.kind != Kind::Prefix && expected.text == text) {
            true
        } else if self.equals.iter().any(|expected| expected.is_prefix_of(text)) {
            // A server that makes a path of the value could be led out of the prefix.
            if text.contains("..") {
                return Fit::Invalid(Doubt::Spelling);
            }
            field.readings().len() == 1
        } else {
            plain_number(text).is_some()
        };
        if is_sure { Fit::Yes } else { Fit::UnsureYes(Doubt::NearMatch) }
    }

    /// For a value that does not hold as it stands.
    fn might_hold(&self, value: &Value, field: &Field, is_typed: bool) -> bool {
        match value {
            Value::Text(Text { is_cut: true, .. }) | Value::List { .. } | Value::Object => true,
            _ => self.equals.iter().any(|expected| expected.resembles(field.readings(), is_typed)),
        }
    }
}

/// Whether a server that tests the value for truth, in any common language, may find it false.
fn is_false_to_some(value: &Value, field: &Field) -> bool {
    let is_false = |text: &CompactString| {
        matches!(text.as_str(), "" | "false" | "f" | "no" | "n" | "off" | "null" | "none" | "undefined")
            || text.parse().is_ok_and(|number: f64| number.abs() < 1.0)
    };
    matches!(value, Value::List { items: 0 } | Value::Object) || field.readings().iter().any(is_false)
}

impl Expected {
    /// A `*` at the end makes it a prefix.
    pub fn text(text: &str) -> Self {
        match text.strip_suffix('*') {
            Some(prefix) => Self { number: None, ..Self::new(Kind::Prefix, prefix.into()) },
            None => Self::new(Kind::Text, text.into()),
        }
    }

    pub fn number(number: f64) -> Self {
        Self::new(Kind::Number, number.to_string().into())
    }

    pub fn bool(flag: bool) -> Self {
        Self::new(Kind::Bool, flag.to_compact_string())
    }

    fn new(kind: Kind, text: CompactString) -> Self {
        let number = text.parse().ok().filter(|number: &f64| number.is_finite());
        Self { kind, folded: fold(&text), number, text }
    }

    fn has_type_of(&self, value: &Value) -> bool {
        matches!(
            (self.kind, value),
            (Kind::Text | Kind::Prefix, Value::Text(_))
                | (Kind::Number, Value::Number(_))
                | (Kind::Bool, Value::Bool(_))
        )
    }

    fn is_prefix_of(&self, text: &str) -> bool {
        self.kind == Kind::Prefix && text.starts_with(self.text.as_str())
    }

    fn matches(&self, value: &Value, is_typed: bool) -> bool {
        let Some(text) = value.as_text().filter(|_| !is_typed || self.has_type_of(value)) else {
            return false;
        };
        match self.kind {
            Kind::Prefix => self.is_prefix_of(text),
            Kind::Number => text.parse().ok() == self.number,
            Kind::Text | Kind::Bool => self.text == text,
        }
    }

    /// Whether a lenient server might take one of `readings` for this value.
    fn resembles(&self, readings: &[CompactString], is_typed: bool) -> bool {
        readings.iter().any(|text| match (self.kind, self.number, self.folded.as_str()) {
            (Kind::Prefix, _, prefix) => text.starts_with(prefix),
            (_, _, folded) if text == folded => true,
            (Kind::Text | Kind::Bool, ..) if is_typed => false,
            // Servers round, truncate and wrap numbers, and read `010` as 8.
            (_, Some(own), _) => plain_number(text).is_none_or(|other| (own - other).abs() < 1.0),
            (_, _, "true") => !matches!(text.as_str(), "false" | "0"),
            (_, _, "false") => text != "true",
            _ => false,
        })
    }
}

/// A number that every server reads alike: small, in decimal, and with no exponent or leading zero.
fn plain_number(text: &str) -> Option<f64> {
    let digits = text.strip_prefix('-').unwrap_or(text);
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, "0"));
    let is_digits =
        |part: &str| (1..=9).contains(&part.len()) && part.bytes().all(|byte| byte.is_ascii_digit());
    let is_plain = is_digits(whole) && is_digits(fraction) && (whole == "0" || !whole.starts_with('0'));
    text.parse().ok().filter(|_| is_plain)
}

/// As the config has it.
impl fmt::Display for Expected {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{}", self.text, if self.kind == Kind::Prefix { "*" } else { "" })
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.selector.name())?;
        for (index, expected) in self.equals.iter().enumerate() {
            write!(formatter, "{}{expected}", if index == 0 { " = " } else { " | " })?;
        }
        Ok(())
    }
}

impl serde::Serialize for Expected {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match (self.kind, self.text.parse::<i64>(), self.number) {
            (Kind::Bool, ..) => serializer.serialize_bool(self.text == "true"),
            (Kind::Number, Ok(whole), _) => serializer.serialize_i64(whole),
            (Kind::Number, _, Some(number)) => serializer.serialize_f64(number),
            _ => serializer.collect_str(self),
        }
    }
}
