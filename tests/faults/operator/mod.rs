//! What the operator and Stripe do. Each request is repeated until it is answered, and is kept in the history.

pub mod credits;
pub mod customers;
pub mod refunds;
pub mod stripe;
pub mod unknown;
