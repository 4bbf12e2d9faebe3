//! The ways in which an upstream might read a request differently from Paystile.

use super::Selector;

/// Each message continues a sentence that starts with a selector.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Doubt {
    #[error("is given more than once. Send it once")]
    Repeated,
    #[error("is also given, or only given, under a name that some servers take for it. Use its exact name")]
    SimilarName,
    #[error("is inside a list or a string where an object should be. Send one JSON object")]
    WrongContainer,
    #[error("has the wrong type")]
    WrongType,
    #[error("is written in a way that servers read differently. Send it as plain UTF-8 text")]
    Spelling,
    #[error("is also given elsewhere in the request, with another value. Send it in one place")]
    Contradicted,
    /// The value is absent, and another part of the request has a value of that name.
    #[error("is missing, and is given elsewhere in the request. Move it")]
    Misplaced,
    #[error("could be read as the value of another route. Send it exactly as documented")]
    NearMatch,
    #[error("cannot be read, because {0}")]
    Unreadable(&'static str),
}

/// Why a request cannot be priced with certainty.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{selector} {doubt}")]
pub struct Unclear<'a> {
    pub selector: &'a Selector,
    pub doubt: Doubt,
}
