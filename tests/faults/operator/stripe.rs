//! Stripe's events, which repeat and come in any order.

use serde_json::{Value, json};
use tokio::join;

use crate::admin::insist;
use crate::catalog::{PACK_CREDITS, STRIPE_SECRET};
use crate::history::{GrantRequest, Request};
use crate::support::stripe::signature;
use crate::support::{millis, sleep};
use crate::world::World;

const CENTS: i64 = 999;

/// A payment, whose refund may overtake it.
pub async fn pay(world: &World, customer: usize, is_refunded: bool) {
    let serial = world.next_serial();
    let (session, intent) = (format!("cs_{serial}"), format!("pi_{serial}"));
    let reversal = is_refunded.then(Request::sent_now);
    let request = GrantRequest { reversal, ..GrantRequest::sent_now(customer, PACK_CREDITS, Some(CENTS)) };
    world.history.borrow_mut().grants.insert(session.clone(), request);
    let paid = json!({
        "id": session, "client_reference_id": world.history.borrow().customers[customer].id,
        "payment_link": "plink_1", "payment_status": "paid", "payment_intent": intent,
        "amount_total": CENTS, "currency": "usd",
    });
    let complete = async || {
        let is_new = send(world, "checkout.session.completed", &paid).await == "granted";
        world.history.borrow_mut().grants.get_mut(&session).unwrap().request.acknowledge(is_new);
    };
    let refund = async {
        if is_refunded {
            let refund = json!({"id": session, "payment_intent": intent, "amount": CENTS, "currency": "usd"});
            let is_new = send(world, "refund.created", &refund).await == "recorded";
            let mut history = world.history.borrow_mut();
            history.grants.get_mut(&session).unwrap().reversal.as_mut().unwrap().acknowledge(is_new);
        }
    };
    let after = |wait| sleep(millis(wait));
    join!(
        async {
            after(5).await;
            join!(complete(), complete())
        },
        async {
            after(serial % 40).await;
            refund.await
        }
    );
}

async fn send(world: &World, kind: &str, object: &Value) -> String {
    let event = json!({"type": kind, "livemode": true, "data": {"object": object}});
    let header = format!("stripe-signature: {}", signature(STRIPE_SECRET, 0, &event));
    insist(world, |node| node.listen, "POST /_paystile/stripe", &header, &event).await.field("result")
}
