//! Calls that may have happened: running them again, and the operator's word.

use super::*;

on_each_store!(
    a_write_with_no_definite_answer_is_unknown_free_and_sent_once,
    a_broken_stream_is_unknown,
    a_plain_read_is_never_unknown,
    a_read_that_is_followed_up_is_sent_once,
    an_unknown_call_runs_again_where_the_upstream_drops_duplicates,
    a_refused_second_try_leaves_the_first_unknown,
    only_keyed_writes_are_retried_where_the_upstream_drops_duplicates,
    a_refused_retry_does_not_clear_the_doubt,
    the_operator_says_that_it_happened,
    the_operator_says_that_it_did_not,
    only_an_unknown_call_can_be_resolved,
    the_command_line_resolves_a_call,
);

const RETRIES: &str = "upstreams.api.retry = { max_attempts = 2, wait_duration = '1ms' }";

async fn a_write_with_no_definite_answer_is_unknown_free_and_sent_once(store: Store) {
    let scene = Scene::start(store, RETRIES, &["timeout.call = '3s'"]).await;
    for (key, reply, status) in [
        ("silent", Reply::silence(), 504),
        ("reset", Reply::reset(), 502),
        ("cut", Reply::head(200, &["Content-Length: 9"]).bytes("half").close(), 502),
        ("502", Reply::status(502), 502),
        ("504", Reply::status(504), 504),
    ] {
        scene.device.answer_next_command(reply);
        let first = scene.send(key).await;
        assert_eq!(first.receipt(), (status, 0, 100));
        assert_fields(&scene.gateway.row(&first).await, json!({"outcome": "unknown", "attempts": 1}));

        let problem = scene.send(key).await.assert_problem(409, "outcome_unknown");
        assert_eq!(problem["transaction_id"], first.transaction_id());
        scene.command(key).body("lock").fetch().await.assert_problem(422, "idempotency_key_reused");
    }
    scene.assert_books(5, 0).await;
}

async fn a_broken_stream_is_unknown(store: Store) {
    let (scene, gate) = (Scene::start(store, "", &[]).await, Gate::default());
    scene.device.answer_next_command(Reply::events().event("a").wait(&gate).close());
    let stream = Stream::open(scene.command("k")).await;
    gate.open();
    assert!(stream.finish().await.is_err());
    scene.wait_for_listed("unknown").await;
    scene.send("k").await.assert_problem(409, "outcome_unknown");
    scene.assert_books(1, 0).await;
}

async fn a_plain_read_is_never_unknown(store: Store) {
    let scene = Scene::start(store, "", &[]).await;
    scene.upstream.once(Reply::status(504));
    let first = scene.request(Method::GET, "/", "k").fetch().await;
    assert_eq!(scene.gateway.row(&first).await["outcome"], "upstream_error");
    scene.upstream.once(Reply::ok());
    assert_eq!(scene.request(Method::GET, "/", "k").fetch().await.receipt(), (200, 10, 90));
}

async fn a_read_that_is_followed_up_is_sent_once(store: Store) {
    for retries in ["", RETRIES] {
        // With one worker, the second call finds the first one's connection.
        let route = format!("server.workers = 1\n{retries}\n[[routes]]\npath = '/run'\nprice = 10\n{CHECK}");
        let (gateway, upstream, customer) = setup(store, &route).await;
        let send =
            |key| gateway.request(&customer, Method::GET, "/run").header("Idempotency-Key", key).fetch();
        assert_eq!(send("first").await.status, 200);
        upstream.respond_with(|request| Reply::status(if request.target == "/run" { 200 } else { 404 }));
        upstream.once(Reply::reset());

        let lost = send("k").await;
        lost.assert_problem(502, "upstream_broken");
        assert_eq!(lost.header("x-should-retry"), Some("false"));
        assert_fields(&gateway.row(&lost).await, json!({"outcome": "unknown", "attempts": 1, "charged": 0}));
        send("k").await.assert_problem(409, "outcome_unknown");
    }
}

async fn an_unknown_call_runs_again_where_the_upstream_drops_duplicates(store: Store) {
    let scene = Scene::start(store, HONORS, &[]).await;
    scene.device.drop_duplicates();
    let earlier = [scene.lose_answer("k").await, scene.lose_answer("k").await];
    let last = scene.send("k").await;
    assert_eq!(last.receipt(), (200, 10, 90));
    for id in earlier {
        assert_fields(
            &scene.row(&id).await,
            json!({"outcome": "timeout", "reason": "retried", "charged": 0}),
        );
        scene.resolve(&id, true).await.assert_problem(409, "conflict");
    }
    assert_replay(&scene.send("k").await, last.transaction_id(), Reply::BODY);
    assert_eq!(scene.upstream.hits(), 3);
    scene.assert_books(1, 1).await;
}

async fn a_refused_second_try_leaves_the_first_unknown(store: Store) {
    let scene = Scene::start(store, HONORS, &[]).await;
    let id = scene.lose_answer("k").await;
    scene.upstream.once(Reply::status(503));
    assert_eq!(scene.send("k").await.receipt(), (503, 0, 100));
    assert_eq!(scene.wait_for_listed("unknown").await, id);
    scene.command("k").body("lock").fetch().await.assert_problem(422, "idempotency_key_reused");
    scene.resolve(&id, true).await.json(200);
    scene.assert_books(1, 1).await;
}

async fn only_keyed_writes_are_retried_where_the_upstream_drops_duplicates(store: Store) {
    let scene = Scene::start(store, &format!("{HONORS}\n{RETRIES}"), &[]).await;
    scene.device.drop_duplicates();
    scene.device.answer_next_command(Reply::status(502));
    let answer = scene.send("k").await;
    assert_fields(&scene.gateway.row(&answer).await, json!({"outcome": "served", "attempts": 2}));
    assert_eq!(scene.upstream.last_request().body, b"unlock");

    scene.upstream.once(Reply::status(502));
    assert_eq!(scene.gateway.request(&scene.customer, Method::POST, COMMANDS).fetch().await.status, 502);
    assert_eq!(scene.upstream.hits(), 3);
    scene.assert_books(1, 1).await;
}

async fn a_refused_retry_does_not_clear_the_doubt(store: Store) {
    let scene = Scene::start(store, &format!("{HONORS}\n{RETRIES}"), &[]).await;
    scene.upstream.once(Reply::reset());
    scene.upstream.once(Reply::status(503));
    let answer = scene.send("k").await;
    assert_fields(
        &scene.gateway.row(&answer).await,
        json!({"outcome": "unknown", "attempts": 2, "charged": 0}),
    );
}

async fn the_operator_says_that_it_happened(store: Store) {
    let scene = Scene::start(store, "", &[]).await;
    let id = scene.lose_answer("k").await;
    let row = scene.resolve(&id, true).await.json(200);
    assert_fields(&row, json!({"id": id, "outcome": "served", "status": 200, "charged": 10, "reason": null}));
    assert_eq!(scene.row(&id).await, row);
    scene.send("k").await.assert_problem(409, "response_not_stored");
    scene.assert_books(1, 1).await;
}

async fn the_operator_says_that_it_did_not(store: Store) {
    let scene = Scene::start(store, "", &[]).await;
    let id = scene.lose_command("k").await;
    assert_fields(&scene.resolve(&id, false).await.json(200), json!({"outcome": "timeout", "charged": 0}));
    assert_eq!(scene.send("k").await.receipt(), (200, 10, 90));
    scene.resolve(&id, true).await.assert_problem(409, "conflict");
    scene.assert_books(1, 1).await;
}

async fn only_an_unknown_call_can_be_resolved(store: Store) {
    let scene = Scene::start(store, "", &[]).await;
    let unkeyed = scene.gateway.request(&scene.customer, Method::POST, COMMANDS).fetch().await;
    for answer in [unkeyed, scene.send("served").await] {
        for happened in [true, false] {
            scene.resolve(answer.transaction_id(), happened).await.assert_problem(409, "conflict");
        }
    }
    scene.resolve("01900000-0000-7000-8000-000000000000", true).await.assert_problem(404, "not_found");

    let id = scene.lose_command("k").await;
    let refused = scene.send("k").await;
    scene.resolve(refused.transaction_id(), true).await.assert_problem(409, "conflict");
    for body in [json!({}), json!({"happened": "yes"})] {
        scene.gateway.admin_post(&format!("/v1/usage/{id}/resolve"), body).await.assert_invalid("happened");
    }
    assert_eq!(scene.row(&id).await["outcome"], "unknown");
    scene.assert_books(2, 2).await;
}

async fn the_command_line_resolves_a_call(store: Store) {
    let scene = Scene::start(store, "", &[]).await;
    let (done, lost) = (scene.lose_answer("a").await, scene.lose_command("b").await);
    let resolve =
        async |arguments: &[&str]| scene.gateway.cli(&[&["usage", "resolve"], arguments].concat()).await;
    assert_eq!(resolve(&[&done]).await.code, Some(2));
    assert_eq!(resolve(&[&done, "--happened", "--not-happened"]).await.code, Some(2));
    assert!(resolve(&[&done, "--happened"]).await.success().contains("served"));
    assert_eq!(resolve(&[&lost, "--not-happened", "--json"]).await.json()["outcome"], "timeout");
    resolve(&[&lost, "--happened"]).await.assert_failure(&["not unknown", "409"]);
    scene.assert_books(1, 1).await;
}
