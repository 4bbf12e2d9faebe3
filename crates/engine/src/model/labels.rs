//! Values from a request that its usage row keeps, to search and sum by.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

/// Values by name.
pub type Labels = BTreeMap<String, String>;

pub const MOST_LABELS: usize = 4;
const LONGEST_NAME: usize = 64;
const LONGEST_VALUE: usize = 128;

/// What a row may keep of `labels`. One NUL in one row would fail every search by label on PostgreSQL.
pub(crate) fn bounded(mut labels: Labels) -> Option<Labels> {
    while labels.len() > MOST_LABELS {
        labels.pop_last();
    }
    for value in labels.values_mut() {
        // A copy, so that the call does not keep the memory of a long value.
        *value = value.chars().filter(|character| !character.is_control()).take(LONGEST_VALUE).collect();
    }
    (!labels.is_empty()).then_some(labels)
}

/// A name that usage can be filtered and grouped by. Neither database takes it for a JSON path.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub struct LabelName(String);

impl LabelName {
    /// What comes before the name in a filter or a `group_by`.
    pub const PREFIX: &str = "label.";

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for LabelName {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let is_plain =
            name.chars().all(|character| character.is_ascii_alphanumeric() || "_-.".contains(character));
        if is_plain && (1..=LONGEST_NAME).contains(&name.len()) {
            Ok(Self(name.to_owned()))
        } else {
            Err("must name a label with 1 to 64 ASCII letters, digits, `_`, `-` and `.`")
        }
    }
}

impl fmt::Display for LabelName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{}", Self::PREFIX, self.0)
    }
}
