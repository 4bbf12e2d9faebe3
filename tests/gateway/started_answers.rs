//! Once an answer has started, nothing that the caller does makes it free.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::support::*;

on_each_store!(
    too_large_an_upload_does_not_make_a_stream_free,
    a_spoilt_upload_does_not_make_a_short_answer_free,
    an_upstream_that_gives_up_on_a_stalled_upload_is_paid,
    an_upstream_that_gives_up_on_a_slow_reader_is_paid,
);

const EVENTS: &str = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n\
    b\r\ndata: all\n\n\r\n";
const UPSTREAMS_PATIENCE: Duration = Duration::from_secs(2);

/// A call whose upstream the test plays by hand, since the usual mock answers only whole requests.
struct Scene {
    gateway: Gateway,
    customer: Customer,
    caller: RawClient,
    upstream: TcpStream,
}

impl Scene {
    async fn start(store: Store, request: &str, headers: &[&str]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let builder = Gateway::builder(&format!("http://{}", listener.local_addr().unwrap()));
        let gateway = builder.store(store).config("server.max_request_body = '1KiB'").start().await;
        let customer = gateway.customer(100).await;
        let mut caller = gateway.raw(&customer).await;
        caller.send_head(request, headers).await;
        let (mut upstream, _) = within_patience("a connection", listener.accept()).await.unwrap();
        within_patience("a request", upstream.read_u8()).await.unwrap();
        Self { gateway, customer, caller, upstream }
    }

    async fn with_open_upload(store: Store, answer: &str) -> Self {
        let mut scene = Self::start(store, "POST /", &["Transfer-Encoding: chunked"]).await;
        scene.upstream.write_all(answer.as_bytes()).await.unwrap();
        scene
    }
}

async fn assert_charged(gateway: &Gateway, customer: &Customer) {
    assert_fields(
        &gateway.final_row(customer).await,
        json!({"status": 200, "outcome": "served", "charged": 10}),
    );
    assert_eq!(gateway.balance(customer).await, 90);
}

async fn too_large_an_upload_does_not_make_a_stream_free(store: Store) {
    let mut scene = Scene::with_open_upload(store, EVENTS).await;
    scene.caller.read_until("data: all").await;
    scene.caller.send_chunk([b'x'; 2000]).await;
    assert_charged(&scene.gateway, &scene.customer).await;
}

async fn a_spoilt_upload_does_not_make_a_short_answer_free(store: Store) {
    let mut scene = Scene::with_open_upload(store, "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf").await;
    // Nothing shows that the gateway has the head, since it holds a short answer back until that is whole.
    sleep(millis(500)).await;
    scene.caller.send_chunk([b'x'; 2000]).await;
    assert_charged(&scene.gateway, &scene.customer).await;
}

async fn an_upstream_that_gives_up_on_a_stalled_upload_is_paid(store: Store) {
    for last_words in ["", "e\r\nevent: error\n\n\r\n0\r\n\r\n"] {
        let mut scene = Scene::with_open_upload(store, EVENTS).await;
        scene.caller.read_until("data: all").await;
        sleep(UPSTREAMS_PATIENCE).await;
        scene.upstream.write_all(last_words.as_bytes()).await.unwrap();
        scene.upstream.shutdown().await.unwrap();
        assert_charged(&scene.gateway, &scene.customer).await;
    }
}

async fn an_upstream_that_gives_up_on_a_slow_reader_is_paid(store: Store) {
    let Scene { gateway, customer, mut caller, mut upstream } = Scene::start(store, "GET /", &[]).await;
    let sending: JoinHandle<()> = tokio::spawn(async move {
        upstream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 1000000000\r\n\r\n").await.unwrap();
        let piece = vec![b'x'; 64 << 10];
        while let Ok(written) = timeout(UPSTREAMS_PATIENCE, upstream.write_all(&piece)).await {
            written.unwrap();
        }
    });
    within_patience("the upstream to give up", sending).await.unwrap();
    caller.read_until_closed().await;
    assert_charged(&gateway, &customer).await;
}
