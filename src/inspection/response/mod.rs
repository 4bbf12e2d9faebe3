//! What a route reads from its responses: the figures of its units, and its `free_if`.

mod events;
mod inspector;
#[cfg(test)]
mod properties;
mod reading;
#[cfg(test)]
mod tests;

pub use inspector::ResponseInspector;
