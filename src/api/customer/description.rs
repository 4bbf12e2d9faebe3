//! The OpenAPI description of the customers' API.

use http::HeaderName;
use http::header::AUTHORIZATION;
use serde_json::{Map, Value, json};
use utoipa::openapi::OpenApi;

use crate::api::openapi;

pub struct Description(Value);

impl Description {
    pub fn of(routes: OpenApi) -> Self {
        let about = "Your account, prices and calls. These routes are free, and work with no credits left.";
        Self(openapi::describe(routes, "Paystile customers' API", about))
    }

    /// The config says which headers take a key, and a reload may change them.
    pub fn with_key_in(&self, headers: &[HeaderName]) -> Value {
        let scheme = |header: &HeaderName| match header == AUTHORIZATION {
            true => json!({"type": "http", "scheme": "bearer"}),
            false => json!({"type": "apiKey", "in": "header", "name": header.as_str()}),
        };
        let mut document = self.0.clone();
        document["components"]["securitySchemes"] =
            Map::from_iter(headers.iter().map(|header| (header.to_string(), scheme(header)))).into();
        document["security"] = headers.iter().map(|header| json!({header.as_str(): []})).collect();
        document
    }
}
