//! Refunds of one call, and of many.

use serde_json::{Value, json};

use crate::admin::Staff;
use crate::history::{BulkRefund, Filter, Request};
use crate::world::World;

/// A refusal is left to the audit, which sees whether the row is there and was charged.
pub async fn one(world: &World, id: &str) {
    world.history.borrow_mut().refunds.entry(id.to_owned()).or_insert_with(Request::sent_now);
    let answer = Staff::Support.ask(world, "POST", &format!("/v1/usage/{id}/refund"), &json!({})).await;
    if answer.status == 201 || answer.field("code") == "already_refunded" {
        world.tally.count_if(answer.status != 201, "refunds: repeated");
        world.history.borrow_mut().refunds.get_mut(id).unwrap().acknowledge(answer.status == 201);
    }
}

/// It is sent twice at once.
pub async fn many(world: &World, filter: Filter) {
    let reference = format!("incident-{}", world.next_serial());
    let body = json!({"filter": filter, "reference": reference});
    let refund = BulkRefund { filter, request: Request::sent_now() };
    world.history.borrow_mut().bulk_refunds.insert(reference.clone(), refund);
    let send =
        async || Staff::Finance.ask(world, "POST", "/v1/refunds", &body).await.expect(200).json::<Value>();
    let (first, second) = tokio::join!(send(), send());
    assert_eq!(first, second, "promise 4: a repeated refund has other figures");
    world.history.borrow_mut().bulk_refunds.get_mut(&reference).unwrap().request.acknowledge(true);
    world.tally.count_if(first["customers"].as_u64() > Some(1), "refunds: of many customers' calls");
}
