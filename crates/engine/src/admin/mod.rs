//! What operators and customers can do and read, whichever API or page they use.

pub mod backup;
pub mod customers;
pub mod grants;
pub mod import;
pub mod keys;
pub mod payments;
pub mod portal;
pub mod reports;
pub mod search_index;
pub mod statements;
mod text;
pub mod transfer;
mod upkeep;
pub mod verify;
