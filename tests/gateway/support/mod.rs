//! The harness. Start at [`setup`], and at [`Gateway::builder`] for anything less usual.

mod admin;
mod answer;
mod certificate;
mod database;
mod database_relay;
mod gateway;
mod killable;
mod limits;
mod opensearch;
mod pgbouncer;
mod postgres;
mod process;
mod protection;
mod raw;
mod redis;
mod reply;
mod socket;
pub mod stripe;
mod switch;
mod upstream;
mod wait;
mod wire;

pub use std::time::Duration;

pub use admin::Customer;
pub use answer::{Answer, Fetch, Stream, assert_fields, column, text};
pub use certificate::Certificate;
pub use database::{Database, Store, connect};
pub use database_relay::DatabaseRelay;
pub use futures_util::future::join_all;
pub use gateway::{ADMIN_TOKEN, Gateway, http_client};
pub use killable::Killable;
pub use limits::FAR_FUTURE;
pub use opensearch::{IndexRelay, Line, OpenSearch};
pub use pgbouncer::PgBouncer;
pub use process::{Output, Process, paystile, run, with_ulimit};
pub use raw::RawClient;
pub use redis::Redis;
pub use reply::{Gate, Reply};
pub use reqwest::Method;
pub use serde_json::{Value, json};
pub use socket::SocketUpstream;
pub use switch::Switch;
pub use upstream::{DeadPort, Request, Upstream};
pub use wait::{PATIENCE, eventually, millis, sleep, wait_for, within_patience};

/// A gateway with `config` laid over the usual one, its upstream, and a customer with 100 credits.
pub async fn setup(store: Store, config: &str) -> (Gateway, Upstream, Customer) {
    let upstream = Upstream::start().await;
    let gateway = Gateway::builder(&upstream.url).store(store).config(config).start().await;
    let customer = gateway.customer(100).await;
    (gateway, upstream, customer)
}

/// Makes two tests of each `async fn(Store)`: `name::sqlite` and `name::postgres`.
macro_rules! on_each_store {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            #[tokio::test]
            async fn sqlite() {
                super::$name($crate::support::Store::Sqlite).await;
            }

            #[tokio::test]
            #[ignore = "needs PostgreSQL"]
            async fn postgres() {
                super::$name($crate::support::Store::Postgres).await;
            }
        }
    )+};
}
pub(crate) use on_each_store;
