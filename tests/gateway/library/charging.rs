use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::extract::{Path, Request};
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn, map_response};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get, post};
use axum::{Extension, Router};
use paystile_meter::{Caller, Meter, Overdraft, Plan};
use tokio::io::AsyncWriteExt;
use tokio::sync::{Barrier, Notify};

use super::Shop;
use crate::support::*;

on_each_store!(
    the_handlers_status_decides,
    middleware_outside_the_price_decides,
    prevent_serves_only_what_is_paid_for,
    forgive_stops_at_zero,
    a_caller_who_hangs_up_is_charged,
);

async fn fail(Path(status): Path<u16>) -> Result<(), StatusCode> {
    Err(StatusCode::from_u16(status).unwrap())
}

async fn explode() -> &'static str {
    panic!("on purpose")
}

async fn who(caller: Extension<Caller>) -> String {
    format!("{} {}", caller.customer_id(), caller.plan())
}

fn app(meter: &Meter) -> Router {
    Router::new()
        .route("/who", get(who).layer(meter.price(10).named("who")))
        .route("/fail/{status}", get(fail).layer(meter.price(10)))
        .route("/panic", any(explode).layer(meter.price(10)))
        .route("/dear", get(explode).layer(meter.price(101)))
        .route("/upload", post(|text: String| async { text }).layer(meter.price(10)))
}

async fn the_handlers_status_decides(store: Store) {
    let shop = Shop::start(store, Plan::new(), app).await;
    let served = shop.get("/who").fetch().await;
    assert_eq!((served.receipt(), served.text()), ((200, 10, 90), &*format!("{} default", shop.customer)));
    let row = shop.row_becomes("served").await;
    assert_eq!((row.id(), row.route(), row.path()), (served.transaction_id(), "who", "/who"));

    for (path, status, charged, outcome) in [
        ("/fail/404", 404, 10, "served"),
        ("/fail/429", 429, 0, "not_charged"),
        ("/fail/500", 500, 0, "upstream_error"),
        ("/panic", 500, 0, "upstream_error"),
        ("/upload", 405, 0, "refused"),
        ("/dear", 402, 0, "refused"),
    ] {
        assert_eq!(shop.get(path).fetch().await.receipt(), (status, charged, 80), "{path}");
        let row = &shop.rows().await[0];
        assert_eq!(
            (row.path(), row.status(), row.charged(), row.outcome()),
            (path, status, charged, outcome)
        );
    }
    assert_eq!((shop.rows().await.len(), shop.balance().await), (7, 80));
    assert_eq!(shop.rows().await[5].route(), "/fail/{status}");
}

async fn middleware_outside_the_price_decides(store: Store) {
    async fn swap(mut response: Response) -> Response {
        *response.status_mut() = match response.status().as_u16() {
            404 => StatusCode::BAD_GATEWAY,
            402 | 500 => StatusCode::UNPROCESSABLE_ENTITY,
            _ => response.status(),
        };
        response
    }
    let shop = Shop::start(store, Plan::new(), |meter| {
        app(meter).route("/free", get(|| async {})).layer(map_response(swap)).layer(meter.final_status())
    })
    .await;
    assert_eq!(shop.get("/fail/404").fetch().await.receipt(), (502, 0, 100));
    assert_eq!(shop.get("/fail/500").fetch().await.receipt(), (422, 10, 90));
    assert_eq!(shop.get("/panic").fetch().await.receipt(), (422, 0, 90));
    assert_eq!(shop.get("/dear").fetch().await.receipt(), (422, 0, 90));
    assert_eq!(shop.anonymous(Method::GET, "/free").fetch().await.status, 200);
    assert_eq!(shop.rows().await.len(), 4);
}

#[tokio::test]
async fn a_timeout_is_free_and_gives_back_its_hold() {
    let started = Arc::new(Notify::new());
    let seen = Arc::clone(&started);
    let stall = move || async move {
        started.notify_one();
        std::future::pending::<()>().await;
    };
    let give_up = move |request: Request, next: Next| {
        let seen = Arc::clone(&seen);
        async move {
            tokio::select! {
                response = next.run(request) => response,
                () = seen.notified() => StatusCode::GATEWAY_TIMEOUT.into_response(),
            }
        }
    };
    let shop = Shop::start(Store::Sqlite, Plan::new().overdraft(Overdraft::Prevent), |meter| {
        let app = app(meter).route("/stall", get(stall).layer(meter.price(100)));
        app.layer(from_fn(give_up)).layer(meter.final_status())
    })
    .await;
    assert_eq!(shop.get("/stall").fetch().await.receipt(), (504, 0, 100));
    assert_eq!(shop.get("/who").fetch().await.receipt(), (200, 10, 90));
}

#[tokio::test]
async fn a_retried_request_is_one_call() {
    async fn twice(request: Request, next: Next) -> Response {
        let (head, body) = request.into_parts();
        next.clone().run(Request::from_parts(head.clone(), body)).await;
        next.run(Request::from_parts(head, Default::default())).await
    }
    let shop = Shop::start(Store::Sqlite, Plan::new(), |meter| {
        app(meter).layer(from_fn(twice)).layer(meter.final_status())
    })
    .await;
    assert_eq!(shop.get("/who").fetch().await.receipt(), (200, 10, 90));
    assert_eq!(shop.rows().await.len(), 1);
}

/// Makes 50 calls at once to a handler that waits until `together` are in it. Returns the 200s, 402s and hits.
async fn race(store: Store, overdraft: Overdraft, together: usize) -> (Shop, [usize; 3]) {
    let (hits, barrier) = (Arc::new(AtomicUsize::new(0)), Arc::new(Barrier::new(together)));
    let counter = Arc::clone(&hits);
    let handler = move || async move {
        counter.fetch_add(1, Ordering::SeqCst);
        barrier.wait().await;
    };
    let app = |meter: &Meter| Router::new().route("/", get(handler).layer(meter.price(10)));
    let shop = Shop::start(store, Plan::new().overdraft(overdraft), app).await;
    let answers = join_all((0..50).map(|_| shop.get("/").fetch())).await;
    let count = |status| answers.iter().filter(|answer| answer.status == status).count();
    (shop, [count(200), count(402), hits.load(Ordering::SeqCst)])
}

async fn prevent_serves_only_what_is_paid_for(store: Store) {
    let (shop, counts) = race(store, Overdraft::Prevent, 10).await;
    assert_eq!((counts, shop.balance().await), ([10, 40, 10], 0));
}

async fn forgive_stops_at_zero(store: Store) {
    let (shop, counts) = race(store, Overdraft::Forgive, 50).await;
    assert_eq!((counts, shop.balance().await), ([50, 0, 50], 0));
    let sums =
        shop.rows().await.iter().fold((0, 0), |sum, row| (sum.0 + row.charged(), sum.1 + row.forgiven()));
    assert_eq!(sums, (100, 400));
}

async fn a_caller_who_hangs_up_is_charged(store: Store) {
    let (started, dropped) = (Arc::new(Notify::new()), tokio_util::sync::CancellationToken::new());
    let (in_handler, gone) = (Arc::clone(&started), dropped.clone());
    let handler = move || async move {
        in_handler.notify_one();
        gone.cancelled().await;
    };
    let notice_drop = move |request: Request, next: Next| {
        let guard = dropped.clone().drop_guard();
        async move {
            let _guard = guard;
            next.run(request).await
        }
    };
    let shop = Shop::start(store, Plan::new(), |meter| {
        Router::new().route("/", get(handler).layer(meter.price(10))).layer(from_fn(notice_drop))
    })
    .await;
    tokio::select! {
        _ = shop.get("/").fetch() => panic!("answered before the hang-up"),
        () = started.notified() => {}
    }
    assert_eq!((shop.row_becomes("served").await.charged(), shop.balance().await), (10, 90));
}

#[tokio::test]
async fn an_unfinished_upload_is_free() {
    let shop = Shop::start(Store::Sqlite, Plan::new(), app).await;
    let mut socket = tokio::net::TcpStream::connect(shop.url.trim_start_matches("http://")).await.unwrap();
    let key = shop.key.secret();
    let request =
        format!("POST /upload HTTP/1.1\r\nHost: a\r\nX-API-Key: {key}\r\nContent-Length: 9\r\n\r\nhalf");
    socket.write_all(request.as_bytes()).await.unwrap();
    socket.shutdown().await.unwrap();
    assert_eq!(shop.row_becomes("refused").await.reason(), Some("upload_unfinished"));
    assert_eq!(shop.balance().await, 100);
}

#[tokio::test]
async fn preflights_and_bad_keys_reach_no_handler() {
    let shop = Shop::start(Store::Sqlite, Plan::new(), app).await;
    let preflight = shop.anonymous(Method::OPTIONS, "/panic").header("origin", "https://app.example");
    assert_eq!(preflight.header("access-control-request-method", "GET").fetch().await.status, 204);
    shop.anonymous(Method::OPTIONS, "/panic").fetch().await.assert_problem(401, "missing_key");
    shop.meter.revoke_key(shop.key.id()).await.unwrap();
    shop.get("/panic").fetch().await.assert_problem(401, "invalid_key");
    assert!(shop.rows().await.is_empty());
}

#[tokio::test]
async fn a_plan_that_is_not_enforced_only_logs() {
    let app = |meter: &Meter| Router::new().route("/", get(who).layer(meter.price(500)));
    let shop = Shop::start(Store::Sqlite, Plan::new().enforce(false), app).await;
    assert_eq!(shop.get("/").fetch().await.receipt(), (200, 0, 100));
    assert_eq!(shop.row_becomes("served").await.reason(), Some("not_enforced"));
}

#[tokio::test]
async fn a_paid_answer_is_kept_from_shared_caches() {
    let cacheable = async || [("cache-control", "public, max-age=60"), ("cdn-cache-control", "max-age=60")];
    let app = |meter: &Meter| Router::new().route("/", get(cacheable).layer(meter.price(10)));
    let shop = Shop::start(Store::Sqlite, Plan::new(), app).await;
    let answer = shop.get("/").fetch().await;
    assert_eq!(
        (answer.header("cache-control"), answer.header("cdn-cache-control")),
        (Some("private, max-age=60"), None)
    );
}
