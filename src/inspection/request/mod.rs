//! Reads a request for the selectors of the routes that it may take.
//!
//! The upstream's parser is not ours, so each value comes with any reason to doubt that it would read the same.

mod body;
mod form;
mod inspector;
mod lookup;
mod multipart;
mod parameters;
#[cfg(test)]
mod properties;
#[cfg(test)]
mod tests;

pub use inspector::{Inspected, Needs, RequestInspector};
