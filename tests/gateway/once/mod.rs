//! Calls that take effect once.

mod config;
mod crashes;
mod device;
mod follow_up;
mod limits;
mod races;
mod replays;
mod unknown;

use device::Device;
use reqwest::RequestBuilder;

use crate::support::*;

const COMMANDS: &str = "/devices/7/commands";
const HONORS: &str = "upstreams.api.honors_idempotency_key = true";
const CHECK: &str =
    "status_check = { path = '/commands/{idempotency_key}', every = '50ms', give_up_after = '1h' }";
const BRIEF_CHECK: &str =
    "status_check = { path = '/commands/{idempotency_key}', every = '50ms', give_up_after = '500ms' }";
const UNDO: &str = "undo = { method = 'DELETE', path = '/commands/{idempotency_key}' }";

/// A gateway in front of a [`Device`], and a customer with 100 credits.
struct Scene {
    gateway: Gateway,
    upstream: Upstream,
    device: Device,
    customer: Customer,
}

fn routes(command_settings: &[&str]) -> String {
    format!(
        "[[routes]]\nname = 'any'\npath = '/{{*rest}}'\nprice = 10\n\
         [[routes]]\nname = 'command'\nmethod = 'POST'\npath = '/devices/{{id}}/commands'\nprice = 10\n{}",
        command_settings.join("\n")
    )
}

impl Scene {
    async fn start(store: Store, config: &str, command_settings: &[&str]) -> Self {
        let (gateway, upstream, customer) =
            setup(store, &format!("{config}\n{}", routes(command_settings))).await;
        Self { device: Device::behind(&upstream), gateway, upstream, customer }
    }

    fn request(&self, method: Method, path: &str, key: &str) -> RequestBuilder {
        self.gateway.request(&self.customer, method, path).header("Idempotency-Key", key.as_bytes())
    }

    fn command(&self, key: &str) -> RequestBuilder {
        self.request(Method::POST, COMMANDS, key).body("unlock")
    }

    fn send(&self, key: &str) -> impl Future<Output = Answer> + use<> {
        self.command(key).fetch()
    }

    /// The same command, on a connection that the test can drop. Does not wait for the answer.
    async fn send_by_hand(&self, key: &str) -> RawClient {
        let mut caller = self.gateway.raw(&self.customer).await;
        caller
            .send_head(
                &format!("POST {COMMANDS}"),
                &[&format!("Idempotency-Key: {key}"), "Content-Length: 6"],
            )
            .await;
        caller.send("unlock").await;
        caller
    }

    /// Sends a command that takes effect and whose answer is lost. Returns its id.
    async fn lose_answer(&self, key: &str) -> String {
        self.device.answer_next_command(Reply::reset());
        self.send_in_vain(key).await
    }

    /// Sends a command that is lost before it takes effect. Returns its id.
    async fn lose_command(&self, key: &str) -> String {
        self.device.drop_next_command();
        self.send_in_vain(key).await
    }

    async fn send_in_vain(&self, key: &str) -> String {
        let answer = self.send(key).await;
        answer.assert_problem(502, "upstream_broken");
        assert_eq!(answer.number("x-credits-charged"), 0);
        answer.transaction_id().to_owned()
    }

    async fn row(&self, id: &str) -> Value {
        self.gateway.admin_get(&format!("/v1/usage/{id}")).await.json(200)
    }

    async fn wait_for_outcome(&self, id: &str, outcome: &str) -> Value {
        let reached = async || Some(self.row(id).await).filter(|row| row["outcome"] == outcome);
        wait_for(&format!("the call to be {outcome}"), reached).await
    }

    /// The id of the only call that is listed with this outcome, once there is one.
    async fn wait_for_listed(&self, outcome: &str) -> String {
        wait_for(&format!("a call to be listed as {outcome}"), async || {
            let rows = self.gateway.list(&format!("/v1/usage?outcome={outcome}")).await;
            assert!(rows.len() <= 1, "{rows:#?}");
            rows.first().map(|row| text(&row["id"]))
        })
        .await
    }

    async fn resolve(&self, id: &str, happened: bool) -> Answer {
        self.gateway.admin_post(&format!("/v1/usage/{id}/resolve"), json!({"happened": happened})).await
    }

    /// Asserts the effects that stand at the upstream, and the charges by balance, rows and daily totals.
    async fn assert_books(&self, effects: usize, charges: u64) {
        assert_eq!(self.device.effects(), effects, "effects");
        assert_eq!(self.gateway.balance(&self.customer).await, 100 - 10 * charges);
        let rows = self.gateway.rows(&self.customer).await;
        let totals = self.gateway.list(&format!("/v1/usage/summary?customer={}", self.customer.id)).await;
        assert_eq!((sum(&rows, "charged"), sum(&totals, "credits")), (10 * charges, 10 * charges));
        assert_eq!(sum(&totals, "calls"), rows.len() as u64);
        self.gateway.verify().await.success();
    }
}

fn sum(items: &[Value], field: &str) -> u64 {
    items.iter().map(|item| item[field].as_u64().unwrap()).sum()
}

#[track_caller]
fn assert_replay(answer: &Answer, first_id: &str, body: &str) {
    assert_eq!(answer.header("idempotent-replayed"), Some("true"), "{answer:?}");
    assert_eq!((answer.transaction_id(), answer.number("x-credits-charged")), (first_id, 0));
    assert!(answer.text() == body, "{answer:?}");
}

/// Long enough for several rounds of the resolver, to show that something does not happen.
async fn let_the_resolver_run() {
    sleep(millis(700)).await;
}
