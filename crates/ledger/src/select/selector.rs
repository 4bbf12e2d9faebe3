use std::fmt;

/// Names a value in a request or a response.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Selector {
    /// Alternatives, of which there is at least one.
    Json(Vec<Pointer>),
    /// In lower case.
    Header(String),
    Query(String),
    /// A text field of a URL-encoded or multipart form.
    Form(String),
}

/// A JSON Pointer (RFC 6901).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pointer(String);

impl Selector {
    /// For pointers that are written in the program.
    pub fn json(pointers: &[&str]) -> Self {
        Self::Json(pointers.iter().map(|&text| Pointer(text.to_owned())).collect())
    }

    /// The config key that gives such a selector.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Json(_) => "json",
            Self::Header(_) => "header",
            Self::Query(_) => "query",
            Self::Form(_) => "form",
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Json(pointers) => pointers.first().map_or("", Pointer::as_str),
            Self::Header(name) | Self::Query(name) | Self::Form(name) => name,
        }
    }

    pub fn pointers(&self) -> &[Pointer] {
        if let Self::Json(pointers) = self { pointers } else { &[] }
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = match self {
            Self::Json(_) => "the JSON body",
            Self::Header(_) => "the headers",
            Self::Query(_) => "the query",
            Self::Form(_) => "the form",
        };
        write!(formatter, "`{}` in {place}", self.name())
    }
}

impl Pointer {
    /// In bytes.
    const LONGEST_KEY: usize = 128;

    pub fn parse(text: &str) -> Result<Self, String> {
        if !text.is_empty() && !text.starts_with('/') {
            return Err(r#"expected a JSON Pointer, such as "/usage/total_tokens""#.into());
        }
        if text.split('~').skip(1).any(|rest| !rest.starts_with(['0', '1'])) {
            return Err("in a JSON Pointer, write a key's `~` as `~0` and its `/` as `~1`".into());
        }
        if text.split('/').any(|key| key.len() > Self::LONGEST_KEY) {
            return Err(format!("a key in a JSON Pointer is at most {} bytes long", Self::LONGEST_KEY));
        }
        Ok(Self(text.to_owned()))
    }

    /// The pointer to a member of the outermost object.
    pub fn to_member(key: &str) -> Self {
        Self(format!("/{}", key.replace('~', "~0").replace('/', "~1")))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn keys(&self) -> impl Iterator<Item = String> {
        self.0.split('/').skip(1).map(|key| key.replace("~1", "/").replace("~0", "~"))
    }
}
