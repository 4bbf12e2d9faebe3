//! Callers, late answers, checks, undos and the operator, all at once.

use super::*;

on_each_store!(
    a_hundred_racing_requests_reach_the_upstream_once,
    a_key_that_is_still_running_gets_409,
    no_connection_or_lock_is_held_across_a_call,
    an_answer_after_the_timeout_changes_nothing,
    of_racing_resolves_one_wins,
    a_late_confirmation_does_not_overrule_the_operator,
    a_late_confirmation_does_not_charge_beside_a_second_try,
    a_running_second_try_cannot_be_resolved_or_undone,
    a_call_that_is_being_undone_is_never_charged,
);

async fn a_hundred_racing_requests_reach_the_upstream_once(store: Store) {
    let mut scene = Scene::start(store, "", &[]).await;
    for customers in 1..=2 {
        scene.customer = scene.gateway.customer(100).await;
        let answers = join_all((0..100).map(|_| scene.send("k"))).await;
        let (fresh, others): (Vec<_>, Vec<_>) =
            answers.iter().partition(|answer| answer.number("x-credits-charged") == 10);
        assert_eq!((fresh.len(), scene.upstream.hits()), (1, customers));
        for answer in others {
            match answer.status {
                200 => assert_replay(answer, fresh[0].transaction_id(), Reply::BODY),
                _ => drop(answer.assert_problem(409, "call_in_progress")),
            }
        }
        scene.assert_books(customers, 1).await;
    }
}

async fn a_key_that_is_still_running_gets_409(store: Store) {
    let (scene, gate) = (Scene::start(store, HONORS, &[]).await, Gate::default());
    scene.device.answer_next_command(Reply::ok().behind(&gate));
    let first = tokio::spawn(scene.send("k"));
    scene.upstream.wait_for_hits(1).await;
    scene.gateway.assert_turned_away(&scene.send("k").await, 409, "call_in_progress").await;
    scene.command("k").body("lock").fetch().await.assert_problem(422, "idempotency_key_reused");
    gate.open();
    assert_eq!(first.await.unwrap().receipt(), (200, 10, 90));
    scene.assert_books(1, 1).await;
}

async fn no_connection_or_lock_is_held_across_a_call(store: Store) {
    let (scene, gate) = (Scene::start(store, "server.database_connections = 2", &[]).await, Gate::default());
    scene.gateway.grant(&scene.customer, 900).await;
    scene.upstream.always(Reply::ok().behind(&gate));
    let calls = tokio::spawn(join_all((0..100).map(|number| scene.send(&number.to_string()))));
    // All are at the upstream together, so they take as long as one.
    scene.upstream.wait_for_hits(100).await;
    assert_eq!(scene.gateway.balance(&scene.customer).await, 1000);
    drop(scene.gateway.database.lock("claims, accounts").await);
    gate.open();
    assert!(calls.await.unwrap().iter().all(|answer| answer.number("x-credits-charged") == 10));
    assert_eq!(scene.gateway.balance(&scene.customer).await, 0);
}

async fn an_answer_after_the_timeout_changes_nothing(store: Store) {
    let is_ignored = async |setting, outcome, effects: u8| {
        let (scene, gate) =
            (Scene::start(store, "", &[setting, "timeout.call = '3s'"]).await, Gate::default());
        scene.device.answer_next_command(Reply::ok().behind(&gate));
        let first = scene.send("k").await;
        first.assert_problem(504, "upstream_timeout");
        gate.open();
        scene.wait_for_outcome(first.transaction_id(), outcome).await;
        let_the_resolver_run().await;
        scene.assert_books(effects.into(), effects.into()).await;
    };
    join_all([is_ignored(CHECK, "served", 1), is_ignored(UNDO, "undone", 0)]).await;
}

async fn of_racing_resolves_one_wins(store: Store) {
    let scene = Scene::start(store, "", &[]).await;
    let id = scene.lose_answer("k").await;
    let answers = join_all((0..20).map(|number| scene.resolve(&id, number % 2 == 0))).await;
    let winners: Vec<_> = (0..20).filter(|&number| answers[number].status != 409).collect();
    assert_eq!(winners.len(), 1, "{answers:#?}");
    assert_eq!(scene.row(&id).await, answers[winners[0]].json(200));
    scene.assert_books(1, (winners[0] % 2 == 0).into()).await;
}

/// Leaves the call `k` unknown, with a status check waiting at the gate for `reply`.
async fn hold_a_check(scene: &Scene, reply: Reply) -> (String, Gate) {
    let gate = Gate::default();
    scene.device.override_with("GET", reply.behind(&gate));
    let id = scene.lose_answer("k").await;
    scene.device.wait_for("GET", 1).await;
    (id, gate)
}

async fn release(scene: &Scene, check: &Gate, left_in_flight: u64) {
    check.open();
    scene.gateway.wait_for_in_flight(left_in_flight).await;
    let_the_resolver_run().await;
}

async fn a_late_confirmation_does_not_overrule_the_operator(store: Store) {
    for happened in [true, false] {
        let scene = Scene::start(store, "", &[CHECK]).await;
        let (id, check) = hold_a_check(&scene, Device::confirmation()).await;
        let row = scene.resolve(&id, happened).await.json(200);
        release(&scene, &check, 0).await;
        assert_eq!(scene.row(&id).await, row);
        scene.assert_books(1, happened.into()).await;
    }
}

async fn a_late_confirmation_does_not_charge_beside_a_second_try(store: Store) {
    let scene = Scene::start(store, HONORS, &[CHECK]).await;
    scene.device.drop_duplicates();
    let (id, check) = hold_a_check(&scene, Device::confirmation()).await;
    let second = scene.send("k").await;
    release(&scene, &check, 0).await;
    assert_eq!(scene.row(&id).await["reason"], "retried");
    assert_replay(&scene.send("k").await, second.transaction_id(), Reply::BODY);
    scene.assert_books(1, 1).await;
}

async fn a_running_second_try_cannot_be_resolved_or_undone(store: Store) {
    let last_check = "status_check = { path = '/commands/{idempotency_key}', give_up_after = '1ms' }";
    for late_answer in [Device::confirmation(), Reply::status(404)] {
        let (scene, answer) = (Scene::start(store, HONORS, &[last_check, UNDO]).await, Gate::default());
        scene.device.drop_duplicates();
        let (id, check) = hold_a_check(&scene, late_answer).await;
        scene.device.answer_next_command(Reply::ok().behind(&answer));
        let second = tokio::spawn(scene.send("k"));
        scene.device.wait_for("POST", 2).await;

        scene.resolve(&id, true).await.assert_problem(409, "call_in_progress");
        release(&scene, &check, 1).await;
        answer.open();
        assert_eq!(second.await.unwrap().receipt(), (200, 10, 90));
        scene.assert_books(1, 1).await;
    }
}

async fn a_call_that_is_being_undone_is_never_charged(store: Store) {
    let (scene, gate) = (Scene::start(store, HONORS, &[UNDO]).await, Gate::default());
    scene.device.override_with("DELETE", Reply::ok().behind(&gate));
    let id = scene.lose_command("k").await;
    scene.device.wait_for("DELETE", 1).await;
    scene.resolve(&id, true).await.assert_problem(409, "conflict");
    scene.send("k").await.assert_problem(409, "outcome_unknown");

    // The operator may end the wait. The undo still under way then names a key that is no longer in use.
    assert_eq!(scene.resolve(&id, false).await.json(200)["outcome"], "undone");
    let second = scene.send("k").await;
    assert_ne!(scene.device.keys()[0], scene.device.keys()[1]);
    release(&scene, &gate, 0).await;
    assert_replay(&scene.send("k").await, second.transaction_id(), Reply::BODY);
    scene.assert_books(1, 1).await;
}
