//! HTTP/1.1 to an upstream, in the task of the call that uses it. `head` and `body` parse, and do no I/O.

mod background;
mod body;
mod connection;
mod head;
#[cfg(test)]
mod properties;
mod request;
#[cfg(test)]
mod script;
#[cfg(test)]
mod tests;

pub use background::Background;
pub use connection::{Connection, Stream};
pub use request::Request;

/// Why an exchange cannot go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("the response is not valid HTTP")]
    Malformed,
    #[error("the connection or the upload ended too soon")]
    CutOff,
}
