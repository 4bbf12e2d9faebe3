//! What becomes a socket, and what stays an ordinary call.

use super::*;

#[tokio::test]
async fn a_refused_handshake_is_free_and_reaches_no_upstream() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, ROUTES).await;
    let short = gateway.customer(14).await;
    let stranger = Customer { key: "no-such-key".to_owned(), ..customer.clone() };
    assert_eq!(
        gateway.refused_socket(&short, "/hourly", &[]).await.assert_problem(402, "insufficient_credits")["price"],
        15
    );
    gateway.refused_socket(&stranger, "/flat", &[]).await.assert_problem(401, "invalid_key");
    gateway.refused_socket(&customer, "/plain", &[]).await.assert_problem(400, "invalid_request");
    gateway
        .refused_socket(&customer, "/flat", &["Idempotency-Key: a"])
        .await
        .assert_invalid("Idempotency-Key");
    assert_eq!(
        (upstream.hits(), gateway.balance(&customer).await, gateway.balance(&short).await),
        (0, 100, 14)
    );
}

#[tokio::test]
async fn a_call_that_is_not_upgraded_pays_for_no_period() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, ROUTES).await;
    assert_eq!(gateway.get(&customer, "/hourly").await.receipt(), (200, 10, 90));
    for receipt in [(403, 10, 80), (503, 0, 80)] {
        upstream.once(Reply::status(receipt.0));
        let answer = gateway.refused_socket(&customer, "/hourly", &[]).await;
        assert_eq!((answer.receipt(), answer.text()), (receipt, Reply::BODY));
    }
}

#[tokio::test]
async fn a_public_socket_needs_no_key_and_has_no_row() {
    let (gateway, upstream, _) =
        start(Store::Sqlite, "routes = [{ path = '/open', public = true, websocket = {} }]").await;
    let (mut caller, mut server) = upstream.connect_with(&gateway, "/open", &[]).await;
    caller.pass("hello", &mut server).await;
    server.close(1000, caller).await;
    assert_eq!(gateway.list("/v1/usage").await.len(), 0);
}

#[tokio::test]
async fn compression_is_offered_only_where_no_message_is_read() {
    let (gateway, upstream, customer) = start(Store::Sqlite, "").await;
    let headers = [("x-api-key", &*customer.key), ("sec-websocket-extensions", "permessage-deflate")];
    for (path, is_offered) in [("/flat", true), ("/metered", false)] {
        let (_caller, server) = upstream.connect_with(&gateway, path, &headers).await;
        assert_eq!(server.headers.contains_key("sec-websocket-extensions"), is_offered, "{path}");
    }
}

#[tokio::test]
async fn a_near_match_cannot_choose_a_cheaper_rate() {
    let routes = r#"routes = [
        { name = "big", path = "/", price = 1, websocket = { credits = 50, per = "1h" }, when = [{ query = "model", equals = "big" }] },
        { name = "small", path = "/", price = 1, websocket = { credits = 1, per = "1h" } },
    ]"#;
    let (gateway, _upstream, customer) = start(Store::Sqlite, routes).await;
    gateway.refused_socket(&customer, "/?model=BIG", &[]).await.assert_invalid("model");
}
