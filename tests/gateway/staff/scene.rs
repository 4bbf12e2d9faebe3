//! A gateway with every feature on, an operator of each role, and things for them to act on.

use std::cell::Cell;

use super::routes::Route;
use super::*;
use crate::payments::{self, STRIPE};
use crate::webhooks::webhooks;

/// What a route's `{id}` or `{name}` stands for.
#[derive(Clone, Copy, PartialEq)]
pub enum Subject {
    Nothing,
    /// Acme, with 100 credits. Each of the others belongs to such a customer, if to any.
    Customer,
    Suspended,
    /// It owes 20.
    Debtor,
    Grant,
    Key,
    User,
    Call,
    UnknownCall,
    UnmatchedPayment,
    Event,
    Mail,
    /// Some webhook has been tried in vain.
    FailingEvent,
    FailingMail,
    Colleague,
    ClosedBreaker,
    OpenBreaker,
}

/// A subject that exists.
#[derive(Default)]
pub struct Made {
    pub id: String,
    pub customer: Option<String>,
    number: u32,
}

impl Made {
    /// Fills in `{id}`, `{name}`, `{customer}`, and `{n}`, a number that no other subject has.
    pub fn fill(&self, template: &str) -> String {
        let filled = template.replace("{id}", &self.id).replace("{name}", &self.id);
        let filled = filled.replace("{customer}", self.customer.as_deref().unwrap_or_default());
        filled.replace("{n}", &self.number.to_string()).replace("{*rest}", "nowhere")
    }
}

pub struct Scene {
    pub gateway: Gateway,
    /// In the order of [`ROLES`].
    pub staff: Vec<Operator>,
    made: Cell<u32>,
    _servers: (Upstream, DeadPort),
}

impl Scene {
    /// Webhooks, mail and the search index lead to a dead port, so what is sent to them stays in the outbox.
    pub async fn start(store: Store) -> Self {
        let (upstream, dead) = (Upstream::start().await, DeadPort::refusing());
        upstream.respond_with(|request| if request.target == "/lost" { Reply::reset() } else { Reply::ok() });
        let config = format!(
            "server.public_url = 'https://api.example.com'
            plans.pro = {{}}
            upstreams.spare.url = {url:?}
            routes = [{{ name = 'any', path = '/{{*rest}}', price = 10, upstream = 'api' }}]
            search_index.url = {url:?}
            mail = {{ from = 'api@example.com', smtp = {smtp:?} }}
            {hooks}{STRIPE}",
            url = dead.url,
            smtp = dead.url.replace("http", "smtp"),
            hooks = webhooks(&[("ops", &dead.url)]),
        );
        let gateway = Gateway::builder(&upstream.url).store(store).config(&config).start().await;
        let staff = join_all(ROLES.map(|role| Operator::create(&gateway, role))).await;
        Self { gateway, staff, made: Cell::new(0), _servers: (upstream, dead) }
    }

    pub fn operator(&self, role: &str) -> &Operator {
        self.staff.iter().find(|operator| operator.role == role).unwrap()
    }

    pub async fn follow(&self, route: &Route, operator: &Operator, made: &Made) -> Answer {
        operator.send(&self.gateway, route.method(), &made.fill(route.target()), made.fill(route.body)).await
    }

    pub async fn make(&self, subject: Subject) -> Made {
        let (gateway, number) = (&self.gateway, self.made.replace(self.made.get() + 1));
        let id = match subject {
            Subject::Nothing => String::new(),
            Subject::Colleague => {
                let new = json!({"name": format!("Night desk {number}"), "role": "viewer"});
                text(&gateway.admin_post("/v1/operators", new).await.json(201)["id"])
            }
            Subject::ClosedBreaker | Subject::OpenBreaker => {
                let state = if subject == Subject::OpenBreaker { "forced_open" } else { "closed" };
                gateway.admin_post("/v1/upstreams/spare/breaker", json!({"state": state})).await.json(200);
                "spare".to_owned()
            }
            _ => {
                let customer = gateway.customer(100).await;
                let id = self.make_for(&customer, subject, number).await;
                return Made { id, customer: Some(customer.id), number };
            }
        };
        Made { id, customer: None, number }
    }

    async fn make_for(&self, customer: &Customer, subject: Subject, number: u32) -> String {
        let gateway = &self.gateway;
        let change = async |change| gateway.admin_patch(&customer.path(""), change).await.json(200);
        let newest = async |list| gateway.admin_get(list).await.items().remove(0);
        let invite = async || {
            let user = json!({"email": format!("developer{number}@example.com")});
            gateway.admin_post(&customer.path("/users"), user).await.json(201)
        };
        let failing = async |list, kind: &str| {
            let is_failing = |row: &Value| row["last_error"].is_string() && text(&row["type"]).contains(kind);
            wait_for("a delivery to fail", async || gateway.list(list).await.into_iter().find(is_failing))
                .await
        };
        let thing = match subject {
            Subject::Suspended => change(json!({"status": "suspended"})).await,
            Subject::Debtor => {
                let debtor = change(json!({"credit_limit": 50})).await;
                let charge = json!({"credits": 120, "reference": "debt"});
                gateway.admin_post(&customer.path("/charges"), charge).await.json(201);
                debtor
            }
            Subject::Grant => gateway.grant(customer, 30).await,
            Subject::Key => {
                gateway.admin_post(&customer.path("/keys"), json!({"name": "Old"})).await.json(201)
            }
            Subject::User => invite().await,
            Subject::Call => gateway.row(&gateway.get(customer, "/").await).await,
            Subject::UnknownCall => {
                let call = gateway.request(customer, Method::POST, "/lost").header("Idempotency-Key", "k");
                let row = gateway.row(&call.fetch().await).await;
                let is_left_alone =
                    async || gateway.database.count("claims WHERE due_at IS NOT NULL").await == 0;
                eventually("the gateway to leave the call to the operator", is_left_alone).await;
                row
            }
            Subject::UnmatchedPayment => {
                payments::send(gateway, &payments::event(&format!("cs_{number}"), "nobody")).await;
                newest("/v1/payments").await
            }
            Subject::Event => newest("/v1/webhook-deliveries").await,
            Subject::Mail => {
                invite().await;
                // Other letters may be dropped at any moment, for want of a reader.
                let letters = gateway.admin_get("/v1/mail-deliveries").await.items();
                letters.into_iter().find(|letter| letter["type"] == "mail.invitation").unwrap()
            }
            Subject::FailingEvent => failing("/v1/webhook-deliveries", "credits.granted").await,
            Subject::FailingMail => {
                invite().await;
                failing("/v1/mail-deliveries", "mail.invitation").await
            }
            _ => return customer.id.clone(),
        };
        text(&thing["id"])
    }
}
