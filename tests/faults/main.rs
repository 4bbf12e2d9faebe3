//! A seeded run of calls and faults against the real program, with an audit of its promises. See README.md.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "a test fails by panicking")]

mod admin;
mod audit;
mod books;
mod caller;
mod catalog;
mod chaos;
mod history;
mod http;
mod node;
mod operator;
mod parking;
mod power;
mod rounds;
#[allow(dead_code, reason = "the gateway's tests use the rest")]
mod support;
mod tally;
mod traffic;
mod upstream;
mod wording;
mod world;

use rounds::Size;
use support::Store;
use tokio::task::LocalSet;

#[tokio::test]
async fn sqlite() {
    LocalSet::new().run_until(rounds::run(Store::Sqlite, Size { kills: 10, calls: 5000 })).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres() {
    LocalSet::new().run_until(rounds::run(Store::Postgres, Size { kills: 6, calls: 2000 })).await;
}
