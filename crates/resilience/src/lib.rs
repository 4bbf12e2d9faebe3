#![doc = include_str!("../README.md")]
#![warn(missing_docs)]

mod breaker;
mod budget;
mod bulkhead;
mod layer;
mod retry;
mod setting;
mod threads;

pub use breaker::{BreakerConfig, BreakerPermit, BreakerState, CircuitBreaker, CircuitOpen};
pub use budget::Budget;
pub use bulkhead::{Bulkhead, BulkheadFull, BulkheadSlot};
pub use layer::{
    BoxError, BreakerLayer, BreakerService, BudgetLayer, BudgetService, BulkheadLayer, BulkheadService,
    Classifier, Error, HoldSlot, Outcome, ResilienceLayer, ResilienceService, ResponseFuture, RetryLayer,
    RetryService, SlotBody, TimeoutLayer, TimeoutService, UntilBodyEnds, UntilResponse,
};
pub use retry::RetryPolicy;
pub use setting::InvalidSetting;
pub use threads::DedicatedThreads;
