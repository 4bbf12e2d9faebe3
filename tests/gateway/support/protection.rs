//! What the operator sees of breakers, bulkheads and metrics.

use serde_json::{Value, json};

use super::{Answer, Gateway, eventually, text};

impl Gateway {
    /// The item of `/v1/upstreams` for the usual upstream.
    pub async fn upstream_status(&self) -> Value {
        let upstreams = self.admin_get("/v1/upstreams").await.items();
        upstreams.into_iter().find(|upstream| upstream["name"] == "api").unwrap()
    }

    pub async fn breaker_state(&self) -> String {
        text(&self.upstream_status().await["breaker"]["state"])
    }

    pub async fn wait_for_breaker(&self, state: &str) {
        eventually(&format!("the breaker to be {state}"), async || self.breaker_state().await == state).await;
    }

    pub async fn switch_breaker(&self, state: &str) -> Answer {
        self.admin_post("/v1/upstreams/api/breaker", json!({"state": state})).await
    }

    pub async fn wait_for_in_flight(&self, calls: u64) {
        let what = format!("{calls} calls in flight");
        eventually(&what, async || self.upstream_status().await["in_flight"] == calls).await;
    }

    /// Waits until this many calls are queued for a slot of the bulkhead.
    pub async fn wait_for_queue(&self, calls: u64) {
        let queued = async || self.metric("paystile_upstream_waiting", &[("upstream", "api")]).await == calls;
        eventually(&format!("{calls} calls to wait for a slot"), queued).await;
    }

    /// The sum of the samples of `name` that have each of `labels`.
    pub async fn metric(&self, name: &str, labels: &[(&str, &str)]) -> u64 {
        let metrics = self.admin_get("/metrics").await;
        let has_labels =
            |line: &&str| labels.iter().all(|(label, value)| line.contains(&format!("{label}={value:?}")));
        let samples = metrics.text().lines().filter(|line| line.split(['{', ' ']).next() == Some(name));
        samples.filter(has_labels).map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
    }

    /// Asserts a refusal that says when to come back, and that is logged and free.
    pub async fn assert_turned_away(&self, answer: &Answer, status: u16, code: &str) {
        answer.assert_problem(status, code);
        assert!(answer.number("retry-after") >= 1, "{answer:?}");
        assert_eq!(answer.number("x-credits-charged"), 0);
        let expected =
            json!({"outcome": "refused", "reason": code, "status": status, "charged": 0, "attempts": 0});
        super::assert_fields(&self.row(answer).await, expected);
    }
}
