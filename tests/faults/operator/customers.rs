//! Making, editing and erasing customers, and changing their API keys.

use std::cell::RefMut;

use fastrand::Rng;
use serde_json::{Value, json};

use super::credits::Grant;
use crate::admin::{Answer, Staff};
use crate::catalog::PLANS;
use crate::history::{Customer, Edit, Key, Request};
use crate::world::World;

fn record(world: &World, customer: usize) -> RefMut<'_, Customer> {
    RefMut::map(world.history.borrow_mut(), |history| &mut history.customers[customer])
}

fn key_in(answer: Answer) -> Key {
    let answer = answer.expect(201);
    Key { id: answer.field("id"), secret: answer.field("key"), revocation: None }
}

/// No fault may be under way, since a repeat would make a second customer.
pub async fn add(world: &World, mut new: Customer, credits: i64, cap: Option<i64>) {
    let customer = world.history.borrow().customers.len();
    let ((plan, allowance), mut request) = (PLANS[customer % PLANS.len()], Request::sent_now());
    let body = json!({"name": "Customer", "plan": plan, "credit_limit": new.credit_limit});
    new.id = Staff::Root.ask(world, "POST", "/v1/customers", &body).await.field("id");
    let keys = format!("/v1/customers/{}/keys", new.id);
    new.keys.push(key_in(Staff::Support.ask(world, "POST", &keys, &json!({"cap": cap})).await));
    request.acknowledge(true);
    new.caps.extend(cap.map(|cap| (cap, Request { ..request })));
    new.edits.push(Edit { name: "Customer".into(), plan, contract: None, allowance, request });
    world.history.borrow_mut().customers.push(new);
    Grant::new(world, customer, credits, None).send(world).await;
}

/// Does nothing while another change is under way.
async fn one_at_a_time(world: &World, customer: usize, change: impl Future<Output = ()>) {
    if !std::mem::replace(&mut record(world, customer).is_being_changed, true) {
        change.await;
        record(world, customer).is_being_changed = false;
    }
}

/// Gives the customer another name, plan and price.
pub async fn edit(world: &World, customer: usize, rng: &mut Rng) {
    one_at_a_time(world, customer, async {
        let ((plan, allowance), price) = (rng.choice(PLANS).unwrap(), rng.i64(1..=3));
        let name = format!("{price}-{}", world.next_serial());
        let body = json!({"name": name, "external_id": name, "plan": plan, "prices": {"cheap": price}});
        record(world, customer).edits.push(Edit {
            name,
            plan,
            contract: Some(price),
            allowance,
            request: Request::sent_now(),
        });
        let path = format!("/v1/customers/{}", record(world, customer).id);
        Staff::Root.ask(world, "PATCH", &path, &body).await.expect(200);
        record(world, customer).edits.last_mut().unwrap().request.acknowledge(true);
        world.tally.count("customers: edited");
    })
    .await;
}

pub async fn raise_cap(world: &World, customer: usize, by: i64) {
    one_at_a_time(world, customer, async {
        let cap = record(world, customer).caps.last().unwrap().0 + by;
        record(world, customer).caps.push((cap, Request::sent_now()));
        let path = newest_key(world, customer);
        Staff::Support.ask(world, "PATCH", &path, &json!({"cap": cap})).await.expect(200);
        record(world, customer).caps.last_mut().unwrap().1.acknowledge(true);
        world.tally.count("keys: cap raised");
    })
    .await;
}

/// The old key is revoked once its callers have the new one.
pub async fn rotate_key(world: &World, customer: usize) {
    one_at_a_time(world, customer, async {
        let (path, old) = (newest_key(world, customer), record(world, customer).keys.len() - 1);
        let grace = json!({"grace": "24h"});
        let new = key_in(Staff::Support.ask(world, "POST", &format!("{path}/rotate"), &grace).await);
        record(world, customer).keys.push(new);
        record(world, customer).keys[old].revocation = Some(Request::sent_now());
        Staff::Support.ask(world, "DELETE", &path, &Value::Null).await.expect(204);
        record(world, customer).keys[old].revocation.as_mut().unwrap().acknowledge(true);
        world.tally.count("keys: rotated");
    })
    .await;
}

fn newest_key(world: &World, customer: usize) -> String {
    format!("/v1/keys/{}", record(world, customer).keys.last().unwrap().id)
}

pub async fn erase(world: &World, customer: usize) {
    record(world, customer).erasure = Some(Request::sent_now());
    let path = format!("/v1/customers/{}", record(world, customer).id);
    Staff::Root.ask(world, "DELETE", &path, &Value::Null).await.expect(204);
    record(world, customer).erasure.as_mut().unwrap().acknowledge(true);
    world.tally.count("customers: erased");
}
