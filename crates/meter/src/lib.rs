#![doc = include_str!("../README.md")]
#![warn(missing_docs, missing_debug_implementations)]

mod admit;
mod body;
mod customers;
mod error;
mod layer;
mod meter;
mod plan;
mod settle;
mod usage;

pub use admit::Caller;
pub use customers::{Key, NewCustomer};
pub use error::Error;
pub use layer::{MeterLayer, Metered};
pub use meter::{Builder, Meter};
pub use plan::{Overdraft, Plan};
pub use usage::{UsagePage, UsageQuery, UsageRow};
