//! Units from the request, and units that count bytes and seconds.

use crate::support::*;

on_each_store!(a_batch_is_priced_before_the_call, bytes_and_seconds_are_counted);

const CONFIG: &str = r#"
    [[routes]]
    path = "/batch"
    price = 1
    metered = { max = 201, units = [
      { name = "items", from = "request", json = "/items", measure = "length", credits = 2 },
      { name = "copies", from = "request", query = "n", default = 1, credits = 10 },
    ] }

    [[routes]]
    path = "/file"
    price = 0
    metered = { max = 90, units = [
      { name = "up", from = "request", measure = "bytes", credits = 1, per = 10 },
      { name = "down", measure = "bytes", credits = 5, per = 100_000 },
    ] }

    [[routes]]
    path = "/work"
    price = 0
    metered = { max = 90, units = [
      { measure = "seconds", credits = 1 },
      { name = "fresh", json = "/all", minus = "/cached", credits = 1 },
    ] }

    [[routes]]
    path = "/search"
    price = 3
    free_if = [{ json = "/hits", equals = 0 }, { header = "X-Miss" }]

    [[routes]]
    path = "/always"
    price = 3
    free_if = []
"#;

async fn a_batch_is_priced_before_the_call(store: Store) {
    let (gateway, upstream, customer) = setup(store, CONFIG).await;
    let batch = |path, items| gateway.post(&customer, path, json!({"items": vec![0; items]}));
    let answer = batch("/batch", 7).await;
    assert_eq!(answer.receipt(), (200, 25, 75));
    assert_fields(&gateway.row(&answer).await, json!({"units": {"items": 7, "copies": 1}, "reason": null}));

    assert_eq!(batch("/batch?n=7", 3).await.assert_problem(402, "insufficient_credits")["price"], 77);
    batch("/batch", 96).await.assert_problem(400, "invalid_request");
    batch("/batch?n=-1", 1).await.assert_invalid("n");
    gateway.post(&customer, "/batch", json!({})).await.assert_invalid("/items");
    assert_eq!(upstream.hits(), 1);

    // Each holds only its 25 credits, so all three run at once.
    let gate = Gate::default();
    upstream.always(Reply::ok().behind(&gate));
    let calls = tokio::spawn(join_all([batch("/batch", 7), batch("/batch", 7), batch("/batch", 7)]));
    upstream.wait_for_hits(4).await;
    gate.open();
    assert!(calls.await.unwrap().iter().all(|answer| answer.number("x-credits-charged") == 25));
    gateway.verify().await.success();
}

async fn bytes_and_seconds_are_counted(store: Store) {
    let (gateway, upstream, customer) = setup(store, CONFIG).await;
    upstream.once(Reply::whole(200, &["Content-Type: text/csv"], vec![b'x'; 1_000_000]));
    let file = gateway
        .request(&customer, Method::POST, "/file")
        .header("Accept-Encoding", "gzip")
        .body("x".repeat(25));
    let row = gateway.row(&file.fetch().await).await;
    assert_fields(&row, json!({"units": {"up": 25, "down": 1_000_000}, "charged": 53, "reason": null}));
    assert_eq!(upstream.last_request().header("accept-encoding"), Some("identity"));
    let zipped =
        gateway.request(&customer, Method::POST, "/file").header("Content-Encoding", "gzip").body("x");
    zipped.fetch().await.assert_problem(400, "invalid_request");

    for (body, fresh) in [(r#"{"all":9,"cached":2}"#, 7), (r#"{"all":1,"cached":2}"#, 0)] {
        upstream.once(
            Reply::head(200, &[&format!("Content-Length: {}", body.len())]).pause(millis(20)).bytes(body),
        );
        let row = gateway.row(&gateway.get(&customer, "/work").await).await;
        let seconds = row["duration_ms"].as_u64().unwrap().div_ceil(1000);
        assert_fields(
            &row,
            json!({"units": {"seconds": seconds, "fresh": fresh}, "charged": seconds + fresh}),
        );
    }
}

#[tokio::test]
async fn free_if_replaces_the_usual_test_for_a_failure() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, CONFIG).await;
    let error = || Reply::events().event(r#"{"error":{}}"#).end();
    for (path, reply, charged) in [
        ("/search", Reply::whole(200, &[], r#"{"hits":0}"#), 0),
        ("/search", Reply::whole(404, &["X-Miss: 1"], ""), 0),
        ("/search", Reply::events().event(r#"{"hits":1}"#).event(r#"{"hits":0}"#).end(), 0),
        ("/search", Reply::events().event(r#"{"hits":0}"#).event(r#"{"hits":1}"#).end(), 3),
        ("/search", Reply::whole(200, &[], r#"{"hits":2,"first":{"hits":0}}"#), 3),
        ("/search", error(), 3),
        ("/always", error(), 3),
    ] {
        upstream.once(reply);
        let answer = gateway.get(&customer, path).await;
        let (outcome, reason) =
            if charged == 0 { ("upstream_error", Some("error_in_body")) } else { ("served", None) };
        assert_fields(
            &gateway.row(&answer).await,
            json!({"charged": charged, "outcome": outcome, "reason": reason}),
        );
    }
}
