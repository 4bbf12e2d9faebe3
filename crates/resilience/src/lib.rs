//! Keeps a slow or failing dependency from taking its callers down.

#![warn(missing_docs)]

mod breaker;
mod budget;
mod bulkhead;
mod rate_limit;
mod retry;
mod setting;
mod threads;

pub use breaker::{BreakerConfig, BreakerPermit, BreakerState, CircuitBreaker, CircuitOpen};
pub use budget::Budget;
pub use bulkhead::{Bulkhead, BulkheadFull, BulkheadSlot};
pub use rate_limit::{RateDecision, RateLimit, RateState};
pub use retry::RetryPolicy;
pub use setting::InvalidSetting;
pub use threads::DedicatedThreads;
