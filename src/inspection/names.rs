//! Which names of members and parameters a lenient server may take for one another.

use compact_str::CompactString;

/// Go, .NET and many frameworks ignore letter case, and some ignore separators too. PHP and Rack drop spaces and
/// brackets, and some JSON parsers drop what they cannot decode.
pub fn fold(name: &str) -> CompactString {
    let is_ignored = |c: &char| {
        matches!(c, '_' | '-' | '.' | '[' | ']' | '\\' | '\u{feff}' | '\u{fffd}')
            || c.is_whitespace()
            || c.is_control()
    };
    // Members such as `_id` often stand beside `id`.
    let letters =
        name.starts_with('_').then_some('_').into_iter().chain(name.chars().filter(|c| !is_ignored(c)));
    if name.is_ascii() {
        return letters.map(|c| c.to_ascii_lowercase()).collect();
    }
    letters.flat_map(char::to_uppercase).filter_map(|upper| upper.to_lowercase().next()).collect()
}

/// A name as it was sent.
pub struct Sent {
    whole: CompactString,
    /// C ends a name at a NUL, `name[]` makes a list of `name`, and Express reads `[name]x` as `name`.
    start: Option<CompactString>,
}

impl Sent {
    pub fn new(name: &str) -> Self {
        let start = name.trim_start_matches(['[', ']']).split_once(['\0', '[', ']']);
        Self { whole: fold(name), start: start.map(|(start, _)| fold(start)) }
    }

    /// `folded` comes from [`fold`].
    pub fn resembles(&self, folded: &str) -> bool {
        !folded.is_empty() && (self.whole == folded || self.start.as_deref() == Some(folded))
    }
}
