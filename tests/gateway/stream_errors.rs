//! Event streams that begin with a 200 and end in an error.

use crate::support::*;

on_each_store!(
    a_stream_that_ends_in_an_error_is_free,
    only_a_last_event_that_is_an_error_makes_a_stream_free,
    hanging_up_at_an_error_is_free_only_if_the_stream_ends_there,
    a_key_is_free_again_after_its_stream_ended_in_an_error,
);

const ROUTES: &str = r#"routes = [
    { path = "/flat", price = 10 },
    { path = "/metered", price = 0, metered = { max = 50, units = [{ json = "/used", credits = 1 }] } },
]"#;
const ERROR: &str = r#"{"error":{"message":"out of memory"}}"#;

fn free() -> Value {
    json!({"status": 200, "outcome": "upstream_error", "reason": "error_in_body", "charged": 0})
}

async fn a_stream_that_ends_in_an_error_is_free(store: Store) {
    let (gateway, upstream, customer) = setup(store, ROUTES).await;
    for end in [
        format!("data: {ERROR}\n\ndata: [DONE]\n\n: bye\n\n"),
        "event: error\r\ndata: overloaded\r\n\r\n".to_owned(),
        "event: response.failed\ndata: {\"used\":7}\n\n".to_owned(),
        format!("data: {{\"text\":\"{}\",\ndata: \"error\":{{}}}}", "x".repeat(1 << 20)),
    ] {
        let pieces = end.as_bytes().chunks(1 + end.len() / 100);
        upstream.always(pieces.fold(Reply::events().event("one"), Reply::chunk).end());
        for path in ["/flat", "/metered"] {
            let answer = gateway.get(&customer, path).await;
            assert!(answer.text().ends_with(&end), "{answer:?}");
            assert_fields(&gateway.row(&answer).await, free());
        }
    }
    assert_eq!(gateway.balance(&customer).await, 100);
    gateway.verify().await.success();
}

async fn only_a_last_event_that_is_an_error_makes_a_stream_free(store: Store) {
    let (gateway, upstream, customer) = setup(store, "").await;
    let echoed = json!({"text": format!("\n\nevent: error\ndata: {ERROR}\n\n")}).to_string();
    for (reply, charged) in [
        (Reply::events().event(ERROR), 0),
        (Reply::events().event(ERROR).event("recovered"), 10),
        (Reply::events().event(&echoed), 10),
        (Reply::events().event(&format!("{ERROR} is what you asked for")), 10),
        (Reply::events().event(&format!(r#"{{"delta":{ERROR},"error":null}}"#)), 10),
        (Reply::chunked(200, "text/plain").event(ERROR), 10),
        (Reply::chunked(400, "text/event-stream").event(ERROR), 10),
    ] {
        upstream.always(reply.event("[DONE]").end());
        let answer = gateway.get(&customer, "/").await;
        assert_eq!(gateway.row(&answer).await["charged"], charged, "{answer:?}");
    }
}

async fn hanging_up_at_an_error_is_free_only_if_the_stream_ends_there(store: Store) {
    let (gateway, upstream, _) = setup(store, ROUTES).await;
    let ends: fn(Reply) -> Reply = |reply| reply.event("[DONE]").end();
    let goes_on: fn(Reply) -> Reply = |reply| reply.event(r#"{"used":7}"#).end();
    for (path, rest, expected) in [
        ("/flat", ends, free()),
        ("/metered", ends, free()),
        ("/flat", goes_on, json!({"charged": 10})),
        ("/metered", goes_on, json!({"charged": 7})),
        ("/flat", Reply::stall, json!({"charged": 10})),
    ] {
        let (customer, gate) = (gateway.customer(100).await, Gate::default());
        upstream.always(rest(Reply::events().event(ERROR).wait(&gate)));
        let mut caller = gateway.raw(&customer).await;
        caller.send_head(&format!("GET {path}"), &[]).await;
        caller.read_head().await;
        caller.read_until("out of memory").await;
        caller.hang_up().await;
        gate.open();
        assert_fields(&gateway.final_row(&customer).await, expected);
    }
}

async fn a_key_is_free_again_after_its_stream_ended_in_an_error(store: Store) {
    let (gateway, upstream, customer) = setup(store, "").await;
    let send = || gateway.request(&customer, Method::POST, "/").header("Idempotency-Key", "k").fetch();
    upstream.once(Reply::events().event("one").event(ERROR).end());
    assert_fields(&gateway.row(&send().await).await, free());
    assert_eq!(send().await.receipt(), (200, 10, 90));
    assert_eq!((send().await.receipt(), upstream.hits()), ((200, 0, 90), 2));
}
