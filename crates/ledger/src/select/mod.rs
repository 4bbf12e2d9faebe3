//! Selectors and conditions: what a request or a response must say for a rule to apply.

mod choice;
mod condition;
mod doubt;
mod request;
mod selector;
mod shortlist;
mod value;

pub use choice::choose;
pub use condition::{Condition, Expected};
pub use doubt::{Doubt, Unclear};
pub use request::{Field, RequestFacts};
pub use selector::{Pointer, Selector};
pub use shortlist::Shortlist;
pub use value::{Text, Value};
