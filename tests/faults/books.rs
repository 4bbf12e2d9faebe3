//! What the gateway's books say, read through the admin API.

use std::net::Ipv6Addr;

use serde::Deserialize;
use serde_json::Value;

use crate::admin::{get, list};
use crate::world::World;

#[derive(Debug, Deserialize)]
pub struct Row {
    pub id: String,
    pub client_ip: Ipv6Addr,
    pub route: String,
    pub status: u16,
    pub outcome: String,
    pub reason: Option<String>,
    pub charged: i64,
    pub forgiven: i64,
    pub refunded_at: Option<String>,
}

impl Row {
    pub fn is_served(&self) -> bool {
        self.outcome == "served"
    }
}

#[derive(Debug, Deserialize)]
pub struct Grant {
    pub id: String,
    pub kind: String,
    pub credits: i64,
    pub remaining: i64,
    pub expired: i64,
    pub reference: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Statement {
    pub customer_id: String,
    pub granted: Granted,
    pub charged: i64,
    pub expired: i64,
    pub closing: i64,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Granted {
    pub manual: i64,
    pub refund: i64,
}

/// One customer's books.
pub struct Account {
    pub rows: Vec<Row>,
    pub grants: Vec<Grant>,
    pub statement: Statement,
    pub balance: i64,
}

pub async fn account(world: &World, id: &str) -> Account {
    let usage = get(world, &format!("/v1/usage.csv?customer={id}")).await.body;
    Account {
        rows: csv::Reader::from_reader(usage.as_bytes()).deserialize().map(Result::unwrap).collect(),
        grants: list(world, &format!("/v1/grants?customer={id}")).await,
        statement: statements(world, id).await.remove(0),
        balance: get(world, &format!("/v1/customers/{id}")).await.json::<Value>()["balance"]
            .as_i64()
            .unwrap(),
    }
}

/// Over all time, for one customer or with `""` for all.
pub async fn statements(world: &World, customer: &str) -> Vec<Statement> {
    list(world, &format!("/v1/statements?from=2000-01-01&customer={customer}")).await
}
