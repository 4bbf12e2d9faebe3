//! Routes with the format of a model API, and calls that their callers cancel.

use crate::support::*;

on_each_store!(each_token_is_counted_once, a_cancelled_stream_is_closed_and_estimated);

fn config() -> String {
    let route = |path, format, on_hangup| {
        let rates = "per = 1, input = 10, cached_input = 1, output = 100, max = 50_000";
        format!(
            "{{ path = '{path}', price = 0, on_hangup = '{on_hangup}', metered = {{ format = '{format}', {rates} }} }},\n"
        )
    };
    let routes = [
        route("/chat/completions", "openai", "finish"),
        route("/responses", "openai", "finish"),
        route("/messages", "anthropic", "finish"),
        route("/generate", "gemini", "finish"),
        route("/cancel/completions", "openai", "cancel"),
    ];
    let others = "{ path = '/flat', price = 7, on_hangup = 'cancel' },
        { path = '/rows', price = 0, on_hangup = 'cancel', metered = { max = 90, fallback = 20, units = [{ json = '/n', credits = 1 }] } }";
    format!("routes = [{}{others}]", routes.concat())
}

const USAGE: &str = r#"{"choices":[],"usage":{"prompt_tokens":30,"completion_tokens":5,"prompt_tokens_details":{"cached_tokens":20}}}"#;
const WORD: &str = r#"{"choices":[{"delta":{"content":"12345678"}}],"usage":null}"#;

/// 40 bytes of text, and an image.
fn prompt() -> Value {
    let image = format!("data:image/png;base64,{}", "A".repeat(5000));
    json!({"stream": true, "messages": [{"role": "user", "content": "x".repeat(36), "image": image}]})
}

async fn start(store: Store) -> (Gateway, Upstream, Customer) {
    let (gateway, upstream, _) = setup(store, &config()).await;
    let customer = gateway.customer(1_000_000).await;
    (gateway, upstream, customer)
}

async fn each_token_is_counted_once(store: Store) {
    let (gateway, upstream, customer) = start(store).await;
    let whole = |body: &str| Reply::whole(200, &["Content-Type: application/json"], body);
    let response = r#"{"usage":{"input_tokens":30,"output_tokens":5,"input_tokens_details":{"cached_tokens":20},"output_tokens_details":{"reasoning_tokens":3}}}"#;
    let start = r#"{"message":{"usage":{"input_tokens":10,"cache_read_input_tokens":20,"output_tokens":1}}}"#;
    let gemini = r#"{"usageMetadata":{"promptTokenCount":26,"toolUsePromptTokenCount":4,"cachedContentTokenCount":20,"candidatesTokenCount":2,"thoughtsTokenCount":3}}"#;
    for (path, reply) in [
        ("/chat/completions", whole(USAGE)),
        ("/responses", whole(response)),
        ("/responses", Reply::events().event(&format!(r#"{{"response":{response}}}"#)).end()),
        (
            "/messages",
            Reply::events().event(start).event(r#"{"usage":{"input_tokens":null,"output_tokens":5}}"#).end(),
        ),
        ("/generate", whole(gemini)),
        ("/generate", whole(&format!(r#"[{{"usageMetadata":{{"promptTokenCount":26}}}},{gemini}]"#))),
    ] {
        upstream.once(reply);
        let row = gateway.row(&gateway.post(&customer, path, json!({})).await).await;
        let units = json!({"input": 10, "cached_input": 20, "cache_write": 0, "output": 5});
        assert_fields(&row, json!({"units": units, "charged": 620, "reason": null}));
    }
    for reply in [Reply::status(400), whole(&format!(r#"[{gemini},{{"error":{{"code":503}}}}]"#))] {
        upstream.once(reply);
        assert_eq!(gateway.post(&customer, "/generate", json!({})).await.number("x-credits-charged"), 0);
    }
    gateway.verify().await.success();
}

#[tokio::test]
async fn a_stream_is_asked_for_its_usage_which_only_a_caller_who_asked_sees() {
    let (gateway, upstream, customer) = start(Store::Sqlite).await;
    upstream.always(Reply::events().event(WORD).event(USAGE).event("[DONE]").end());
    let without_usage = format!("data: {WORD}\n\ndata: [DONE]\n\n");
    for (options, sees_usage) in [
        (json!(null), false),
        (json!({"include_usage": false}), false),
        (json!({"include_usage": true}), true),
    ] {
        let answer = gateway
            .post(&customer, "/chat/completions", json!({"stream": true, "stream_options": options}))
            .await;
        let sent: Value = serde_json::from_slice(&upstream.last_request().body).unwrap();
        assert_eq!(sent, json!({"stream": true, "stream_options": {"include_usage": true}}));
        assert_eq!(
            (answer.text().contains(USAGE), answer.text() == without_usage),
            (sees_usage, !sees_usage)
        );
        assert_eq!(gateway.row(&answer).await["charged"], 620);
    }
    for _ in ["first", "replay"] {
        let call =
            gateway.request(&customer, Method::POST, "/chat/completions").header("Idempotency-Key", "a");
        assert_eq!(call.json(&prompt()).fetch().await.text(), without_usage);
    }
    assert_eq!(upstream.hits(), 4);
}

#[tokio::test]
async fn googles_key_header_works_only_for_gemini_and_stays_at_the_gateway() {
    let (gateway, upstream, customer) = start(Store::Sqlite).await;
    let call = |path| gateway.anonymous(Method::POST, path).header("x-goog-api-key", &customer.key).fetch();
    assert_eq!(call("/generate").await.status, 200);
    assert_eq!(upstream.last_request().header("x-goog-api-key"), None);
    call("/messages").await.assert_problem(401, "missing_key");
}

async fn a_cancelled_stream_is_closed_and_estimated(store: Store) {
    let (gateway, upstream, _) = start(store).await;
    let estimate = json!({"input": 10, "cached_input": 0, "cache_write": 0, "output": 4});
    let words = || Reply::events().event(WORD).event(WORD);
    for (path, reply, expected) in [
        ("/cancel/completions", words(), json!({"units": estimate, "charged": 500, "reason": "estimated"})),
        (
            "/cancel/completions",
            words().event(USAGE).event("[DONE]"),
            json!({"charged": 620, "reason": null}),
        ),
        ("/rows", Reply::events().event(r#"{"n":3}"#), json!({"charged": 20, "reason": "fallback_price"})),
        ("/rows", Reply::events().event(r#"{"n":30}"#), json!({"charged": 30, "reason": null})),
    ] {
        let customer = gateway.customer(1_000_000).await;
        upstream.once(reply.chunk(": end\n\n").stall());
        let mut stream = Stream::open(gateway.request(&customer, Method::POST, path).json(&prompt())).await;
        stream.read_until(": end").await;
        drop(stream);
        upstream.wait_until_disconnected().await;
        assert_fields(&gateway.final_row(&customer).await, expected);
    }
    gateway.verify().await.success();
}

#[tokio::test]
async fn a_call_that_is_cancelled_before_its_answer_is_closed_and_charged() {
    let (gateway, upstream, _) = start(Store::Sqlite).await;
    upstream.always(Reply::silence());
    let cases = [
        ("/cancel/completions", 100, Some("estimated")),
        ("/rows", 20, Some("fallback_price")),
        ("/flat", 7, None),
    ];
    for (index, (path, charged, reason)) in cases.into_iter().enumerate() {
        let customer = gateway.customer(1_000_000).await;
        let call = tokio::spawn(gateway.post(&customer, path, prompt()));
        upstream.wait_for_hits(index + 1).await;
        call.abort();
        upstream.wait_until_disconnected().await;
        let expected = json!({"outcome": "served", "status": 499, "charged": charged, "reason": reason});
        assert_fields(&gateway.final_row(&customer).await, expected);
    }
}

#[tokio::test]
async fn a_caller_cannot_ask_gemini_to_leave_its_counts_out() {
    let (gateway, upstream, customer) = start(Store::Sqlite).await;
    let call = gateway.request(&customer, Method::POST, "/generate?fields=candidates&alt=sse&%24fields=a");
    assert_eq!(call.header("X-Goog-FieldMask", "candidates").fetch().await.status, 200);
    let sent = upstream.last_request();
    assert_eq!((sent.target.as_str(), sent.header("x-goog-fieldmask")), ("/generate?alt=sse", None));
}
