//! WebSockets: what they cost, and what ends them.

mod books;
mod crashes;
mod handshakes;
mod holds;
mod keys;
mod lifetime;
mod outages;
mod periods;
mod units;

use crate::support::*;

const ROUTES: &str = r#"
    [[routes]]
    name = "flat"
    path = "/flat"
    price = 10
    websocket = {}

    [[routes]]
    name = "hourly"
    path = "/hourly"
    price = 10
    websocket = { credits = 5, per = "1h" }

    [[routes]]
    name = "timed"
    path = "/timed"
    price = 10
    websocket = { credits = 5, per = "1s" }

    [[routes]]
    name = "metered"
    path = "/metered"
    price = 1
    cost = 2
    websocket = {}
    metered = { max = 50, units = [{ name = "words", json = "/words", credits = 1, per = 10 }] }

    [[routes]]
    name = "plain"
    path = "/plain"
    price = 10
"#;

/// As [`setup`], with `config` laid over [`ROUTES`].
async fn start(store: Store, config: &str) -> (Gateway, SocketUpstream, Customer) {
    let upstream = SocketUpstream::start().await;
    let gateway = Gateway::builder(&upstream.url).store(store).config(ROUTES).config(config).start().await;
    let customer = gateway.customer(100).await;
    (gateway, upstream, customer)
}

/// A message of which every ten words cost 1 on `/metered`.
fn words(count: u64) -> String {
    json!({"words": count}).to_string()
}

/// The row of the customer's newest call, once that has been charged at least this much.
async fn wait_for_charge(gateway: &Gateway, customer: &Customer, credits: u64) -> Value {
    wait_for(&format!("a charge of {credits}"), async || {
        gateway.rows(customer).await.into_iter().next().filter(|row| row["charged"].as_u64() >= Some(credits))
    })
    .await
}
