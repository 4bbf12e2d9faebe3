//! A key that is seen again, after a call whose outcome is known.

use super::*;

on_each_store!(
    a_finished_call_is_replayed_even_at_balance_0,
    a_rejection_is_replayed_like_any_answer,
    a_key_is_bound_to_its_request,
    a_key_belongs_to_the_customer,
    a_refusal_by_the_upstream_frees_the_key,
    a_call_that_was_never_sent_frees_the_key,
    a_revoked_key_gets_no_replay,
    a_caller_who_hung_up_gets_the_answer_by_asking_again,
    a_stream_is_replayed_whole_after_a_hang_up,
);

async fn a_finished_call_is_replayed_even_at_balance_0(store: Store) {
    let mut scene = Scene::start(store, "", &[]).await;
    scene.customer = scene.gateway.customer(10).await;
    scene.device.answer_next_command(Reply::whole(201, &["Location: /c/1", "X-Tag: a", "X-Tag: b"], "made"));
    let first = scene.send("k").await;
    assert_eq!((first.receipt(), first.header("idempotent-replayed")), ((201, 10, 0), None));

    for spelling in ["k", "\"k\""] {
        let again = scene.send(spelling).await;
        assert_replay(&again, first.transaction_id(), "made");
        assert_eq!((again.receipt(), again.header("location")), ((201, 0, 0), Some("/c/1")));
        assert_eq!(again.header_values("x-tag"), ["a", "b"]);
    }
    let rows = scene.gateway.list("/v1/usage?idempotency_key=k").await;
    assert_eq!(column(&rows, "outcome"), ["replayed", "replayed", "served"]);
    assert_eq!(column(&rows, "charged"), [0, 0, 10]);
    assert_eq!(scene.upstream.hits(), 1);
}

async fn a_rejection_is_replayed_like_any_answer(store: Store) {
    let scene = Scene::start(store, "", &["charge_on = ['2xx']"]).await;
    scene.upstream.once(Reply::status(422));
    let first = scene.send("k").await;
    let again = scene.send("k").await;
    assert_replay(&again, first.transaction_id(), Reply::BODY);
    assert_eq!((first.receipt(), again.receipt()), ((422, 0, 100), (422, 0, 100)));
    scene.assert_books(0, 0).await;
}

async fn a_key_is_bound_to_its_request(store: Store) {
    let scene = Scene::start(store, "", &[]).await;
    let first = scene.send("k").await;
    for (method, path, body) in [
        (Method::PUT, COMMANDS, "unlock"),
        (Method::POST, "/devices/8/commands", "unlock"),
        (Method::POST, "/devices/7/commands?now", "unlock"),
        (Method::POST, COMMANDS, "lock"),
    ] {
        scene
            .request(method, path, "k")
            .body(body)
            .fetch()
            .await
            .assert_problem(422, "idempotency_key_reused");
    }
    assert_replay(&scene.send("k").await, first.transaction_id(), Reply::BODY);
    assert_eq!(scene.upstream.hits(), 1);
    scene.assert_books(1, 1).await;
}

async fn a_key_belongs_to_the_customer(store: Store) {
    let mut scene = Scene::start(store, "", &[]).await;
    let first = scene.send("order-1").await;
    scene.customer = scene.gateway.new_key(&scene.customer.id).await;
    assert_replay(&scene.send("order-1").await, first.transaction_id(), Reply::BODY);

    scene.customer = scene.gateway.customer(100).await;
    assert_eq!(scene.send("order-1").await.receipt(), (200, 10, 90));
    let keys = scene.device.keys();
    assert!(keys.len() == 2 && keys[0] != keys[1], "{keys:?}");
    assert!(keys.iter().all(|key| !key.is_empty() && !key.contains("order-1")), "{keys:?}");
}

async fn a_refusal_by_the_upstream_frees_the_key(store: Store) {
    let scene = Scene::start(store, "", &[]).await;
    for status in [401, 402, 407, 408, 429, 500, 501, 503] {
        scene.upstream.once(Reply::status(status));
        assert_eq!(scene.send("k").await.receipt(), (status, 0, 100));
    }
    // A free key is not bound to its earlier request.
    assert_eq!(scene.command("k").body("lock").fetch().await.receipt(), (200, 10, 90));
    scene.assert_books(1, 1).await;
}

async fn a_call_that_was_never_sent_frees_the_key(store: Store) {
    let mut scene = Scene::start(store, "upstreams.api.circuit_breaker = {}", &[]).await;
    scene.customer = scene.gateway.customer(0).await;
    scene.send("k").await.assert_problem(402, "insufficient_credits");
    scene.gateway.grant(&scene.customer, 100).await;
    scene.gateway.switch_breaker("forced_open").await.json(200);
    scene.send("k").await.assert_problem(503, "circuit_open");

    let (refusing, hanging) = (DeadPort::refusing(), DeadPort::hanging().await);
    for (url, connect, status) in
        [(&refusing.url, "5m", 502), (&hanging.url, "100ms", 504), (&scene.upstream.url, "5m", 200)]
    {
        scene.gateway.reconfigure(&format!("[upstreams.api]\nurl = {url:?}\ntimeout.connect = {connect:?}"));
        scene.gateway.restart().await;
        assert_eq!(scene.send("k").await.status, status);
    }
    scene.assert_books(1, 1).await;
}

async fn a_revoked_key_gets_no_replay(store: Store) {
    let scene = Scene::start(store, "", &[]).await;
    scene.send("k").await.json(200);
    assert_eq!(scene.gateway.admin_delete(&format!("/v1/keys/{}", scene.customer.key_id)).await.status, 204);
    scene.send("k").await.assert_problem(401, "invalid_key");
}

async fn a_caller_who_hung_up_gets_the_answer_by_asking_again(store: Store) {
    let (scene, gate) = (Scene::start(store, "", &[]).await, Gate::default());
    scene.device.answer_next_command(Reply::ok().behind(&gate));
    let caller = scene.send_by_hand("k").await;
    scene.upstream.wait_for_hits(1).await;
    caller.hang_up().await;
    gate.open();
    let id = scene.wait_for_listed("served").await;
    assert_replay(&scene.send("k").await, &id, Reply::BODY);
    scene.assert_books(1, 1).await;
}

async fn a_stream_is_replayed_whole_after_a_hang_up(store: Store) {
    let (scene, gate) = (Scene::start(store, "", &[]).await, Gate::default());
    scene.device.answer_next_command(Reply::events().event("a").wait(&gate).event("b").end());
    let mut caller = scene.send_by_hand("k").await;
    let head = caller.read_head().await;
    caller.hang_up().await;
    scene.send("k").await.assert_problem(409, "call_in_progress");
    gate.open();
    scene.wait_for_outcome(head.transaction_id(), "served").await;
    assert_replay(&scene.send("k").await, head.transaction_id(), "data: a\n\ndata: b\n\n");
    scene.assert_books(1, 1).await;
}
