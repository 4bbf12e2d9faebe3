//! Keys and grants with limits.

use jiff::Timestamp;
use serde_json::Value;

use super::{Customer, Gateway, millis, text};

pub const FAR_FUTURE: &str = "2999-01-01T00:00:00.000Z";

impl Customer {
    /// The holder of a key that has just been issued.
    pub fn holding(key: &Value) -> Self {
        Self { id: text(&key["customer_id"]), key: text(&key["key"]), key_id: text(&key["id"]) }
    }
}

impl Gateway {
    pub async fn limited_key(&self, customer: &Customer, limits: Value) -> Customer {
        Customer::holding(&self.admin_post(&customer.path("/keys"), limits).await.json(201))
    }

    /// Creates something with the nearest `expires_at` that is still ahead when the request arrives.
    pub async fn create_short_lived(&self, path: &str, mut body: Value) -> Value {
        let mut lifetime = millis(300);
        loop {
            body["expires_at"] = (Timestamp::now() + lifetime).to_string().into();
            let answer = self.admin_post(path, body.clone()).await;
            if answer.status == 201 {
                return answer.json(201);
            }
            answer.assert_invalid("expires_at");
            lifetime *= 2;
            assert!(lifetime < super::wait::PATIENCE, "{answer:?}");
        }
    }

    /// The customer's grants, newest first.
    pub async fn grants(&self, customer: &Customer) -> Vec<Value> {
        self.list(&format!("/v1/grants?customer={}", customer.id)).await
    }
}
