use compact_str::CompactString;

/// What a selector found. It takes little memory, however large the original is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    Null,
    Bool(bool),
    /// As it was written.
    Number(Text),
    /// A JSON string, or any value of a header, a query or a form.
    Text(Text),
    List {
        items: u64,
    },
    Object,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Text {
    /// All of the text, unless it `is_cut`.
    pub start: CompactString,
    pub is_cut: bool,
    pub characters: u64,
}

impl Text {
    /// How many bytes are kept.
    pub const LONGEST: usize = 1024;

    /// `start` may hold more or less than is kept. It is the whole text unless it is longer than that.
    pub fn new(start: &[u8], characters: u64) -> Self {
        let kept = &start[..start.len().min(Self::LONGEST)];
        Self { start: CompactString::from_utf8_lossy(kept), is_cut: kept.len() < start.len(), characters }
    }

    pub fn whole(bytes: &[u8]) -> Self {
        Self::new(bytes, Self::count_characters(bytes))
    }

    /// How many characters begin in a piece of UTF-8.
    pub fn count_characters(bytes: &[u8]) -> u64 {
        bytes.iter().filter(|&&byte| byte & 0xc0 != 0x80).count() as u64
    }
}

impl Value {
    /// A string, a number or a boolean, as a query would spell it.
    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Bool(flag) => Some(if *flag { "true" } else { "false" }),
            Self::Number(text) | Self::Text(text) => Some(&text.start),
            Self::Null | Self::List { .. } | Self::Object => None,
        }
    }
}
