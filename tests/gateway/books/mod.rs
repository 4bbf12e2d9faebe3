//! The books in money: revenue, days, costs, invoiced customers and refunds.

mod bulk_refunds;
mod costs;
mod days;
mod guides;
mod invoices;
mod keeping;
mod revenue;

use crate::support::*;

const WON: &str = "books = { currency = 'KRW', credit_value = '0.5' }\n";
const ALWAYS: &str = "from=2001-01-01&to=2998-12-31";

/// It must add up, in credits and in money.
async fn statement(gateway: &Gateway, customer: &Customer) -> Value {
    let line = gateway.list(&format!("/v1/statements?customer={}&{ALWAYS}", customer.id)).await.remove(0);
    let sum = |of: &Value, names: &[&str]| names.iter().map(|name| of[name].as_i64().unwrap()).sum::<i64>();
    let granted = sum(&line["granted"], &["manual", "allowance", "payment", "refund"]);
    assert_eq!(
        granted + sum(&line, &["opening", "borrowed"]),
        sum(&line, &["charged", "expired", "closing"])
    );
    let money = &line["money"];
    assert_eq!(sum(money, &["opening", "sold"]), sum(money, &["earned", "expired", "returned", "closing"]));
    line
}

async fn by_route(gateway: &Gateway) -> Vec<Value> {
    gateway.list(&format!("/v1/usage/summary?group_by=route&{ALWAYS}")).await
}

async fn invoiced(gateway: &Gateway, credit_limit: u64) -> Customer {
    gateway.customer_from(json!({"name": "Bolt", "credit_limit": credit_limit})).await
}

async fn calls(gateway: &Gateway, customer: &Customer, path: &str, count: usize) -> Vec<Answer> {
    let answers = join_all((0..count).map(|_| gateway.get(customer, path))).await;
    assert!(answers.iter().all(|answer| answer.status == 200));
    answers
}

async fn refund(gateway: &Gateway, call: &Answer, body: Value) -> Answer {
    gateway.admin_post(&format!("/v1/usage/{}/refund", call.transaction_id()), body).await
}

async fn refund_everything(gateway: &Gateway, reference: &str) -> Answer {
    let body = json!({"filter": {"from": "2001-01-01", "to": "2998-12-31"}, "reference": reference});
    gateway.admin_post("/v1/refunds", body).await
}
