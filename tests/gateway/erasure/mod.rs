//! Erasing a customer.

mod books;
mod scene;
mod traces;

use crate::support::*;

async fn erase(gateway: &Gateway, customer: &Customer) {
    let answer = gateway.admin_delete(&customer.path("")).await;
    assert_eq!(answer.status, 204, "{answer:?}");
}
