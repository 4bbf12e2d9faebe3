//! Operators, their roles and sessions, and the audit log.

mod audit;
mod commands;
mod discovery;
mod offers;
mod roles;
mod routes;
mod scene;
mod sessions;

use reqwest::RequestBuilder;

use crate::support::*;

const ROLES: [&str; 5] = ["metrics", "viewer", "support", "finance", "admin"];
const SIGN_IN: &str = "/console/sign-in";

struct Operator {
    id: String,
    name: String,
    role: &'static str,
    token: String,
    /// Empty if the console did not let the operator in.
    cookie: String,
}

impl Operator {
    /// A new operator, signed in to the console.
    async fn create(gateway: &Gateway, role: &'static str) -> Self {
        let name = format!("Desk for {role}");
        let made = gateway.admin_post("/v1/operators", json!({"name": name, "role": role})).await.json(201);
        assert_fields(&made, json!({"name": name, "role": role}));
        let token = text(&made["token"]);
        Self { id: text(&made["id"]), name, role, cookie: sign_in(gateway, &token).await, token }
    }

    /// With the token for the API, and with the cookie for the console.
    fn request(&self, gateway: &Gateway, method: Method, path: &str) -> RequestBuilder {
        if is_page(path) {
            with_cookie(gateway, &self.cookie, method, path)
        } else {
            gateway.admin_without_token(method, path).bearer_auth(&self.token)
        }
    }

    async fn get(&self, gateway: &Gateway, path: &str) -> Answer {
        self.request(gateway, Method::GET, path).fetch().await
    }

    /// `body` is JSON for the API, and a form for the console.
    async fn send(&self, gateway: &Gateway, method: Method, path: &str, body: impl ToString) -> Answer {
        let kind = if is_page(path) { "application/x-www-form-urlencoded" } else { "application/json" };
        self.request(gateway, method, path).header("Content-Type", kind).body(body.to_string()).fetch().await
    }
}

fn is_page(path: &str) -> bool {
    path == "/" || path.starts_with("/console")
}

fn with_cookie(gateway: &Gateway, cookie: &str, method: Method, path: &str) -> RequestBuilder {
    gateway.admin_without_token(method, path).header("Cookie", cookie)
}

/// The session's cookie, or nothing if the token is refused.
async fn sign_in(gateway: &Gateway, token: &str) -> String {
    let answer =
        gateway.admin_without_token(Method::POST, SIGN_IN).body(format!("token={token}")).fetch().await;
    answer.header("set-cookie").unwrap_or_default().split(';').next().unwrap().to_owned()
}

fn asks_to_sign_in(answer: &Answer) -> bool {
    answer.header("location").is_some_and(|location| location.starts_with(SIGN_IN))
}

/// What `work` returns, and the rows that the audit log gained meanwhile, newest first.
async fn recorded<T>(gateway: &Gateway, work: impl Future<Output = T>) -> (T, Vec<Value>) {
    let newest = gateway.admin_get("/v1/audit?limit=1").await.items().pop();
    let result = work.await;
    let rows = gateway.admin_get("/v1/audit?limit=20").await.items();
    let is_new = |row: &Value| newest.as_ref().is_none_or(|newest| newest["id"] != row["id"]);
    (result, rows.into_iter().take_while(is_new).collect())
}
