//! The engine on SQLite, with a clock that the test moves.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod allowances;
mod caps;
mod labels;
mod shop;
mod statements;
mod steps_back;
