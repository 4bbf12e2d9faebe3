//! The part of a set that is about staff, money and invoiced customers.

use jiff::Timestamp;

use crate::payments::send;
use crate::payments_reversed::reversal;
use crate::payments_subscribed::{LATER, invoice, session};
use crate::support::*;

pub const TRACE: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";

pub struct Company {
    /// It owes credits, and has its own price.
    pub customer: Customer,
    pub erased: Customer,
    pub operator_token: String,
}

pub async fn write(gateway: &Gateway) -> Company {
    let operator =
        gateway.admin_post("/v1/operators", json!({"name": "Finance desk", "role": "finance"})).await;
    let invoiced = gateway.customer_from(json!({"name": "Invoiced", "credit_limit": 500})).await;
    gateway.admin_patch(&invoiced.path(""), json!({"prices": {"any": 7}})).await.json(200);
    let customer = gateway.limited_key(&invoiced, json!({"cap": 100, "cap_every": "month"})).await;
    let began = Timestamp::now().as_millisecond();
    for tenant in ["a", "b", "b"] {
        let call = gateway.request(&customer, Method::GET, &format!("/?tenant={tenant}"));
        assert_eq!(call.header("traceparent", TRACE).fetch().await.receipt().1, 7);
    }
    for (path, body) in [
        ("/charges", json!({"credits": 25, "reference": "job-1", "reason": "Export"})),
        ("/repayments", json!({"credits": 10, "reference": "invoice-18", "amount": 35})),
        ("/users", json!({"email": "owner@example.com", "role": "owner", "language": "ko"})),
    ] {
        gateway.admin_post(&customer.path(path), body).await.json(201);
    }
    let from = Timestamp::from_millisecond(began).unwrap();
    let filter = json!({"customer": customer.id, "label.tenant": "b", "from": from, "to": FAR_FUTURE});
    let refund =
        gateway.admin_post("/v1/refunds", json!({"filter": filter, "reference": "incident-1"})).await;
    assert_eq!(refund.json(200)["credits"], 14);

    let subscriber = gateway.customer(0).await;
    assert_eq!(send(gateway, &session("pro", &subscriber.id, 10)).await, "recorded");
    assert_eq!(send(gateway, &invoice("pro", 7, LATER, false)).await, "granted");
    assert_eq!(send(gateway, &reversal("refund.created", "re", 7, 300, "succeeded")).await, "recorded");

    let erased = gateway.customer(30).await;
    gateway.get(&erased, "/?tenant=c").await.json(200);
    assert_eq!(gateway.admin_delete(&erased.path("")).await.status, 204);
    Company { customer, erased, operator_token: text(&operator.json(201)["token"]) }
}
