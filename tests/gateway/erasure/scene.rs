//! A customer with a marker in every kind of personal data.

use std::collections::BTreeSet;
use std::fs;

use reqwest::RequestBuilder;

use super::*;
use crate::pages::Browser;
use crate::payments::{STRIPE, event, send, with};
use crate::webhooks::webhooks;

/// None is a part of another.
pub const MARKERS: &[&str] = &[
    "zq-first-name",
    "zq-name",
    "zq-first-contact",
    "zq-contact",
    "zq-external-id",
    "zq-key-name",
    "zq-revoked-key",
    "zq-owner",
    "zq-invited",
    "zq-removed",
    "zq-sign-up",
    "zq-grant-reason",
    "zq-grant-reference",
    "zq-charge-reason",
    "zq-charge-reference",
    "zq-repayment",
    "zq-refund-reason",
    "zq-bulk-reason",
    "zq-bulk-reference",
    "zq-bulk-by-key",
    "zq-payer",
    "zq-assigned-payer",
    "zq-client-reference",
    "zq-path",
    "zq-query",
    "zq-label",
    "zq-idempotency-key",
    "zq-response",
    "zq-unknown",
    "zq-in-flight",
    CALLER,
];
const CALLER: &str = "203.0.113.77";

/// The markers in `bytes`, as they are or in hex.
pub fn markers_in(bytes: impl AsRef<[u8]>) -> BTreeSet<&'static str> {
    let text = String::from_utf8_lossy(bytes.as_ref()).to_lowercase();
    MARKERS
        .iter()
        .copied()
        .filter(|marker| text.contains(marker) || text.contains(&hex::encode(marker)))
        .collect()
}

pub struct Scene {
    pub gateway: Gateway,
    pub upstream: Upstream,
    pub customer: Customer,
    /// Holds back the answers to calls under `/slow/`.
    pub gate: Gate,
    _webhook: DeadPort,
}

impl Scene {
    pub async fn start(store: Store, config: &str) -> Self {
        let (upstream, webhook, gate) = (Upstream::start().await, DeadPort::refusing(), Gate::default());
        let slow = gate.clone();
        upstream.respond_with(move |request| {
            let is = |word| request.target.contains(word);
            let reply = match () {
                () if is("/lost/") => Reply::reset(),
                () if is("/stream/") => return Reply::events().event("a").wait(&slow).event("b").end(),
                () => Reply::whole(200, &[], "zq-response"),
            };
            if is("/slow/") { reply.behind(&slow) } else { reply }
        });
        let usual = format!(
            "server = {{ public_url = 'https://api.example.com', trusted_proxies = ['127.0.0.1'] }}
            routes = [{{ name = 'any', path = '/{{*rest}}', price = 10, log_query = ['q'], labels = {{ user = {{ json = '/user' }} }} }}]
            mail = {{ from = 'api@example.com', folder = 'mail' }}
            signup = {{}}
            {}{STRIPE}",
            webhooks(&[("ops", &webhook.url)]),
        );
        let gateway =
            Gateway::builder(&upstream.url).store(store).config(&usual).config(config).start().await;
        let new =
            json!({"name": "ZQ-first-name", "email": "ZQ-first-contact@example.com", "credit_limit": 50});
        let customer = gateway.customer_from(new).await;
        let scene = Self { gateway, upstream, customer, gate, _webhook: webhook };
        scene.add_details().await;
        scene.add_users().await;
        scene.add_credits().await;
        scene.add_calls().await;
        scene
    }

    async fn post(&self, rest: &str, body: Value) -> Value {
        self.gateway.admin_post(&self.customer.path(rest), body).await.json(201)
    }

    pub fn call(&self, path: &str) -> RequestBuilder {
        let request =
            self.gateway.request(&self.customer, Method::POST, &format!("{path}/zq-path?q=zq-query"));
        request.header("X-Forwarded-For", CALLER).json(&json!({"user": "zq-label"}))
    }

    async fn add_details(&self) {
        let details =
            json!({"name": "ZQ-name", "email": "ZQ-contact@example.com", "external_id": "zq-external-id"});
        self.gateway.admin_patch(&self.customer.path(""), details).await.json(200);
        let named = self.post("/keys", json!({"name": "zq-key-name"})).await;
        let revoked = self.post("/keys", json!({"name": "zq-revoked-key"})).await;
        // The audit log then has the first key's name as an actor's.
        let portal = Browser::portal(&self.gateway, &text(&named["key"])).await;
        assert_eq!(portal.post(&format!("keys/{}/revoke", text(&revoked["id"])), "").await.status, 303);
    }

    async fn add_users(&self) {
        let (gateway, folder) = (&self.gateway, self.gateway.directory().join("mail"));
        self.post("/users", json!({"email": "ZQ-owner@example.com", "role": "owner"})).await;
        let ticket = wait_for("the invitation", async || {
            let mut files = fs::read_dir(&folder).ok()?.map(|file| file.unwrap().path());
            let letter =
                fs::read_to_string(files.find(|file| file.extension() == Some("eml".as_ref()))?).ok()?;
            Some(letter.split_once("?ticket=")?.1.split_once(char::is_whitespace)?.0.to_owned())
        })
        .await;
        let submit = |path, form: String| gateway.anonymous(Method::POST, path).body(form).fetch();
        assert_eq!(submit("/_paystile/sign-in", format!("ticket={ticket}")).await.status, 303);

        // With a file in the folder's place, all later mail stays in the outbox.
        fs::remove_dir_all(&folder).unwrap();
        fs::write(&folder, "").unwrap();
        self.post("/users", json!({"email": "zq-invited@example.com"})).await;
        let pending =
            submit("/_paystile/signup", "name=zq-sign-up&email=zq-invited%40example.com".to_owned()).await;
        assert!(pending.status < 400, "{pending:?}");
        let removed = self.post("/users", json!({"email": "zq-removed@example.com"})).await;
        assert_eq!(gateway.admin_delete(&format!("/v1/users/{}", text(&removed["id"]))).await.status, 204);
    }

    async fn add_credits(&self) {
        let (gateway, id) = (&self.gateway, &self.customer.id);
        self.post(
            "/charges",
            json!({"credits": 20, "reason": "zq-charge-reason", "reference": "zq-charge-reference"}),
        )
        .await;
        self.post("/repayments", json!({"credits": 20, "reference": "zq-repayment"})).await;
        self.post(
            "/grants",
            json!({"credits": 100, "reason": "zq-grant-reason", "reference": "zq-grant-reference"}),
        )
        .await;
        for (session, reference, payer, result) in [
            ("cs_1", id.as_str(), "zq-payer", "granted"),
            ("cs_2", "zq-client-reference", "zq-assigned-payer", "unmatched"),
            ("cs_3", "", "ZQ-contact", "unmatched"),
        ] {
            let details = json!({"email": format!("{payer}@example.com")});
            assert_eq!(
                send(gateway, &with(event(session, reference), "customer_details", details)).await,
                result
            );
        }
        let second = text(&gateway.list("/v1/payments").await[1]["id"]);
        gateway
            .admin_post(&format!("/v1/payments/{second}/assign"), json!({"customer_id": id}))
            .await
            .json(200);
    }

    async fn add_calls(&self) {
        let gateway = &self.gateway;
        let refunded = self.call("").fetch().await;
        let refund = format!("/v1/usage/{}/refund", refunded.transaction_id());
        gateway.admin_post(&refund, json!({"reason": "zq-refund-reason"})).await.json(201);
        assert_eq!(self.call("").header("Idempotency-Key", "zq-idempotency-key").fetch().await.status, 200);
        let filter = json!({"customer": self.customer.id, "from": "2020-01-01", "to": FAR_FUTURE});
        let bulk = json!({"filter": filter, "reference": "zq-bulk-reference", "reason": "zq-bulk-reason"});
        assert_eq!(gateway.admin_post("/v1/refunds", bulk).await.json(200)["calls"], 2);
        // This one names the customer only through a key.
        self.call("").fetch().await;
        let filter = json!({"key": self.customer.key_id, "label.user": "zq-label", "from": "2020-01-01", "to": FAR_FUTURE});
        let bulk = json!({"filter": filter, "reference": "by key", "reason": "zq-bulk-by-key"});
        assert_eq!(gateway.admin_post("/v1/refunds", bulk).await.json(200)["calls"], 1);
        let lost = self.call("/lost").header("Idempotency-Key", "zq-unknown").fetch().await;
        assert_eq!(gateway.row(&lost).await["outcome"], "unknown");
    }

    /// Each table that has a marker, with its markers.
    pub async fn traces(&self) -> Vec<(String, BTreeSet<&'static str>)> {
        // On SQLite a read moves the journal to the tables.
        self.gateway.admin_get("/v1/usage?limit=1").await.json(200);
        let tables = self.gateway.database.dump().await.into_iter();
        tables
            .map(|(table, rows)| (table, markers_in(rows.concat())))
            .filter(|found| !found.1.is_empty())
            .collect()
    }

    /// The bytes of a new backup, made as the manual says for each database.
    pub async fn backup(&self, name: &str) -> Vec<u8> {
        if let Database::Postgres(server) = &*self.gateway.database {
            return server.dump().into_bytes();
        }
        run(&mut self.gateway.command(&["backup", name])).await.success();
        fs::read(self.gateway.directory().join(name)).unwrap()
    }
}
