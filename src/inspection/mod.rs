//! Finds what selectors name in requests and responses, in bounded memory. The ledger decides what it costs.

mod json;
mod memory;
mod names;
pub mod openai;
mod request;
mod response;
mod tree;

pub use memory::{Buffer, InspectionMemory};
pub use request::{Inspected, Needs, RequestInspector};
pub use response::ResponseInspector;
