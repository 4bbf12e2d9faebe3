//! The pages as a browser without JavaScript uses them: it keeps cookies, and sends the forms that it was shown.

mod attention;
mod history;
mod notices;
mod page;
mod portal;
mod reader;
mod redirects;
mod refusals;
mod repeats;
mod search;
mod stale;
mod storage;
mod usage;

pub use self::page::{Form, Page, words};
pub use self::reader::Reader;
use crate::support::*;

const SENT_BEFORE: &str = "This form had already been sent";
const UNCHANGED: &str = "Nothing was changed.";

fn page_of(customer: &Customer) -> String {
    format!("customers/{}", customer.id)
}

/// The console and the portal, each with its page that lists the customer's keys.
async fn key_pages(gateway: &Gateway, customer: &Customer) -> [(Reader, String); 2] {
    [
        (Reader::console(gateway).await, page_of(customer)),
        (Reader::portal(gateway, &customer.key).await, "keys".to_owned()),
    ]
}

async fn keys(gateway: &Gateway, customer: &Customer) -> Vec<Value> {
    gateway.list(&customer.path("/keys")).await
}

async fn call_with(gateway: &Gateway, key: &str) -> Answer {
    gateway.anonymous(Method::GET, "/").bearer_auth(key).fetch().await
}

async fn keyed_call(gateway: &Gateway, customer: &Customer, idempotency_key: &str) -> Answer {
    gateway.request(customer, Method::POST, "/door").header("Idempotency-Key", idempotency_key).fetch().await
}
