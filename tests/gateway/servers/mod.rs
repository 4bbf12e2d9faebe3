//! An upstream with several servers.

mod balance;
mod failover;
mod health;

use crate::support::*;

/// With a customer who has plenty of credits.
async fn start(urls: &[&str], config: &str) -> (Gateway, Customer) {
    let gateway = Gateway::builder(urls[0]).servers(urls).config(config).start().await;
    let customer = gateway.customer(1_000_000).await;
    (gateway, customer)
}

/// One field of each server.
async fn servers(gateway: &Gateway, field: &str) -> Vec<Value> {
    column(gateway.upstream_status().await["servers"].as_array().unwrap(), field)
}

async fn wait_for_health(gateway: &Gateway, healthy: &[bool]) {
    eventually(&format!("the health {healthy:?}"), async || servers(gateway, "healthy").await == healthy)
        .await;
}

/// Makes calls one after another, which must succeed.
async fn call(gateway: &Gateway, customer: &Customer, count: usize) {
    for _ in 0..count {
        gateway.post(customer, "/", json!({})).await.json(200);
    }
}
