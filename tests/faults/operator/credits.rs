//! Grants and repayments.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::admin::Staff;
use crate::history::{GrantRequest, Request};
use crate::world::World;

pub struct Grant {
    path: String,
    reference: String,
    body: Value,
}

/// Two in three have one, which their credits seldom divide.
fn amount_for(credits: i64, serial: u64) -> Option<i64> {
    (!serial.is_multiple_of(3)).then_some(7 * credits + serial as i64 % 100)
}

impl Grant {
    pub fn new(world: &World, customer: usize, credits: i64, lasts: Option<Duration>) -> Self {
        let (serial, mut history) = (world.next_serial(), world.history.borrow_mut());
        let (reference, amount) = (format!("grant-{serial}"), amount_for(credits, serial));
        let expires = lasts.map(|lasts| Instant::now() + lasts);
        let expires_at = lasts.map(|lasts| jiff::Timestamp::now() + lasts);
        let request = GrantRequest { expires, ..GrantRequest::sent_now(customer, credits, amount) };
        history.grants.insert(reference.clone(), request);
        let body =
            json!({"credits": credits, "amount": amount, "reference": reference, "expires_at": expires_at});
        Self { path: format!("/v1/customers/{}/grants", history.customers[customer].id), reference, body }
    }

    /// Returns the grant's id, unless it was past its expiry when it arrived.
    pub async fn send(&self, world: &World) -> Option<String> {
        let answer = Staff::Finance.ask(world, "POST", &self.path, &self.body).await;
        match answer.status {
            200 | 201 => world.tally.count_if(answer.status == 200, "grants: repeated"),
            400 if answer.field("field") == "expires_at" => return None,
            _ => panic!("a grant was refused: {}", answer.body),
        }
        let mut history = world.history.borrow_mut();
        history.grants.get_mut(&self.reference).unwrap().request.acknowledge(answer.status == 201);
        Some(answer.field("id"))
    }
}

pub async fn delete_grant(world: &World, id: &str) {
    world.history.borrow_mut().deletions.insert(id.to_owned(), Request::sent_now());
    Staff::Finance.ask(world, "DELETE", &format!("/v1/grants/{id}"), &Value::Null).await.expect(204);
    world.history.borrow_mut().deletions.get_mut(id).unwrap().acknowledge(true);
}

/// It is refused if the customer owes less.
pub async fn repay(world: &World, customer: usize, credits: i64) {
    let serial = world.next_serial();
    let (reference, amount) = (format!("invoice-{serial}"), amount_for(credits, serial));
    let request = GrantRequest::sent_now(customer, credits, amount);
    world.history.borrow_mut().repayments.insert(reference.clone(), request);
    let path = format!("/v1/customers/{}/repayments", world.history.borrow().customers[customer].id);
    let body = json!({"credits": credits, "amount": amount, "reference": reference});
    let answer = Staff::Finance.ask(world, "POST", &path, &body).await;
    assert!(matches!(answer.status, 200 | 201 | 409), "{path}: {}", answer.body);
    if answer.status != 409 {
        let mut history = world.history.borrow_mut();
        history.repayments.get_mut(&reference).unwrap().request.acknowledge(answer.status == 201);
        world.tally.count("repayments");
    }
}
