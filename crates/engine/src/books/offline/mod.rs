//! Commands that work on a database directly, rather than through a running engine.

mod backup;
mod transfer;
mod verify;

pub use backup::{Restored, back_up, restore};
pub use transfer::move_to_postgres;
pub use verify::{Verification, verify};
