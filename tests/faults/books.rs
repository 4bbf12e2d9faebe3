//! What the gateway's books say, read through the admin API.

use std::net::Ipv6Addr;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::admin::{get, list};
use crate::world::World;

#[derive(Debug, Deserialize)]
pub struct Row {
    pub id: String,
    pub time: Timestamp,
    pub customer_id: String,
    /// `None` once it is erased.
    pub client_ip: Option<Ipv6Addr>,
    pub path: String,
    pub route: String,
    pub status: u16,
    pub outcome: String,
    pub reason: Option<String>,
    pub charged: i64,
    pub forgiven: i64,
    pub refunded: i64,
}

impl Row {
    pub fn is_served(&self) -> bool {
        self.outcome == "served"
    }

    pub fn is_unconfirmed(&self) -> bool {
        self.reason.as_deref() == Some("unconfirmed")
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
    pub amount: Option<i64>,
    pub unearned: i64,
}

#[derive(Debug, Deserialize)]
pub struct Repayment {
    pub reference: String,
    pub credits: i64,
    pub amount: Option<i64>,
}

#[derive(Debug, Deserialize)]
pub struct Key {
    pub id: String,
    pub spent: Option<i64>,
    pub revoked_at: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Statement {
    pub customer_id: String,
    pub granted: Granted,
    pub borrowed: i64,
    pub charged: i64,
    pub expired: i64,
    pub closing: i64,
    pub forgiven: i64,
    pub repaid: i64,
    pub owed: i64,
    pub money: Money,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Granted {
    pub manual: i64,
    pub allowance: i64,
    pub payment: i64,
    pub refund: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct Money {
    pub sold: i64,
    pub earned: i64,
    pub expired: i64,
    pub returned: i64,
    pub closing: i64,
}

#[derive(Debug, Default, Deserialize)]
pub struct Standing {
    pub balance: i64,
    pub owed: i64,
}

#[derive(Debug, Deserialize)]
pub struct AuditRow {
    pub action: String,
    pub actor: Value,
    pub customer_id: Option<String>,
    pub details: Value,
}

/// One customer's books. An erased one has only its rows, grants and statement.
pub struct Account {
    pub rows: Vec<Row>,
    pub grants: Vec<Grant>,
    pub statement: Statement,
    pub standing: Standing,
    pub repayments: Vec<Repayment>,
    pub keys: Vec<Key>,
}

pub async fn account(world: &World, id: &str, is_erased: bool) -> Account {
    let usage = get(world, &format!("/v1/usage.csv?customer={id}")).await.body;
    let mut account = Account {
        rows: csv::Reader::from_reader(usage.as_bytes()).deserialize().map(Result::unwrap).collect(),
        grants: list(world, &format!("/v1/grants?customer={id}")).await,
        statement: statements(world, id).await.remove(0),
        standing: Standing::default(),
        repayments: Vec::new(),
        keys: Vec::new(),
    };
    if !is_erased {
        account.standing = get(world, &format!("/v1/customers/{id}")).await.json();
        account.repayments = list(world, &format!("/v1/customers/{id}/repayments?")).await;
        account.keys = list(world, &format!("/v1/customers/{id}/keys?")).await;
    }
    account
}

/// Over all time, for one customer or with `""` for all.
pub async fn statements(world: &World, customer: &str) -> Vec<Statement> {
    list(world, &format!("/v1/statements?from=2000-01-01&customer={customer}")).await
}

pub async fn audit_log(world: &World, from: Timestamp) -> Vec<AuditRow> {
    list(world, &format!("/v1/audit?from={from}")).await
}
