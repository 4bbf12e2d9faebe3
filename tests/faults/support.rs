//! Processes, databases and Stripe's signature, from the harness of the gateway's tests.

#[path = "../gateway/support/database.rs"]
mod database;
#[path = "../gateway/support/database_relay.rs"]
mod database_relay;
#[path = "../gateway/support/postgres.rs"]
mod postgres;
#[path = "../gateway/support/process.rs"]
mod process;
#[path = "../gateway/support/stripe.rs"]
pub mod stripe;
#[path = "../gateway/support/wait.rs"]
mod wait;

pub use database::{Database, Store, connect, sqlite_file};
pub use database_relay::DatabaseRelay;
pub use process::{Process, paystile, run};
pub use wait::{PATIENCE, eventually, millis, sleep, wait_for, within_patience};
