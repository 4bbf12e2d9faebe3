//! Status checks and undos.

use super::*;

on_each_store!(
    a_confirmed_call_is_charged_and_replays_the_checks_answer,
    a_404_may_only_mean_not_yet,
    a_last_404_frees_the_key,
    any_other_last_answer_waits_for_the_operator,
    a_call_that_cannot_be_confirmed_is_undone,
    an_undo_is_sent_at_once_and_changes_the_upstreams_key,
    a_call_without_a_key_is_given_one,
    failing_checks_and_undos_back_off,
    a_silent_check_is_cut_off_and_asked_again,
    a_check_needs_a_slot_of_the_bulkhead,
);

async fn a_confirmed_call_is_charged_and_replays_the_checks_answer(store: Store) {
    let check = "status_check.path = '/devices/{id}/commands/{idempotency_key}'";
    let scene =
        Scene::start(store, "upstreams.api.headers.Authorization = 'Bearer ours'", &[check, UNDO]).await;
    let id = scene.lose_answer("k").await;
    let row = scene.wait_for_outcome(&id, "served").await;
    assert_fields(&row, json!({"status": 200, "charged": 10, "reason": null}));
    assert_eq!(scene.gateway.rows(&scene.customer).await.len(), 1);
    assert_replay(&scene.send("k").await, &id, Device::STATUS);

    let check = scene.upstream.last_request();
    assert_eq!(check.target, format!("{COMMANDS}/{}", scene.device.keys()[0]));
    assert_eq!(check.header("authorization"), Some("Bearer ours"));
    assert_eq!(check.header("x-paystile-customer"), Some(&*scene.customer.id));
    assert_eq!(check.header("x-transaction-id"), Some(&*id));
    scene.assert_books(1, 1).await;
}

async fn a_404_may_only_mean_not_yet(store: Store) {
    let scene = Scene::start(store, "", &[CHECK, UNDO]).await;
    scene.device.override_with("GET", Reply::status(404));
    let id = scene.lose_answer("k").await;
    scene.device.wait_for("GET", 3).await;
    scene.send("k").await.assert_problem(409, "outcome_unknown");
    scene.device.recover();
    scene.wait_for_outcome(&id, "served").await;
    scene.assert_books(1, 1).await;
}

async fn a_last_404_frees_the_key(store: Store) {
    let scene = Scene::start(store, "", &[BRIEF_CHECK]).await;
    let id = scene.lose_command("k").await;
    assert_eq!(scene.wait_for_outcome(&id, "timeout").await["reason"], "did_not_happen");
    let asked_for = scene.device.seen("GET").last().unwrap().0 - scene.device.seen("POST")[0].0;
    assert!(asked_for >= millis(490), "gave up after {asked_for:?}");
    assert_eq!(scene.send("k").await.receipt(), (200, 10, 90));
    scene.assert_books(1, 1).await;
}

async fn any_other_last_answer_waits_for_the_operator(store: Store) {
    let check = "status_check = { path = '/commands/{idempotency_key}', give_up_after = '1ms' }";
    let scene = Scene::start(store, "", &[check]).await;
    scene.device.override_with("GET", Reply::status(500));
    let id = scene.lose_answer("k").await;
    scene.device.wait_for("GET", 1).await;
    let_the_resolver_run().await;
    // The first may have left within that millisecond.
    assert!(scene.device.seen("GET").len() <= 2);
    scene.send("k").await.assert_problem(409, "outcome_unknown");
    scene.resolve(&id, true).await.json(200);
    scene.assert_books(1, 1).await;
}

async fn a_call_that_cannot_be_confirmed_is_undone(store: Store) {
    let scene = Scene::start(store, "", &[BRIEF_CHECK, UNDO]).await;
    scene.device.override_with("GET", Reply::status(500));
    // The undo gets a 200 for one, and a 404 for the other.
    for id in [scene.lose_answer("a").await, scene.lose_command("b").await] {
        assert_eq!(scene.wait_for_outcome(&id, "undone").await["charged"], 0);
    }
    let undone_after = scene.device.seen("DELETE")[0].0 - scene.device.seen("POST")[0].0;
    assert!(undone_after >= millis(490), "gave up after {undone_after:?}");
    scene.assert_books(0, 0).await;
}

async fn an_undo_is_sent_at_once_and_changes_the_upstreams_key(store: Store) {
    let scene = Scene::start(store, HONORS, &[UNDO]).await;
    for _ in 0..2 {
        let id = scene.lose_answer("k").await;
        scene.wait_for_outcome(&id, "undone").await;
    }
    assert_eq!(scene.send("k").await.receipt(), (200, 10, 90));
    let keys = scene.device.keys();
    assert!(keys[0] != keys[1] && keys[1] != keys[2] && keys[0] != keys[2], "{keys:?}");
    assert!(scene.device.seen("GET").is_empty());
    scene.assert_books(1, 1).await;
}

async fn a_call_without_a_key_is_given_one(store: Store) {
    let scene = Scene::start(store, "", &[CHECK]).await;
    let unkeyed =
        async || scene.gateway.request(&scene.customer, Method::POST, COMMANDS).body("unlock").fetch().await;
    scene.device.answer_next_command(Reply::reset());
    let first = unkeyed().await;
    assert_eq!(first.header("x-should-retry"), Some("false"));
    let id = first.transaction_id();
    assert_eq!(scene.wait_for_outcome(id, "served").await["idempotency_key"], id);
    assert_replay(&scene.send(id).await, id, Device::STATUS);
    assert_eq!(unkeyed().await.receipt(), (200, 10, 80));
    scene.assert_books(2, 2).await;
}

async fn failing_checks_and_undos_back_off(store: Store) {
    let check = "status_check = { path = '/commands/{idempotency_key}', every = '500ms' }";
    let backs_off = async |setting, method, outcome| {
        let scene = Scene::start(store, "", &[setting]).await;
        scene.device.override_with(method, Reply::status(500));
        let id = scene.lose_answer("k").await;
        scene.device.wait_for(method, 3).await;
        scene.send("k").await.assert_problem(409, "outcome_unknown");
        scene.device.recover();
        scene.wait_for_outcome(&id, outcome).await;
        for (pair, least) in scene.device.seen(method).windows(2).zip([490, 990, 1990]) {
            let wait = pair[1].0 - pair[0].0;
            assert!(wait >= millis(least), "{method} came again after {wait:?}");
        }
    };
    join_all([backs_off(check, "GET", "served"), backs_off(UNDO, "DELETE", "undone")]).await;
}

async fn a_silent_check_is_cut_off_and_asked_again(store: Store) {
    let scene = Scene::start(store, "", &[CHECK, "timeout.call = '3s'"]).await;
    scene.device.override_with("GET", Reply::silence());
    let id = scene.lose_answer("k").await;
    scene.device.wait_for("GET", 1).await;
    scene.upstream.wait_until_disconnected().await;
    scene.device.recover();
    scene.wait_for_outcome(&id, "served").await;
    scene.assert_books(1, 1).await;
}

async fn a_check_needs_a_slot_of_the_bulkhead(store: Store) {
    let bulkhead = "upstreams.api.bulkhead = { max_concurrent_calls = 1, max_wait_duration = '5m' }";
    let (scene, checked, freed) =
        (Scene::start(store, bulkhead, &[CHECK]).await, Gate::default(), Gate::default());
    scene.device.override_with("GET", Reply::status(404).behind(&checked));
    let id = scene.lose_answer("k").await;
    scene.device.wait_for("GET", 1).await;

    scene.device.answer_next_command(Reply::ok().behind(&freed));
    let other = tokio::spawn(scene.send("other"));
    scene.gateway.wait_for_queue(1).await;
    scene.device.recover();
    checked.open();
    scene.device.wait_for("POST", 2).await;
    let_the_resolver_run().await;
    assert_eq!(scene.device.seen("GET").len(), 1);

    freed.open();
    assert_eq!(other.await.unwrap().status, 200);
    scene.wait_for_outcome(&id, "served").await;
    scene.assert_books(2, 2).await;
}
