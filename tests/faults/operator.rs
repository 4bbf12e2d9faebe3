//! The operator's work: customers, grants, refunds and unknown outcomes.

use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use crate::admin::{insist, list};
use crate::books::Row;
use crate::caller::call_number;
use crate::catalog::GIVE_UP_AFTER;
use crate::history::{Customer, GrantRequest, Request};
use crate::support::sleep;
use crate::world::World;

pub async fn add_customer(world: &World, plan: &str, credits: i64) {
    let id =
        insist(world, "POST", "/v1/customers", &json!({"name": "Customer", "plan": plan})).await.field("id");
    let key = insist(world, "POST", &format!("/v1/customers/{id}/keys"), &json!({})).await.field("key");
    world.history.borrow_mut().customers.push(Customer { id, key });
    let customer = world.history.borrow().customers.len() - 1;
    Grant::new(world, customer, credits, None).send(world).await;
}

pub struct Grant {
    path: String,
    reference: String,
    body: Value,
}

impl Grant {
    pub fn new(world: &World, customer: usize, credits: i64, lasts: Option<Duration>) -> Self {
        let (reference, mut history) = (format!("grant-{}", world.next_serial()), world.history.borrow_mut());
        let expires = lasts.map(|lasts| Instant::now() + lasts);
        let expires_at = lasts.map(|lasts| jiff::Timestamp::now() + lasts);
        let request = GrantRequest { customer, credits, expires, request: Request::sent_now() };
        history.grants.insert(reference.clone(), request);
        let body = json!({"credits": credits, "reference": reference, "expires_at": expires_at});
        Self { path: format!("/v1/customers/{}/grants", history.customers[customer].id), reference, body }
    }

    /// Returns the grant's id, unless it was past its expiry when it arrived.
    pub async fn send(&self, world: &World) -> Option<String> {
        let answer = insist(world, "POST", &self.path, &self.body).await;
        match answer.status {
            200 | 201 => world.tally.count_if(answer.status == 200, "grants: repeated"),
            400 if answer.field("field") == "expires_at" => return None,
            _ => panic!("a grant was refused: {}", answer.body),
        }
        world
            .history
            .borrow_mut()
            .grants
            .get_mut(&self.reference)
            .unwrap()
            .request
            .acknowledge(answer.status);
        Some(answer.field("id"))
    }
}

pub async fn delete_grant(world: &World, id: &str) {
    world.history.borrow_mut().deletions.insert(id.to_owned(), Request::sent_now());
    let answer = insist(world, "DELETE", &format!("/v1/grants/{id}"), &Value::Null).await;
    assert_eq!(answer.status, 204, "promise 4: the grant {id} could not be deleted: {}", answer.body);
    world.history.borrow_mut().deletions.get_mut(id).unwrap().acknowledge(answer.status);
}

/// A refusal is left to the audit, which sees whether the row is there and was charged.
pub async fn refund(world: &World, id: &str) {
    world.history.borrow_mut().refunds.entry(id.to_owned()).or_insert_with(Request::sent_now);
    let answer = insist(world, "POST", &format!("/v1/usage/{id}/refund"), &json!({})).await;
    if answer.status == 201 || answer.field("code") == "already_refunded" {
        world.tally.count_if(answer.status != 201, "refunds: repeated");
        world.history.borrow_mut().refunds.get_mut(id).unwrap().acknowledge(answer.status);
    }
}

/// Tells the truth about each unknown call that no undo will settle. Returns how many were unknown.
pub async fn resolve_unknown(world: &World) -> usize {
    let unknown: Vec<Row> = list(world, "/v1/usage?outcome=unknown").await;
    if !unknown.is_empty() {
        // After this, none of their commands can still take effect.
        sleep(GIVE_UP_AFTER).await;
    }
    stream::iter(&unknown).for_each_concurrent(4, |row| resolve(world, row)).await;
    unknown.len()
}

async fn resolve(world: &World, row: &Row) {
    let happened = {
        let mut history = world.history.borrow_mut();
        let job = history.call(call_number(row.client_ip)).expect("an unknown row from an audited round").job;
        if job.route.undo {
            return;
        }
        let happened = !history.standing_effects(job.number).is_empty();
        history.confirmed.extend(happened.then(|| row.id.clone()));
        happened
    };
    let path = format!("/v1/usage/{}/resolve", row.id);
    let answer = insist(world, "POST", &path, &json!({"happened": happened})).await;
    assert!(matches!(answer.status, 200 | 409), "{path}: {}", answer.body);
    world.tally.count_if(answer.status == 200, "unknown: resolved by the operator");
}
