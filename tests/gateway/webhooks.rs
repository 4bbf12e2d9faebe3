//! Outgoing webhooks, and the outbox behind them.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use parking_lot::Mutex;
use sha2::Sha256;

use crate::support::*;

const KEY: &[u8] = b"a signing key for tests, 32 long";
const DELIVERIES: &str = "/v1/webhook-deliveries";

pub fn webhooks(hooks: &[(&str, &str)]) -> String {
    let secret = STANDARD.encode(KEY);
    let hooks = hooks.iter().map(|(name, url)| {
        format!("{{ name = '{name}', url = '{url}/hook?token=url-secret', secret = 'whsec_{secret}' }},")
    });
    format!("webhooks = [{}]\n", hooks.collect::<String>())
}

/// Checks each signature, and keeps one event for each `webhook-id`, as a real receiver would.
pub struct Receiver {
    server: Upstream,
    events: Arc<Mutex<BTreeMap<String, Value>>>,
}

impl Receiver {
    pub async fn start() -> Self {
        let receiver = Self { server: Upstream::start().await, events: Arc::default() };
        receiver.accept();
        receiver
    }

    fn accept(&self) {
        let events = Arc::clone(&self.events);
        self.server.respond_with(move |request| {
            let [id, time, signature] = ["webhook-id", "webhook-timestamp", "webhook-signature"]
                .map(|name| request.header(name).unwrap());
            let mac = Hmac::<Sha256>::new_from_slice(KEY).unwrap().chain_update(format!("{id}.{time}."));
            let expected = STANDARD.encode(mac.chain_update(&request.body).finalize().into_bytes());
            assert_eq!(signature, format!("v1,{expected}"));
            events.lock().insert(id.to_owned(), serde_json::from_slice(&request.body).unwrap());
            Reply::ok()
        });
    }

    pub fn config(&self) -> String {
        webhooks(&[("ops", &self.server.url)])
    }

    /// The `data` of each event of one type.
    fn data(&self, kind: &str) -> Vec<Value> {
        self.events
            .lock()
            .values()
            .filter(|event| event["type"] == kind)
            .map(|event| event["data"].clone())
            .collect()
    }

    pub async fn wait_for(&self, kind: &str, count: usize) -> Vec<Value> {
        eventually(kind, async || self.data(kind).len() >= count).await;
        self.data(kind)
    }
}

async fn drained(gateway: &Gateway) {
    eventually("an empty outbox", async || gateway.list(DELIVERIES).await.is_empty()).await;
}

async fn first_with_status(gateway: &Gateway, status: &str) -> Value {
    wait_for(status, async || gateway.list(&format!("{DELIVERIES}?status={status}")).await.pop()).await
}

on_each_store!(
    balances_are_announced_once_for_each_crossing,
    events_outlive_a_crash_and_are_stored_once,
    unknown_calls_are_announced_even_after_a_crash,
    breakers_are_announced,
    a_failed_delivery_is_listed_and_can_be_sent_again,
    the_outbox_lets_go_of_what_is_stray_old_or_too_much,
    a_long_backlog_is_cut_only_for_a_dead_receiver,
);

async fn balances_are_announced_once_for_each_crossing(store: Store) {
    let receiver = Receiver::start().await;
    let config = receiver.config() + "plans.default.low_balance = 75";
    let (gateway, _upstream, customer) = setup(store, &config).await;
    join_all((0..12).map(|_| gateway.get(&customer, "/"))).await;
    let grant = gateway.grant(&customer, 80).await;
    gateway.get(&customer, "/").await;
    drained(&gateway).await;

    let low = json!({"customer_id": customer.id, "balance": 70, "threshold": 75});
    assert_eq!(receiver.data("balance.low"), [low.clone(), low]);
    assert_eq!(receiver.data("balance.depleted"), [json!({"customer_id": customer.id, "balance": 0})]);
    let granted = receiver.data("credits.granted");
    let expected = json!({"customer_id": customer.id, "grant_id": grant["id"], "kind": "manual", "credits": 80, "balance": 80});
    assert!(granted.len() == 2 && granted.contains(&expected), "{granted:?}");
}

async fn events_outlive_a_crash_and_are_stored_once(store: Store) {
    let dead = DeadPort::refusing();
    let (mut gateway, _upstream, customer) = setup(store, &webhooks(&[("ops", &dead.url)])).await;
    join_all((0..10).map(|_| gateway.get(&customer, "/"))).await;
    for _ in 0..2 {
        gateway.restart().await;
        assert_eq!(column(&gateway.list(DELIVERIES).await, "type"), ["balance.depleted", "credits.granted"]);
    }

    let receiver = Receiver::start().await;
    gateway.kill().await;
    gateway.database.execute("UPDATE outbox SET due_at = 1, leased_until = 0").await;
    gateway.reconfigure(&receiver.config());
    gateway.restart().await;
    drained(&gateway).await;
    assert_eq!((receiver.data("balance.depleted").len(), receiver.data("credits.granted").len()), (1, 1));
}

async fn unknown_calls_are_announced_even_after_a_crash(store: Store) {
    let receiver = Receiver::start().await;
    let (mut gateway, upstream, customer) =
        setup(store, &(receiver.config() + "server.node_lease = '3s'")).await;
    let command = |key| gateway.request(&customer, Method::POST, "/").header("idempotency-key", key);
    upstream.once(Reply::status(502));
    let answer = command("answered").fetch().await;
    drained(&gateway).await;
    assert_eq!(receiver.data("call.unknown"), [gateway.row(&answer).await]);

    upstream.once(Reply::silence());
    let _call = tokio::spawn(command("cut-off").send());
    upstream.wait_for_hits(2).await;
    gateway.restart().await;
    receiver.wait_for("call.unknown", 2).await;
    drained(&gateway).await;
    assert_eq!(column(&receiver.data("call.unknown"), "idempotency_key"), ["answered", "cut-off"]);
}

async fn breakers_are_announced(store: Store) {
    let receiver = Receiver::start().await;
    let breaker =
        "upstreams.api.circuit_breaker = { sliding_window_size = 2, wait_duration_in_open_state = '1h' }";
    let (gateway, upstream, customer) = setup(store, &(receiver.config() + breaker)).await;
    upstream.always(Reply::status(500));
    join_all((0..2).map(|_| gateway.get(&customer, "/"))).await;
    receiver.wait_for("breaker.opened", 1).await;
    for state in ["forced_open", "closed"] {
        gateway.admin_post("/v1/upstreams/api/breaker", json!({"state": state})).await.json(200);
    }
    assert_eq!(receiver.wait_for("breaker.closed", 1).await, [json!({"upstream": "api", "state": "closed"})]);
    drained(&gateway).await;
    assert_eq!(receiver.data("breaker.opened"), [json!({"upstream": "api", "state": "open"})]);
}

#[tokio::test]
async fn a_redirect_is_a_failure_and_the_retry_keeps_its_id() {
    let (receiver, elsewhere) = (Receiver::start().await, Upstream::start().await);
    let gate = Gate::default();
    receiver.server.once(Reply::whole(307, &[&format!("location: {}", elsewhere.url)], "").behind(&gate));
    let builder = Gateway::builder(&elsewhere.url).config(&receiver.config());
    let gateway =
        builder.env("http_proxy", &elsewhere.url).env("no_proxy", "").env("NO_PROXY", "").start().await;
    gateway.customer(100).await;
    receiver.server.wait_for_hits(1).await;
    let first = receiver.server.last_request();
    gate.open();
    receiver.wait_for("credits.granted", 1).await;

    let second = receiver.server.last_request();
    assert_eq!((first.header("webhook-id"), &first.body), (second.header("webhook-id"), &second.body));
    assert_ne!(first.header("webhook-timestamp"), second.header("webhook-timestamp"));
    assert_eq!(elsewhere.counts().connections, 0);
    drained(&gateway).await;
    for result in ["failed", "delivered"] {
        assert_eq!(gateway.metric("paystile_webhook_attempts_total", &[("result", result)]).await, 1);
    }
}

#[tokio::test]
async fn a_receivers_retry_after_puts_off_the_next_attempt() {
    let receiver = Receiver::start().await;
    let now = jiff::Timestamp::now;
    let (before, hour) = (now(), jiff::SignedDuration::from_hours(1));
    receiver.server.once(Reply::whole(429, &["retry-after: 3600"], ""));
    let (gateway, _upstream, _) = setup(Store::Sqlite, &receiver.config()).await;
    let failing = first_with_status(&gateway, "failing").await;
    let next: jiff::Timestamp = text(&failing["next_attempt_at"]).parse().unwrap();
    assert!((before + hour..=now() + hour).contains(&next), "{failing}");
    assert_fields(&failing, json!({"failures": 1, "last_error": "answered 429"}));

    gateway.cli(&["webhook", "resend", &text(&failing["id"])]).await.success();
    receiver.wait_for("credits.granted", 1).await;
}

#[tokio::test]
async fn a_short_secret_works_with_a_warning() {
    let receiver = Upstream::start().await;
    let hook = |name, bytes| {
        format!(
            "{{ name = '{name}', url = '{}', secret = 'whsec_{}' }}",
            receiver.url,
            STANDARD.encode(&KEY[..bytes])
        )
    };
    let config = format!("webhooks = [{}, {}, {}]", hook("one", 1), hook("short", 23), hook("enough", 24));
    let (gateway, _upstream, _) = setup(Store::Sqlite, &config).await;
    receiver.wait_for_hits(3).await;

    let check = run(&mut gateway.command(&["check"])).await;
    for notes in [&check.stderr, &gateway.process.stderr()] {
        let warns = |name| notes.contains(&format!("the secret of webhook:{name} has under 24 bytes"));
        assert_eq!(["one", "short", "enough"].map(warns), [true, true, false], "{notes}");
    }
    check.success();
}

#[tokio::test]
async fn a_silent_webhook_holds_up_no_other() {
    let (receiver, silent) = (Receiver::start().await, Upstream::start().await);
    silent.always(Reply::silence());
    let config = webhooks(&[("silent", &silent.url), ("ops", &receiver.server.url)]);
    let (gateway, _upstream, customer) = setup(Store::Sqlite, &config).await;
    // Waiting out the silent one's timeouts, eight at a time, would outlast the test's patience.
    for _ in 1..60 {
        gateway.grant(&customer, 1).await;
    }
    receiver.wait_for("credits.granted", 60).await;
    assert_eq!(gateway.list(&format!("{DELIVERIES}?destination=webhook:silent")).await.len(), 60);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn two_nodes_share_the_deliveries() {
    let receiver = Receiver::start().await;
    let (gateway, upstream, customer) = setup(Store::Postgres, &receiver.config()).await;
    let _other =
        Gateway::builder(&upstream.url).config(&receiver.config()).start_on(gateway.database.clone()).await;
    for _ in 1..40 {
        gateway.grant(&customer, 1).await;
    }
    drained(&gateway).await;
    assert_eq!((receiver.server.hits(), receiver.data("credits.granted").len()), (40, 40));
}

async fn a_failed_delivery_is_listed_and_can_be_sent_again(store: Store) {
    let receiver = Receiver::start().await;
    receiver.server.always(Reply::status(500));
    let (mut gateway, _upstream, _) = setup(store, &receiver.config()).await;
    let failing = first_with_status(&gateway, "failing").await;
    assert_fields(&failing, json!({"destination": "webhook:ops", "last_error": "answered 500"}));
    gateway.kill().await;
    gateway.database.execute("UPDATE outbox SET failures = 11, due_at = 1, leased_until = 0").await;
    gateway.restart().await;
    assert_fields(
        &first_with_status(&gateway, "failed").await,
        json!({"failures": 12, "next_attempt_at": null}),
    );
    let gauge = async || gateway.admin_get("/metrics").await.text().contains(r#"status="failed"} 1"#);
    eventually("the gauge", gauge).await;

    let id = text(&failing["id"]);
    assert!(gateway.cli(&["webhook", "list", "--status", "failed"]).await.success().contains(&id));
    receiver.accept();
    gateway.cli(&["webhook", "resend", &id]).await.success();
    drained(&gateway).await;
    assert_eq!(receiver.events.lock().keys().collect::<Vec<_>>(), [&text(&failing["message_id"])]);
    gateway.cli(&["webhook", "resend", &id]).await.assert_failure(&["404"]);
    assert!(!gateway.process.stderr().contains("url-secret"));
}

async fn the_outbox_lets_go_of_what_is_stray_old_or_too_much(store: Store) {
    let dead = DeadPort::refusing();
    let (mut gateway, _upstream, customer) =
        setup(store, &webhooks(&[("gone", &dead.url), ("old", &dead.url)])).await;
    assert!(!first_with_status(&gateway, "failing").await.to_string().contains("url-secret"));
    gateway.kill().await;
    let changes = "UPDATE outbox SET due_at = 1, leased_until = 0;
        UPDATE outbox SET due_at = NULL, created_at = 1 WHERE destination = 'webhook:old';
        WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 100002)
        INSERT INTO outbox (destination, message_id, topic, body, created_at, due_at)
        SELECT 'webhook:many', 'm', 't', '{}', 1, CASE WHEN n = 3 OR n = 2 THEN NULL ELSE 4000000000000 END FROM numbers;
        UPDATE outbox SET created_at = 4000000000000 WHERE destination = 'webhook:many' AND due_at IS NULL";
    gateway.database.execute(changes).await;
    gateway.reconfigure("webhooks = []");
    gateway.restart().await;
    gateway.grant(&customer, 1).await;

    let of = async |query: &str| gateway.list(&format!("{DELIVERIES}?destination=webhook:{query}")).await;
    eventually("the old one to go", async || of("old").await.is_empty()).await;
    assert_eq!(of("many&status=failed").await.len(), 1, "the second oldest goes, and the third stays");
    let gone = of("gone").await;
    assert_eq!(column(&gone, "status"), ["failed"]);
    let resend =
        gateway.admin_post(&format!("{DELIVERIES}/{}/resend", text(&gone[0]["id"])), json!({})).await;
    resend.assert_problem(409, "conflict");
}

async fn a_long_backlog_is_cut_only_for_a_dead_receiver(store: Store) {
    let (healthy, restarting, dead) =
        (Receiver::start().await, Receiver::start().await, DeadPort::refusing());
    let hooks =
        [("healthy", &*healthy.server.url), ("restarting", &restarting.server.url), ("dead", &dead.url)];
    let mut gateway = Gateway::builder(&dead.url).store(store).config(&webhooks(&hooks)).start().await;
    gateway.kill().await;
    restarting.server.always(Reply::status(503));
    // Only the oldest 50 of each are due, so the test need not wait for the rest to be sent.
    let now = jiff::Timestamp::now().as_millisecond();
    for (name, failures) in [("healthy", 6), ("restarting", 0), ("dead", 6)] {
        let backlog = format!(
            "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 100050)
             INSERT INTO outbox (destination, message_id, topic, body, created_at, due_at, failures)
             SELECT 'webhook:{name}', 'm' || n, 't', '{{\"type\": \"t\"}}', {now},
                 CASE WHEN n <= 50 THEN 1 ELSE 4000000000000 END, CASE WHEN n <= 50 THEN {failures} ELSE 0 END
             FROM numbers"
        );
        gateway.database.execute(&backlog).await;
    }
    gateway.restart().await;

    let cuts = || -> Vec<Value> {
        let log = gateway.process.stderr();
        let lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        lines.filter(|line| line["dropped"].is_number()).collect()
    };
    eventually("a backlog to be cut", async || !cuts().is_empty()).await;
    restarting.server.wait_for_hits(50).await;
    restarting.accept();
    let only_the_dead = || {
        assert_eq!(column(&cuts(), "destination"), ["webhook:dead"]);
        assert_eq!(column(&cuts(), "dropped"), [50]);
    };
    only_the_dead();
    // Saves the wait for the next tries.
    for delivery in gateway.list(&format!("{DELIVERIES}?destination=webhook:restarting&status=failing")).await
    {
        gateway.admin_post(&format!("{DELIVERIES}/{}/resend", text(&delivery["id"])), json!({})).await;
    }
    for receiver in [&healthy, &restarting] {
        receiver.wait_for("t", 50).await;
    }
    only_the_dead();
}

/// Statistics that expect one row are what a healthy outbox has, and they change PostgreSQL's plan.
#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_burst_after_a_quiet_time_is_taken_eight_at_a_time() {
    let (receiver, gate) = (Upstream::start().await, Gate::default());
    receiver.always(Reply::ok().behind(&gate));
    let (gateway, _upstream, _) = setup(Store::Postgres, &webhooks(&[("ops", &receiver.url)])).await;
    eventually("the first event", async || receiver.hits() > 0).await;
    gateway.database.execute("ANALYZE outbox").await;
    let customers = vec![json!({"name": "New", "credits": 1}); 20];
    gateway.admin_post("/v1/customers/import", json!({"customers": customers})).await.json(200);
    eventually("the burst to start", async || receiver.hits() >= 8).await;
    let at_most_eight =
        "DO $$ BEGIN ASSERT (SELECT count(*) FROM outbox WHERE leased_until > 0) <= 8; END $$";
    gateway.database.execute(at_most_eight).await;
    gate.open();
    eventually("every delivery", async || gateway.list(DELIVERIES).await.is_empty()).await;
}
