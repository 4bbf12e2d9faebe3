//! Every route of the admin API and the console: who may use it, a request that works, and its audit row.
//!
//! The roles are written down from what each is meant to do. Do not copy them from the program.

use super::scene::Subject::{self, *};
use super::{Method, ROLES, SIGN_IN};

type Roles = &'static [&'static str];

/// Also someone who has no token.
pub const ANYBODY: Roles = &["nobody", "metrics", "viewer", "support", "finance", "admin"];
const EVERY_ROLE: Roles = &ROLES;
const READERS: Roles = &["viewer", "support", "finance", "admin"];
const SUPPORT: Roles = &["support", "admin"];
const FINANCE: Roles = &["finance", "admin"];
const SUPPORT_AND_FINANCE: Roles = &["support", "finance", "admin"];
const ADMIN: Roles = &["admin"];

#[derive(Clone, Copy)]
pub struct Route {
    /// A method, and a path with any query.
    request: &'static str,
    pub roles: Roles,
    pub subject: Subject,
    pub body: &'static str,
    pub action: &'static str,
    /// JSON that the audit row's details contain.
    pub details: &'static str,
    /// Whether the same request again is another change.
    pub repeats: bool,
}

fn route(request: &'static str, roles: Roles, subject: Subject) -> Route {
    Route { request, roles, subject, body: "", action: "", details: "", repeats: false }
}

impl Route {
    fn body(self, body: &'static str) -> Self {
        Self { body, ..self }
    }

    fn records(self, action: &'static str, details: &'static str) -> Self {
        Self { action, details, ..self }
    }

    fn each_time(self) -> Self {
        Self { repeats: true, ..self }
    }

    /// The console's form for the same change.
    fn and_form(self, request: &'static str, body: &'static str) -> Vec<Self> {
        vec![self, Self { request, body, ..self }]
    }

    /// The method and the path.
    pub fn name(&self) -> &'static str {
        self.request.split('?').next().unwrap()
    }

    pub fn method(&self) -> Method {
        self.request.split_once(' ').unwrap().0.parse().unwrap()
    }

    pub fn target(&self) -> &'static str {
        self.request.split_once(' ').unwrap().1
    }

    /// Signing in and out changes nothing but a session, and has tests of its own.
    pub fn is_about_a_session(&self) -> bool {
        self.method() == Method::POST && [SIGN_IN, "/console/sign-out"].contains(&self.target())
    }

    pub fn is_write(&self) -> bool {
        self.method() != Method::GET && !self.is_about_a_session()
    }
}

pub fn all() -> Vec<Route> {
    [reads_of_the_api(), pages(), writes_on_people(), writes_on_credits(), writes_on_the_service()].concat()
}

fn reads_of_the_api() -> Vec<Route> {
    vec![
        route("GET /healthz", ANYBODY, Nothing),
        route("GET /readyz", ANYBODY, Nothing),
        route("GET /metrics", EVERY_ROLE, Nothing),
        route("GET /openapi.json", READERS, Nothing),
        route("GET /v1/audit", ADMIN, Nothing),
        route("GET /v1/operators", ADMIN, Nothing),
        route("GET /v1/customers", READERS, Nothing),
        route("GET /v1/customers/{id}", READERS, Customer),
        route("GET /v1/customers/{id}/keys", READERS, Customer),
        route("GET /v1/customers/{id}/repayments", READERS, Customer),
        route("GET /v1/customers/{id}/users", READERS, Customer),
        route("GET /v1/grants", READERS, Nothing),
        route("GET /v1/mail-deliveries", READERS, Nothing),
        route("GET /v1/payments", READERS, Nothing),
        route("GET /v1/statements", READERS, Nothing),
        route("GET /v1/statements.csv", READERS, Nothing),
        route("GET /v1/statements/total", READERS, Nothing),
        route("GET /v1/upstreams", READERS, Nothing),
        route("GET /v1/usage", READERS, Nothing),
        route("GET /v1/usage.csv", READERS, Nothing),
        route("GET /v1/usage/summary?group_by=day", READERS, Nothing),
        route("GET /v1/usage/{id}", READERS, Call),
        route("GET /v1/webhook-deliveries", READERS, Nothing),
    ]
}

/// A page that is only a form is for those who may send it.
fn pages() -> Vec<Route> {
    vec![
        route("GET /", ANYBODY, Nothing),
        route("GET /console", ANYBODY, Nothing),
        route("GET /console/sign-in", ANYBODY, Nothing),
        route("POST /console/sign-in", READERS, Nothing),
        route("POST /console/sign-out", ANYBODY, Nothing),
        route("GET /console/", READERS, Nothing),
        route("GET /console/{*rest}", READERS, Nothing),
        route("GET /console/attention", READERS, Nothing),
        route("GET /console/attention/payments/{id}", READERS, UnmatchedPayment),
        route("GET /console/audit", ADMIN, Nothing),
        route("GET /console/customers", READERS, Nothing),
        route("GET /console/customers/new", SUPPORT, Nothing),
        route("GET /console/customers/{id}", READERS, Customer),
        route("GET /console/customers/{id}/edit", SUPPORT_AND_FINANCE, Customer),
        route("GET /console/customers/{id}/erase", ADMIN, Customer),
        route("GET /console/grants/{id}", READERS, Grant),
        route("GET /console/keys/{id}/edit", SUPPORT, Key),
        route("GET /console/payments", READERS, UnmatchedPayment),
        route("GET /console/search?q=Acme", READERS, Customer),
        route("GET /console/staff", ADMIN, Nothing),
        route("GET /console/statements", READERS, Nothing),
        route("GET /console/statements.csv", READERS, Nothing),
        route("GET /console/usage", READERS, Nothing),
        route("GET /console/usage.csv", READERS, Nothing),
        route("GET /console/usage/refund?from=2020-01-01&to=2999-01-01", FINANCE, Call),
        route("GET /console/usage/{id}", READERS, Call),
        route("GET /console/users/{id}/remove", SUPPORT, User),
    ]
}

fn writes_on_people() -> Vec<Route> {
    let set_status =
        |request, subject, details| route(request, SUPPORT, subject).records("customer.change", details);
    let rotate = |request| {
        route(request, SUPPORT, Key)
            .records("key.rotate", r#"{"id": "{id}", "new": {"grace_seconds": 86400}}"#)
    };
    [
        route("POST /v1/operators", ADMIN, Nothing)
            .body(r#"{"name": "Desk {n}", "role": "finance"}"#)
            .records("operator.create", r#"{"new": {"name": "Desk {n}", "role": "finance"}}"#)
            .and_form("POST /console/staff", "name=Desk+{n}&role=finance"),
        route("DELETE /v1/operators/{id}", ADMIN, Colleague)
            .records("operator.remove", r#"{"id": "{id}", "old": {"name": "Night desk {n}", "role": "viewer"}}"#)
            .and_form("POST /console/staff/{id}/remove", ""),
        route("POST /v1/customers", SUPPORT, Nothing)
            .body(r#"{"name": "Initech", "external_id": "x{n}"}"#)
            .records("customer.create", r#"{"new": {"name": "Initech", "external_id": "x{n}", "plan": "default"}}"#)
            .and_form("POST /console/customers/new", "name=Initech&external_id=x{n}"),
        vec![
            route("POST /v1/customers/import", ADMIN, Nothing)
                .body(r#"{"customers": [{"name": "A", "external_id": "x{n}", "credits": 5, "key": "imported-secret-0123456789-{n}"}, {"name": "B"}]}"#)
                .records("customer.import", r#"{"new": {"customers": 2, "keys": 1, "credits": 5}}"#),
            // Which fields each role may send has a test of its own.
            route("PATCH /v1/customers/{id}", SUPPORT_AND_FINANCE, Customer)
                .body(r#"{"name": "Initech"}"#)
                .records("customer.change", r#"{"old": {"name": "Acme"}, "new": {"name": "Initech"}}"#),
            route("POST /console/customers/{id}/edit", SUPPORT_AND_FINANCE, Customer)
                .body("name=Initech")
                .records("customer.change", r#"{"old": {"name": "Acme"}, "new": {"name": "Initech"}}"#),
            set_status(
                "POST /console/customers/{id}/suspend",
                Customer,
                r#"{"old": {"status": "active"}, "new": {"status": "suspended"}}"#,
            ),
            set_status(
                "POST /console/customers/{id}/activate",
                Suspended,
                r#"{"old": {"status": "suspended"}, "new": {"status": "active"}}"#,
            ),
        ],
        route("DELETE /v1/customers/{id}", ADMIN, Customer)
            .records("customer.erase", r#"{"old": {"balance": 100}, "new": {"balance": 0}}"#)
            .and_form("POST /console/customers/{id}/erase", ""),
        route("POST /v1/customers/{id}/sign-in-links", SUPPORT, Customer)
            .records("sign_in_link.create", r#"{"new": {}}"#)
            .each_time()
            .and_form("POST /console/customers/{id}/sign-in-link", ""),
        route("POST /v1/customers/{id}/users", SUPPORT, Customer)
            .body(r#"{"email": "owner{n}@example.com", "role": "owner"}"#)
            .records("user.invite", r#"{"new": {"email": "owner{n}@example.com", "role": "owner"}}"#)
            .and_form("POST /console/customers/{id}/users", "email=owner{n}%40example.com&role=owner"),
        route("DELETE /v1/users/{id}", SUPPORT, User)
            .records("user.remove", r#"{"id": "{id}", "old": {"email": "developer{n}@example.com"}}"#)
            .and_form("POST /console/users/{id}/remove", ""),
        route("POST /v1/customers/{id}/keys", SUPPORT, Customer)
            .body(r#"{"name": "New", "cap": 5}"#)
            .records("key.create", r#"{"new": {"name": "New", "cap": 5}}"#)
            .each_time()
            .and_form("POST /console/customers/{id}/keys", "name=New&cap=5"),
        route("PATCH /v1/keys/{id}", SUPPORT, Key)
            .body(r#"{"name": "New"}"#)
            .records("key.change", r#"{"id": "{id}", "old": {"name": "Old"}, "new": {"name": "New"}}"#)
            .and_form("POST /console/keys/{id}/edit", "name=New"),
        vec![
            rotate("POST /v1/keys/{id}/rotate").body(r#"{"grace": "24h"}"#).each_time(),
            rotate("POST /console/keys/{id}/rotate"),
        ],
        route("DELETE /v1/keys/{id}", SUPPORT, Key)
            .records("key.revoke", r#"{"id": "{id}", "old": {"name": "Old"}}"#)
            .and_form("POST /console/keys/{id}/revoke", ""),
    ]
    .concat()
}

fn writes_on_credits() -> Vec<Route> {
    [
        route("DELETE /v1/grants/{id}", FINANCE, Grant)
            .records("grant.expire", r#"{"id": "{id}", "old": {"remaining": 30}, "new": {"remaining": 0}}"#)
            .and_form("POST /console/grants/{id}/expire", ""),
        vec![
            route("POST /v1/customers/{id}/grants", FINANCE, Customer)
                .body(r#"{"credits": 7, "reference": "g", "reason": "Goodwill"}"#)
                .records("grant.create", r#"{"new": {"credits": 7, "reference": "g", "reason": "Goodwill"}}"#),
            // Only a page's `form_id` makes a repeat of it, and the tests of forms cover that.
            route("POST /console/customers/{id}/grants", FINANCE, Customer)
                .body("credits=7&reason=Goodwill")
                .records("grant.create", r#"{"new": {"credits": 7, "reason": "Goodwill"}}"#)
                .each_time(),
            route("POST /v1/refunds", FINANCE, Call)
                .body(r#"{"reference": "b{n}", "filter": {"customer": "{customer}", "from": "2020-01-01", "to": "2999-01-01"}}"#)
                .records("refund.create", r#"{"new": {"reference": "b{n}", "filter": {"customer": "{customer}"}}}"#),
            route("POST /console/usage/refund?customer={customer}&from=2020-01-01&to=2999-01-01", FINANCE, Call)
                .records("refund.create", r#"{"new": {"filter": {"customer": "{customer}"}}}"#)
                .each_time(),
            route("POST /v1/customers/{id}/charges", FINANCE, Customer)
                .body(r#"{"credits": 7, "reference": "c"}"#)
                .records("charge.create", r#"{"new": {"credits": 7, "reference": "c"}}"#),
            route("POST /console/usage/{id}/did-not-happen", SUPPORT, UnknownCall).records(
                "call.resolve",
                r#"{"id": "{id}", "old": {"outcome": "unknown"}, "new": {"happened": false, "charged": 0}}"#,
            ),
        ],
        route("POST /v1/usage/{id}/resolve", SUPPORT, UnknownCall)
            .body(r#"{"happened": true}"#)
            .records(
                "call.resolve",
                r#"{"id": "{id}", "old": {"outcome": "unknown"}, "new": {"happened": true, "charged": 10}}"#,
            )
            .and_form("POST /console/usage/{id}/happened", ""),
        route("POST /v1/customers/{id}/repayments", FINANCE, Debtor)
            .body(r#"{"credits": 7, "reference": "r"}"#)
            .records("repayment.create", r#"{"old": {"owed": 20}, "new": {"owed": 13, "reference": "r"}}"#)
            .and_form("POST /console/customers/{id}/repayments", "credits=7&reference=r"),
        route("POST /v1/usage/{id}/refund", SUPPORT_AND_FINANCE, Call)
            .body(r#"{"credits": 4}"#)
            .records("call.refund", r#"{"id": "{id}", "new": {"refunded": 4}}"#)
            .and_form("POST /console/usage/{id}/refund", "credits=4"),
        route("POST /v1/payments/{id}/assign", FINANCE, UnmatchedPayment)
            .body(r#"{"customer_id": "{customer}"}"#)
            .records("payment.assign", r#"{"id": "{id}", "old": {"status": "unmatched"}, "new": {"status": "granted"}}"#)
            .and_form("POST /console/attention/payments/{id}", "customer_id={customer}"),
        route("POST /v1/payments/{id}/dismiss", FINANCE, UnmatchedPayment)
            .records("payment.dismiss", r#"{"id": "{id}", "old": {"status": "unmatched"}, "new": {"status": "dismissed"}}"#)
            .and_form("POST /console/attention/payments/{id}/dismiss", ""),
    ]
    .concat()
}

fn writes_on_the_service() -> Vec<Route> {
    [
        route("POST /v1/upstreams/{name}/breaker", ADMIN, ClosedBreaker)
            .body(r#"{"state": "forced_open"}"#)
            .records("breaker.switch", r#"{"old": {"state": "closed"}, "new": {"state": "forced_open"}}"#)
            .each_time()
            .and_form("POST /console/upstreams/{id}/open", ""),
        vec![
            route("POST /console/upstreams/{id}/close", ADMIN, OpenBreaker)
                .records("breaker.switch", r#"{"old": {"state": "forced_open"}, "new": {"state": "closed"}}"#)
                .each_time(),
            route("POST /console/attention/webhooks", ADMIN, FailingEvent)
                .records("delivery.resend", r#"{"destinations": ["webhook:ops"]}"#)
                .each_time(),
            route("POST /console/attention/mail", ADMIN, FailingMail)
                .records("delivery.resend", r#"{"destinations": ["mail"]}"#)
                .each_time(),
            route("POST /v1/search-index/reindex", ADMIN, Nothing)
                .records("search_index.reindex", "{}")
                .each_time(),
        ],
        route("POST /v1/webhook-deliveries/{id}/resend", ADMIN, Event)
            .records("delivery.resend", r#"{"id": "{id}", "destination": "webhook:ops"}"#)
            .each_time()
            .and_form("POST /console/attention/webhooks/{id}", ""),
        route("POST /v1/mail-deliveries/{id}/resend", ADMIN, Mail)
            .records("delivery.resend", r#"{"id": "{id}", "type": "mail.invitation"}"#)
            .each_time()
            .and_form("POST /console/attention/mail/{id}", ""),
    ]
    .concat()
}
