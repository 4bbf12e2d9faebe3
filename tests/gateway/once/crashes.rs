//! `kill -9` at each step of a keyed call, and of what follows it.

use super::*;

on_each_store!(
    killed_after_the_save,
    killed_after_the_send,
    killed_after_the_answer,
    killed_after_the_charge,
    killed_during_a_stream,
    killed_during_a_second_try,
    killed_during_a_plain_read,
    killed_during_a_check_or_an_undo,
    an_answer_that_cannot_be_stored_in_time_is_free_and_not_run_again,
);

async fn killed_after_the_save(store: Store) {
    let bulkhead = "upstreams.api.bulkhead = { max_concurrent_calls = 1, max_wait_duration = '5m' }";
    let mut scene = Scene::start(store, bulkhead, &[BRIEF_CHECK]).await;
    scene.upstream.once(Reply::silence());
    let mut holder = scene.gateway.raw(&scene.customer).await;
    holder.send_head("GET /", &[]).await;
    scene.upstream.wait_for_hits(1).await;
    let _caller = scene.send_by_hand("k").await;
    scene.gateway.wait_for_queue(1).await;
    scene.gateway.restart().await;

    scene.wait_for_listed("timeout").await;
    scene.assert_books(0, 0).await;
    assert_eq!(scene.send("k").await.receipt(), (200, 10, 90));
    scene.assert_books(1, 1).await;
}

async fn kill_once_sent(scene: &mut Scene) {
    let commands = scene.device.keys().len();
    scene.device.answer_next_command(Reply::silence());
    let _caller = scene.send_by_hand("k").await;
    scene.device.wait_for("POST", commands + 1).await;
    scene.gateway.restart().await;
}

async fn killed_after_the_send(store: Store) {
    let unaided = async {
        let mut scene = Scene::start(store, "", &[]).await;
        kill_once_sent(&mut scene).await;
        let id = scene.wait_for_listed("unknown").await;
        assert_eq!(scene.upstream.last_request().header("x-transaction-id"), Some(&*id));
        assert_fields(&scene.row(&id).await, json!({"idempotency_key": "k", "reason": "gateway_stopped"}));
        scene.send("k").await.assert_problem(409, "outcome_unknown");
        scene.assert_books(1, 0).await;
    };
    let followed_up = async |setting, outcome| {
        let mut scene = Scene::start(store, "", &[setting]).await;
        kill_once_sent(&mut scene).await;
        scene.wait_for_listed(outcome).await;
        assert_eq!(scene.send("k").await.status, 200);
        scene.assert_books(1, 1).await;
    };
    unaided.await;
    followed_up(CHECK, "served").await;
    followed_up(UNDO, "undone").await;
}

async fn killed_after_the_answer(store: Store) {
    let (mut scene, gate) = (Scene::start(store, "", &[CHECK]).await, Gate::default());
    scene.device.answer_next_command(Reply::ok().behind(&gate));
    let mut caller = scene.send_by_hand("k").await;
    scene.upstream.wait_for_hits(1).await;
    let lock = scene.gateway.database.lock("claims").await;
    gate.open();
    scene.gateway.wait_for_in_flight(0).await;
    scene.gateway.kill().await;
    assert!(!caller.read_until_closed().await.starts_with(b"HTTP/1.1 200"));
    drop(lock);
    scene.gateway.restart().await;

    let id = scene.wait_for_listed("served").await;
    assert_replay(&scene.send("k").await, &id, Device::STATUS);
    scene.assert_books(1, 1).await;
}

async fn killed_after_the_charge(store: Store) {
    let mut scene = Scene::start(store, "", &[UNDO]).await;
    let first = scene.send("k").await;
    scene.gateway.restart().await;
    assert_replay(&scene.send("k").await, first.transaction_id(), Reply::BODY);
    scene.assert_books(1, 1).await;
}

async fn killed_during_a_stream(store: Store) {
    let mut scene = Scene::start(store, "", &[CHECK]).await;
    scene.device.answer_next_command(Reply::events().event("a").stall());
    let stream = Stream::open(scene.command("k")).await;
    scene.gateway.restart().await;
    scene.wait_for_outcome(stream.answer.transaction_id(), "served").await;
    assert_eq!(scene.gateway.rows(&scene.customer).await.len(), 1);
    scene.assert_books(1, 1).await;
}

async fn killed_during_a_second_try(store: Store) {
    let mut scene = Scene::start(store, HONORS, &[]).await;
    scene.device.drop_duplicates();
    let first = scene.lose_answer("k").await;
    kill_once_sent(&mut scene).await;
    scene.wait_for_outcome(&first, "timeout").await;
    scene.wait_for_listed("unknown").await;
    assert_eq!(scene.send("k").await.receipt(), (200, 10, 90));
    assert!(scene.gateway.list("/v1/usage?outcome=unknown").await.is_empty());
    scene.assert_books(1, 1).await;
}

async fn killed_during_a_plain_read(store: Store) {
    let mut scene = Scene::start(store, "", &[]).await;
    scene.upstream.once(Reply::silence());
    let mut caller = scene.gateway.raw(&scene.customer).await;
    caller.send_head("GET /", &["Idempotency-Key: k"]).await;
    scene.upstream.wait_for_hits(1).await;
    scene.gateway.restart().await;
    scene.wait_for_listed("interrupted").await;
    scene.upstream.once(Reply::ok());
    assert_eq!(scene.request(Method::GET, "/", "k").fetch().await.receipt(), (200, 10, 90));
}

async fn killed_during_a_check_or_an_undo(store: Store) {
    for (setting, method, outcome, effects) in [(CHECK, "GET", "served", 1_u8), (UNDO, "DELETE", "undone", 0)]
    {
        let mut scene = Scene::start(store, "", &[setting]).await;
        scene.device.override_with(method, Reply::silence());
        let id = scene.lose_answer("k").await;
        scene.device.wait_for(method, 1).await;
        scene.device.recover();
        scene.gateway.restart().await;
        scene.wait_for_outcome(&id, outcome).await;
        scene.assert_books(effects.into(), effects.into()).await;
    }
}

async fn an_answer_that_cannot_be_stored_in_time_is_free_and_not_run_again(store: Store) {
    let (scene, gate) = (Scene::start(store, "", &[]).await, Gate::default());
    scene.device.answer_next_command(Reply::ok().behind(&gate));
    let first = tokio::spawn(scene.send("k"));
    scene.upstream.wait_for_hits(1).await;
    let lock = scene.gateway.database.lock("claims").await;
    gate.open();
    let first = first.await.unwrap();
    first.assert_problem(503, "store_unavailable");
    assert_eq!(first.header("x-transaction-id"), None);
    drop(lock);

    let stored = async || Some(scene.send("k").await).filter(|answer| ![409, 503].contains(&answer.status));
    assert_eq!(wait_for("the answer to be stored", stored).await.header("idempotent-replayed"), Some("true"));
    eventually("the call to be free", async || scene.gateway.balance(&scene.customer).await == 100).await;
    assert_eq!(scene.device.effects(), 1);
    scene.gateway.verify().await.success();
}
