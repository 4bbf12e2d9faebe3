//! The operator's side of a gateway.

use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use super::{ADMIN_TOKEN, Answer, Fetch, Gateway, text, wait_for};

/// A customer, with one of their keys.
#[derive(Clone, Debug)]
pub struct Customer {
    pub id: String,
    pub key: String,
    pub key_id: String,
}

impl Customer {
    /// The customer's place in the admin API, followed by `rest`.
    pub fn path(&self, rest: &str) -> String {
        format!("/v1/customers/{}{rest}", self.id)
    }
}

impl Gateway {
    pub fn admin_without_token(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("http://{}{path}", self.admin_listen))
    }

    pub fn admin(&self, method: Method, path: &str) -> RequestBuilder {
        self.admin_without_token(method, path).bearer_auth(ADMIN_TOKEN)
    }

    pub async fn admin_get(&self, path: &str) -> Answer {
        self.admin(Method::GET, path).fetch().await
    }

    pub async fn admin_post(&self, path: &str, body: Value) -> Answer {
        self.admin(Method::POST, path).json(&body).fetch().await
    }

    pub async fn admin_patch(&self, path: &str, body: Value) -> Answer {
        self.admin(Method::PATCH, path).json(&body).fetch().await
    }

    pub async fn admin_delete(&self, path: &str) -> Answer {
        self.admin(Method::DELETE, path).fetch().await
    }

    /// Every item of a list, however many pages it has.
    pub async fn list(&self, path: &str) -> Vec<Value> {
        self.pages(path, 1000).await.concat()
    }

    pub async fn pages(&self, path: &str, limit: usize) -> Vec<Vec<Value>> {
        let mut pages = Vec::new();
        let mut cursor = None;
        loop {
            let request =
                self.admin(Method::GET, path).query(&[("limit", limit)]).query(&[("cursor", cursor)]);
            let page = request.fetch().await;
            pages.push(page.items());
            assert!(pages.len() < 1000, "the pages of {path} never end");
            cursor = match &page.json(200)["next_cursor"] {
                Value::Null => return pages,
                next => Some(text(next)),
            };
        }
    }

    pub async fn customer(&self, credits: u64) -> Customer {
        let mut body = json!({"name": "Acme"});
        if credits > 0 {
            body["credits"] = credits.into();
        }
        self.customer_from(body).await
    }

    pub async fn customer_from(&self, body: Value) -> Customer {
        let customer = self.admin_post("/v1/customers", body).await.json(201);
        self.new_key(&text(&customer["id"])).await
    }

    pub async fn new_key(&self, customer_id: &str) -> Customer {
        let key = self.admin_post(&format!("/v1/customers/{customer_id}/keys"), json!({})).await.json(201);
        Customer { id: customer_id.to_owned(), key: text(&key["key"]), key_id: text(&key["id"]) }
    }

    pub async fn grant(&self, customer: &Customer, credits: u64) -> Value {
        self.admin_post(&customer.path("/grants"), json!({"credits": credits})).await.json(201)
    }

    pub async fn balance(&self, customer: &Customer) -> u64 {
        self.admin_get(&customer.path("")).await.json(200)["balance"].as_u64().unwrap()
    }

    /// The customer's usage rows, newest first.
    pub async fn rows(&self, customer: &Customer) -> Vec<Value> {
        self.list(&format!("/v1/usage?customer={}", customer.id)).await
    }

    /// The row that an answer's receipt names.
    pub async fn row(&self, answer: &Answer) -> Value {
        self.admin_get(&format!("/v1/usage/{}", answer.transaction_id())).await.json(200)
    }

    /// The row of the customer's only call once that has ended, for a caller who did not see the end.
    pub async fn final_row(&self, customer: &Customer) -> Value {
        wait_for("the call to have its final row", async || {
            let mut rows = self.rows(customer).await;
            assert!(rows.len() <= 1, "one call has several rows: {rows:#?}");
            rows.pop().filter(|row| row["outcome"] != "streaming")
        })
        .await
    }
}
