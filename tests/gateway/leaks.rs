//! However a call ends, it gives back its bulkhead slot, its place in `max_in_flight` and its half-open permit.

use crate::support::*;

/// Room for one call at a time. After a failure the breaker is soon half-open, with one permit.
const ROOM_FOR_ONE: &str = r#"
    server.max_request_body = "20KiB"
    plans.default.max_in_flight = 1
    routes = [
        { path = "/", price = 1 },
        { path = "/short-call", price = 1, timeout = { call = "200ms" } },
        { path = "/short-stream", price = 1, timeout = { stream = "200ms" } },
    ]
    [upstreams.api]
    bulkhead.max_concurrent_calls = 1
    [upstreams.api.circuit_breaker]
    sliding_window_size = 1
    wait_duration_in_open_state = "1ms"
    permitted_number_of_calls_in_half_open_state = 1
    automatic_transition_from_open_to_half_open_enabled = true"#;

#[derive(Clone, Copy, Debug)]
enum Exit {
    HangUpBeforeAnswer,
    HangUpOnStream,
    Timeout,
    StreamTimeout,
    Reset,
    BrokenStream,
    UnfinishedUpload,
    UploadTooLarge,
}

impl Exit {
    const ALL: [Self; 8] = [
        Self::HangUpBeforeAnswer,
        Self::HangUpOnStream,
        Self::Timeout,
        Self::StreamTimeout,
        Self::Reset,
        Self::BrokenStream,
        Self::UnfinishedUpload,
        Self::UploadTooLarge,
    ];

    /// Makes a call that ends in this way, and waits for its row.
    async fn take(self, gateway: &Gateway, upstream: &Upstream, customer: &Customer) {
        let (gate, before) = (Gate::default(), upstream.counts().begun);
        let endless = Reply::events().event("one").stall();
        let (request, reply) = match self {
            Self::HangUpBeforeAnswer => ("GET /", endless.behind(&gate)),
            Self::HangUpOnStream => ("GET /", endless),
            Self::Timeout => ("GET /short-call", Reply::silence()),
            Self::StreamTimeout => ("GET /short-stream", endless),
            Self::Reset => ("GET /", Reply::reset()),
            Self::BrokenStream => ("GET /", Reply::events().event("one").close()),
            Self::UnfinishedUpload | Self::UploadTooLarge => ("POST /", Reply::ok()),
        };
        upstream.always(reply);
        let mut caller = gateway.raw(customer).await;
        if request == "POST /" {
            caller.send_head(request, &["Transfer-Encoding: chunked"]).await;
            caller.send_chunk("part").await;
        } else {
            caller.send_head(request, &[]).await;
        }
        match self {
            Self::HangUpBeforeAnswer | Self::UnfinishedUpload => {
                eventually("the call to arrive", async || upstream.counts().begun > before).await;
            }
            Self::HangUpOnStream => assert_eq!(caller.read_head().await.status, 200),
            Self::Timeout => assert_eq!(caller.read_answer().await.status, 504),
            Self::Reset => assert_eq!(caller.read_answer().await.status, 502),
            Self::StreamTimeout | Self::BrokenStream => drop(caller.read_until_closed().await),
            Self::UploadTooLarge => {
                caller.send_chunk("x".repeat(21 << 10)).await;
                assert_eq!(caller.read_answer().await.status, 413);
            }
        }
        drop(caller);
        gate.open();
        gateway.final_row(customer).await;
    }
}

async fn open_and_wait_for_half_open(gateway: &Gateway, upstream: &Upstream, customer: &Customer) {
    upstream.once(Reply::status(500));
    assert_eq!(gateway.get(customer, "/").await.status, 500);
    gateway.wait_for_breaker("half_open").await;
}

async fn assert_no_exit_leaks(config: &str) {
    let upstream = Upstream::start().await;
    let gateway = Gateway::builder(&upstream.url).config(ROOM_FOR_ONE).config(config).start().await;
    let other = gateway.customer(100).await;
    for exit in Exit::ALL {
        open_and_wait_for_half_open(&gateway, &upstream, &other).await;
        let customer = gateway.customer(100).await;
        exit.take(&gateway, &upstream, &customer).await;
        if matches!(exit, Exit::UnfinishedUpload | Exit::UploadTooLarge) {
            assert_eq!(gateway.breaker_state().await, "half_open", "{exit:?} was recorded");
        }

        upstream.always(Reply::ok());
        let served = async || gateway.get(&customer, "/").await.status == 200;
        eventually(&format!("a call to be served after {exit:?}"), served).await;
        assert_eq!(gateway.breaker_state().await, "closed", "{exit:?}");
        assert_eq!(gateway.upstream_status().await["in_flight"], 0, "{exit:?}");
    }
}

#[tokio::test]
async fn no_exit_leaks_from_a_semaphore() {
    assert_no_exit_leaks("").await;
}

#[tokio::test]
async fn no_exit_leaks_from_dedicated_threads() {
    assert_no_exit_leaks("upstreams.api.bulkhead.kind = 'threads'").await;
}

#[tokio::test]
async fn a_bulkhead_refusal_gives_back_its_half_open_permit() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, ROOM_FOR_ONE).await;
    let gate = Gate::default();
    // A failure that keeps the only slot.
    upstream.once(Reply::chunked(500, "text/event-stream").event("one").wait(&gate).end());
    let holder = gateway.stream(&gateway.customer(100).await, "/").await;
    gateway.wait_for_breaker("half_open").await;
    for _ in 0..3 {
        gateway.get(&customer, "/").await.assert_problem(503, "upstream_busy");
    }
    gate.open();
    holder.finish().await.unwrap();
    assert_eq!(gateway.get(&customer, "/").await.status, 200);
    assert_eq!(gateway.breaker_state().await, "closed");
}
