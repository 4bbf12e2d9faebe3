//! HTTP/1.1 to an upstream, in the task of the call that uses it. `head` and `body` parse, and do no I/O.

mod background;
mod body;
mod connection;
mod fault;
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
pub use fault::Fault;
pub use request::Request;
