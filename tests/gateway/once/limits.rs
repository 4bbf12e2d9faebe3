//! What a key may look like, where one is needed, and how much is kept for how long.

use super::*;

const MIB: usize = 1 << 20;

on_each_store!(
    a_malformed_key_is_a_400_that_says_why,
    a_route_can_require_a_key,
    a_keyed_request_may_have_1_mib,
    a_response_is_kept_up_to_1_mib,
    a_key_is_kept_24_hours_after_its_call_is_resolved,
);

async fn a_malformed_key_is_a_400_that_says_why(store: Store) {
    let scene = Scene::start(store, "", &[]).await;
    let too_long = "k".repeat(256);
    for (key, why) in
        [("", "255"), ("\"\"", "255"), (&too_long, "255"), ("\"open", "quote"), ("열쇠", "ASCII")]
    {
        let answer = scene.send(key).await;
        answer.assert_invalid("Idempotency-Key");
        assert!(answer.text().contains(why), "{answer:?}");
    }
    scene.command("a").header("Idempotency-Key", "b").fetch().await.assert_invalid("Idempotency-Key");
    for key in [&too_long[1..], r#"it's "a" {key}, 100% \ NULL"#] {
        let first = scene.send(key).await;
        assert_eq!(scene.gateway.row(&first).await["idempotency_key"], key);
        assert_replay(&scene.send(key).await, first.transaction_id(), Reply::BODY);
    }
    scene.assert_books(2, 2).await;
}

async fn a_route_can_require_a_key(store: Store) {
    let scene = Scene::start(store, "", &["idempotency = 'required'", CHECK]).await;
    let unkeyed = async |path| scene.gateway.request(&scene.customer, Method::POST, path).fetch().await;
    unkeyed(COMMANDS).await.assert_problem(400, "idempotency_key_required");
    assert_eq!(scene.send("k").await.receipt(), (200, 10, 90));
    assert_eq!(unkeyed("/other").await.receipt(), (200, 10, 80));
    assert_eq!(scene.upstream.last_request().header("idempotency-key"), None);
    scene.assert_books(2, 2).await;
}

async fn a_keyed_request_may_have_1_mib(store: Store) {
    let scene = Scene::start(store, "", &[]).await;
    let request = format!("POST {COMMANDS}");
    let mut declared = scene.gateway.raw(&scene.customer).await;
    let length = format!("Content-Length: {}", MIB + 1);
    declared.call(&request, &["Idempotency-Key: k", &length]).await.assert_problem(413, "too_large");

    let mut chunked = scene.gateway.raw(&scene.customer).await;
    chunked.send_head(&request, &["Idempotency-Key: k", "Transfer-Encoding: chunked"]).await;
    chunked.send_chunk(vec![b'x'; MIB]).await;
    chunked.send_chunk("x").await;
    chunked.read_answer().await.assert_problem(413, "too_large");

    assert_eq!(scene.command("k").body(vec![b'x'; MIB]).fetch().await.receipt(), (200, 10, 90));
    assert_eq!((scene.upstream.counts().begun, scene.upstream.last_request().body.len()), (1, MIB));
}

async fn a_response_is_kept_up_to_1_mib(store: Store) {
    let scene = Scene::start(store, "", &[]).await;
    let body = "x".repeat(MIB + 1);
    scene.device.answer_next_command(Reply::whole(200, &[], &body[1..]));
    let first = scene.send("fits").await;
    assert_replay(&scene.send("fits").await, first.transaction_id(), &body[1..]);

    scene.device.answer_next_command(Reply::whole(200, &[], &body));
    let first = scene.send("over").await;
    assert_eq!(first.body.len(), MIB + 1);
    let problem = scene.send("over").await.assert_problem(409, "response_not_stored");
    assert_eq!(problem["transaction_id"], first.transaction_id());
    scene.assert_books(2, 2).await;
}

async fn a_key_is_kept_24_hours_after_its_call_is_resolved(store: Store) {
    let mut scene = Scene::start(store, "", &[]).await;
    let first = scene.send("finished").await;
    scene.lose_answer("unknown").await;

    age_keys(&mut scene, Duration::from_mins(23 * 60 + 30)).await;
    assert_replay(&scene.send("finished").await, first.transaction_id(), Reply::BODY);
    age_keys(&mut scene, Duration::from_mins(31)).await;
    assert_eq!(scene.command("finished").body("lock").fetch().await.receipt(), (200, 10, 80));
    scene.send("unknown").await.assert_problem(409, "outcome_unknown");
}

async fn age_keys(scene: &mut Scene, by: Duration) {
    assert!(scene.gateway.stop().await.success());
    let sql = format!("UPDATE claims SET expires_at = expires_at - {}", by.as_millis());
    scene.gateway.database.execute(&sql).await;
    scene.gateway.restart().await;
}
