//! After an erasure, a search for the customer's details finds nothing. Each search first finds them.

use std::collections::BTreeSet;

use super::scene::{MARKERS, Scene, markers_in};
use super::*;

on_each_store!(
    no_table_and_no_new_backup_has_a_trace,
    an_erasure_that_was_cut_short_is_finished_by_a_repeat,
    an_erasure_that_was_cut_short_is_finished_after_a_restart,
    other_customers_keep_everything,
);

async fn no_table_and_no_new_backup_has_a_trace(store: Store) {
    let mut scene = Scene::start(store, "").await;
    let hits = scene.upstream.hits();
    let in_flight = [
        scene.call("/slow"),
        scene.call("/slow").header("Idempotency-Key", "zq-in-flight"),
        scene.call("/slow/lost").header("Idempotency-Key", "zq-in-flight-too"),
    ]
    .map(|call| tokio::spawn(call.fetch()));
    let stream = Stream::open(scene.call("/stream")).await;
    scene.upstream.wait_for_hits(hits + 4).await;

    let all = BTreeSet::from_iter(MARKERS.iter().copied());
    assert_eq!(BTreeSet::from_iter(scene.traces().await.into_iter().flat_map(|found| found.1)), all);
    assert_eq!(markers_in(scene.backup("before.db").await), all);
    let letters = column(&scene.gateway.list("/v1/mail-deliveries").await, "type");
    assert!(letters.contains(&json!("mail.invitation")), "{letters:?}");

    erase(&scene.gateway, &scene.customer).await;
    assert_eq!(scene.traces().await, []);
    let of_customer = format!("outbox WHERE body LIKE '%{}%'", scene.customer.id);
    assert_eq!(scene.gateway.database.count(&of_customer).await, 0);

    scene.gate.open();
    let statuses = Vec::from_iter(join_all(in_flight).await.into_iter().map(|answer| answer.unwrap().status));
    assert_eq!(statuses, [200, 200, 502]);
    stream.finish().await.unwrap();
    eventually("the stream to have its final row", async || {
        scene.gateway.rows(&scene.customer).await.iter().all(|row| row["outcome"] != "streaming")
    })
    .await;
    assert_eq!(markers_in(scene.backup("after.db").await), BTreeSet::new());
    // A replay of the journal brings nothing back.
    scene.gateway.restart().await;
    assert_eq!(scene.traces().await, []);
    assert_eq!(scene.gateway.rows(&scene.customer).await.len(), 9);
    scene.gateway.verify().await.success();
}

/// An erasure that has ended the account, and then failed to clear its calls.
async fn cut_short(store: Store) -> Scene {
    let scene = Scene::start(store, "").await;
    let (gateway, path) = (&scene.gateway, scene.customer.path(""));
    gateway.database.refuse("UPDATE", "usage").await;
    gateway.admin_delete(&path).await.assert_problem(503, "store_unavailable");
    gateway.database.allow("usage").await;
    gateway.admin_get(&path).await.assert_problem(404, "not_found");
    assert!(scene.traces().await.iter().any(|(table, _)| table == "usage"));
    scene
}

async fn an_erasure_that_was_cut_short_is_finished_by_a_repeat(store: Store) {
    let scene = cut_short(store).await;
    erase(&scene.gateway, &scene.customer).await;
    assert_eq!(scene.traces().await, []);
    assert_eq!(scene.gateway.list("/v1/audit?action=customer.erase").await.len(), 1);
}

async fn an_erasure_that_was_cut_short_is_finished_after_a_restart(store: Store) {
    let mut scene = cut_short(store).await;
    scene.gateway.kill().await;
    // One that began within the last minute is left to its own request.
    scene.gateway.database.execute("UPDATE customers SET erased_at = erased_at - 61000").await;
    scene.gateway.restart().await;
    eventually("the erasure to finish", async || scene.traces().await.is_empty()).await;
    scene.gateway.verify().await.success();
}

async fn other_customers_keep_everything(store: Store) {
    let scene = Scene::start(store, "").await;
    let (gateway, other) = (&scene.gateway, scene.gateway.customer(100).await);
    assert_eq!(gateway.get(&other, "/").await.status, 200);
    let (traces, events) = (scene.traces().await, gateway.list("/v1/webhook-deliveries").await.len());
    erase(gateway, &other).await;
    assert_eq!(scene.traces().await, traces);
    // Only the event of the other's opening balance is gone.
    assert_eq!(gateway.list("/v1/webhook-deliveries").await.len(), events - 1);
    let replay = scene.call("").header("Idempotency-Key", "zq-idempotency-key").fetch().await;
    assert_eq!((replay.text(), replay.header("idempotent-replayed")), ("zq-response", Some("true")));
}

/// One test, because OpenSearch is slow to start.
#[tokio::test]
#[ignore = "needs OpenSearch and PostgreSQL"]
async fn the_search_index_has_no_trace() {
    let server = OpenSearch::start().await;
    for (store, index) in [(Store::Sqlite, "on-sqlite"), (Store::Postgres, "on-postgres")] {
        let relay = IndexRelay::to(&server).await;
        let scene =
            Scene::start(store, &format!("search_index = {{ url = {:?}, index = {index:?} }}", relay.url))
                .await;
        let (gateway, other) = (&scene.gateway, scene.gateway.customer(0).await);
        // The index also has the details as trigrams in hex, and each marker starts with this one.
        let found = async || {
            let documents = json!(server.documents(index).await).to_string();
            (documents.contains(&other.id), markers_in(&documents), documents.contains(&hex::encode("zq-")))
        };
        let before = (true, BTreeSet::from(["zq-name", "zq-contact", "zq-external-id"]), true);
        eventually("the index to have the details", async || found().await == before).await;

        relay.set(Line::Cut);
        erase(gateway, &scene.customer).await;
        relay.set(Line::Open);
        eventually("the index to lose the details", async || found().await == (true, BTreeSet::new(), false))
            .await;
        for text in ["zq-", &scene.customer.id] {
            assert_eq!(gateway.list(&format!("/v1/customers?q={text}")).await, [Value::Null; 0], "{text}");
        }
    }
}
