//! SIGHUP.

use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::Signal;

use crate::support::*;

on_each_store!(a_file_with_no_routes_is_refused);

const DEARER: &str = r#"routes = [{ name = "any", path = "/{*rest}", price = 20 }]"#;

/// Returns once the gateway has said `verdict` once more.
pub async fn hang_up(process: &mut Process, verdict: &str) {
    let before = process.stderr().matches(verdict).count();
    process.signal(Signal::HUP);
    process
        .watch(verdict, |process| (process.stderr().matches(verdict).count() > before).then_some(()))
        .await;
}

#[tokio::test]
async fn reloads_under_load_drop_no_call() {
    let (mut gateway, _upstream, _) = setup(Store::Sqlite, "").await;
    let customer = gateway.customer(10_000_000).await;
    let (client, url, done) =
        (gateway.client.clone(), format!("http://{}/", gateway.listen), AtomicBool::new(false));
    let callers = join_all((0..8).map(async |_| {
        let mut charged = 0;
        for _ in (0..20_000).take_while(|_| !done.load(Ordering::Relaxed)) {
            let (status, price, _) = client.get(&url).bearer_auth(&customer.key).fetch().await.receipt();
            assert!(matches!((status, price), (200, 10 | 20)), "{status} for {price}");
            charged += price;
        }
        charged
    }));
    let reloads = async {
        for round in 0..10 {
            gateway.reconfigure(&DEARER.replace("20", ["10", "20"][round % 2]));
            hang_up(&mut gateway.process, "reloaded").await;
            assert_eq!(gateway.get(&gateway.customer(100).await, "/").await.receipt().1, [10, 20][round % 2]);
        }
        done.store(true, Ordering::Relaxed);
    };
    let (charged, ()) = tokio::join!(callers, reloads);
    assert_eq!(gateway.balance(&customer).await, 10_000_000 - charged.iter().sum::<u64>());
}

#[tokio::test]
async fn a_call_in_flight_keeps_its_price_and_its_slot_and_the_breaker_its_state() {
    let bulkhead = r#"upstreams.api.bulkhead = { kind = "threads", threads = 1, max_concurrent_calls = 1 }"#;
    let (mut gateway, upstream, customer) = setup(Store::Sqlite, bulkhead).await;
    let gate = Gate::default();
    upstream.once(Reply::events().event("1").wait(&gate).end());
    let stream = gateway.stream(&customer, "/").await;
    gateway.reconfigure(&format!("{DEARER}\n{}", bulkhead.replace("threads = 1", "threads = 2")));
    hang_up(&mut gateway.process, "reloaded").await;
    gateway.get(&customer, "/").await.assert_problem(503, "upstream_busy");
    gate.open();
    stream.finish().await.unwrap();
    assert_eq!(gateway.get(&customer, "/").await.receipt(), (200, 20, 70));

    gateway.admin_post("/v1/upstreams/api/breaker", json!({"state": "forced_open"})).await.json(200);
    hang_up(&mut gateway.process, "reloaded").await;
    gateway.get(&customer, "/").await.assert_problem(503, "circuit_open");
}

#[tokio::test]
async fn a_bad_file_or_one_that_drops_a_plan_in_use_changes_nothing() {
    let (mut gateway, _upstream, customer) = setup(Store::Sqlite, "plans.pro = {}").await;
    gateway.admin_patch(&customer.path(""), json!({"plan": "pro"})).await.json(200);
    let file = gateway.directory().join("paystile.toml");
    let good = std::fs::read_to_string(&file).unwrap();
    for (bad, cause) in
        [("[server", "paystile.toml"), (&*good.replace("plans.pro", "plans.other"), "[plans.pro]")]
    {
        std::fs::write(&file, bad.replace("price = 10", "price = 20")).unwrap();
        hang_up(&mut gateway.process, "the old one stays").await;
        assert!(gateway.process.stderr().contains(cause), "{}", gateway.process.stderr());
        assert_eq!(gateway.get(&customer, "/").await.receipt().1, 10);
    }
    assert!(gateway.admin_get("/metrics").await.text().contains("paystile_config_is_current 0"));
}

#[tokio::test]
async fn a_change_that_needs_a_restart_is_named() {
    let (mut gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    gateway.reconfigure(r#"server = { workers = 1, redis = "redis://127.0.0.1:1" }"#);
    hang_up(&mut gateway.process, "reloaded").await;
    assert!(
        gateway.process.stderr().contains(r#""keys":"server.workers, server.redis""#),
        "{}",
        gateway.process.stderr()
    );
    assert_eq!(gateway.get(&customer, "/").await.receipt(), (200, 10, 90));
}

async fn a_file_with_no_routes_is_refused(store: Store) {
    let (mut gateway, upstream, customer) = setup(store, "").await;
    for emptied in [String::new(), format!("[upstreams.api]\nurl = '{}'", upstream.url)] {
        std::fs::write(gateway.directory().join("paystile.toml"), emptied).unwrap();
        hang_up(&mut gateway.process, "it has no routes").await;
        assert_eq!(gateway.get(&customer, "/").await.status, 200);
    }
    assert!(gateway.admin_get("/metrics").await.text().contains("paystile_config_is_current 0"));
}

#[tokio::test]
async fn a_signal_during_the_start_reloads_once_it_is_over() {
    let (mut gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    gateway.kill().await;
    // The start waits on this pipe until the test has written the config to it.
    let (file, pipe) = (gateway.directory().join("paystile.toml"), gateway.directory().join("pipe"));
    let first_config = std::fs::read(&file).unwrap();
    run(std::process::Command::new("mkfifo").arg(&pipe)).await.success();
    std::fs::rename(&pipe, &file).unwrap();
    gateway.process = Process::spawn(&mut gateway.command(&["serve"]));
    let open = |_: &Process| tokio::net::unix::pipe::OpenOptions::new().open_sender(&file).ok();
    let mut writer = gateway.process.watch("the config was opened", open).await;
    std::fs::remove_file(&file).unwrap();
    gateway.reconfigure(DEARER);
    gateway.process.signal(Signal::HUP);
    tokio::io::AsyncWriteExt::write_all(&mut writer, &first_config).await.unwrap();
    drop(writer);

    (gateway.listen, gateway.admin_listen) = gateway.process.listening().await;
    gateway.process.watch("reloaded", |process| process.stderr().contains("reloaded").then_some(())).await;
    assert_eq!(gateway.get(&customer, "/").await.receipt(), (200, 20, 80));
}
