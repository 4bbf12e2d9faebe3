use std::io;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::get;
use futures_util::{StreamExt, stream};
use paystile_meter::Plan;
use tokio::sync::Notify;

use super::Shop;
use crate::support::*;

on_each_store!(
    a_stream_is_charged_at_its_end,
    a_stream_that_fails_is_free,
    leaving_a_stream_is_charged,
    events_that_end_in_an_error_are_free
);

/// Sends one event, and ends as the path says once it is told to.
async fn events(State(go_on): State<Arc<Notify>>, Path(end): Path<String>) -> (StatusCode, Body) {
    let status = if end == "503" { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::OK };
    let last = async move {
        go_on.notified().await;
        match end.as_str() {
            "error" => Err(io::Error::other("on purpose")),
            "panic" => panic!("on purpose"),
            _ => Ok("last"),
        }
    };
    (status, Body::from_stream(stream::iter([Ok("first")]).chain(stream::once(last))))
}

async fn start(store: Store) -> (Shop, Arc<Notify>) {
    let go_on = Arc::new(Notify::new());
    let shop = Shop::start(store, Plan::new(), |meter| {
        Router::new()
            .route("/{end}", get(events))
            .route("/large", get(|| async { vec![b'x'; 300_000] }))
            .route_layer(meter.price(10))
            .with_state(Arc::clone(&go_on))
    })
    .await;
    (shop, go_on)
}

async fn open(shop: &Shop, path: &str) -> Stream {
    let mut stream = Stream::open(shop.get(path)).await;
    stream.read_until("first").await;
    stream
}

async fn a_stream_is_charged_at_its_end(store: Store) {
    let (shop, go_on) = start(store).await;
    let stream = open(&shop, "/well").await;
    assert_eq!(stream.answer.number("x-credits-pending"), 10);
    assert_eq!((shop.rows().await[0].outcome(), shop.balance().await), ("streaming", 100));
    go_on.notify_one();
    assert_eq!(stream.finish().await.unwrap().text(), "firstlast");
    assert_eq!((shop.rows().await[0].outcome(), shop.balance().await), ("served", 90));

    let large = shop.get("/large").fetch().await;
    assert_eq!(
        (large.number("content-length"), large.body.len(), shop.balance().await),
        (300_000, 300_000, 80)
    );
}

async fn a_stream_that_fails_is_free(store: Store) {
    let (shop, go_on) = start(store).await;
    for (path, broken) in [("/error", true), ("/panic", true), ("/503", false)] {
        let stream = open(&shop, path).await;
        go_on.notify_one();
        assert_eq!(stream.finish().await.is_err(), broken, "{path}");
        assert_eq!((shop.rows().await[0].outcome(), shop.balance().await), ("upstream_error", 100), "{path}");
    }
}

async fn leaving_a_stream_is_charged(store: Store) {
    let (shop, _) = start(store).await;
    drop(open(&shop, "/well").await);
    assert_eq!((shop.row_becomes("served").await.charged(), shop.balance().await), (10, 90));
}

#[tokio::test]
async fn closing_refuses_new_calls_and_waits_for_a_stream() {
    let (shop, go_on) = start(Store::Sqlite).await;
    let stream = open(&shop, "/well").await;
    let meanwhile = async {
        shop.get("/large").fetch().await.assert_problem(503, "store_unavailable");
        go_on.notify_one();
        stream.finish().await.unwrap();
    };
    tokio::join!(biased; shop.meter.close(), meanwhile);
    let reopened = paystile_meter::Meter::open(&shop.database.url()).await.unwrap();
    assert_eq!(reopened.balance(&shop.customer).await.unwrap(), 90);
}

async fn events_that_end_in_an_error_are_free(store: Store) {
    const EVENTS: [&str; 2] = ["data: one\n\nevent: er", "ror\ndata: failed\n\n"];
    const HEADERS: [(&str, &str); 1] = [("content-type", "text/event-stream")];
    let shop = Shop::start(store, Plan::new(), |meter| {
        let streamed = async || (HEADERS, Body::from_stream(stream::iter(EVENTS.map(io::Result::Ok))));
        Router::new()
            .route("/streamed", get(streamed))
            .route("/whole", get(async || (HEADERS, EVENTS.concat())))
            .route_layer(meter.price(10))
    })
    .await;
    assert_eq!(shop.get("/streamed").fetch().await.text(), EVENTS.concat());
    assert_eq!(shop.get("/whole").fetch().await.receipt(), (200, 0, 100));
}
