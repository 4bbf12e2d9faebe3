//! `metered` on a socket.

use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::frame::Frame;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{Data, OpCode};

use super::*;

on_each_store!(
    units_are_charged_as_they_come_and_rounded_once,
    only_whole_text_messages_of_the_upstream_have_figures,
    bytes_count_every_message_of_the_upstream,
    the_max_closes_the_socket,
    a_message_beyond_the_balance_is_partly_forgiven,
    units_stop_at_the_cap_of_the_key,
    a_closed_socket_gives_its_hold_back,
);

async fn units_are_charged_as_they_come_and_rounded_once(store: Store) {
    let (gateway, upstream, customer) = start(store, "").await;
    let (mut caller, mut server) = upstream.connect(&gateway, &customer, "/metered").await;
    for sent in 1..=9_u64 {
        server.pass(&words(3), &mut caller).await;
        let due = 1 + (3 * sent).div_ceil(10);
        assert_fields(
            &wait_for_charge(&gateway, &customer, due).await,
            json!({"outcome": "streaming", "charged": due}),
        );
    }
    server.close(1000, caller).await;
    let expected = json!({"outcome": "served", "reason": null, "charged": 4, "units": {"words": 27}});
    assert_fields(&gateway.final_row(&customer).await, expected);
    assert_eq!(gateway.balance(&customer).await, 96);
    gateway.verify().await.success();
}

async fn only_whole_text_messages_of_the_upstream_have_figures(store: Store) {
    let (gateway, upstream, customer) = start(store, "").await;
    let (mut caller, mut server) = upstream.connect(&gateway, &customer, "/metered").await;
    caller.pass(&words(100), &mut server).await;
    for free in [Message::binary(words(100)), "no JSON".into(), "".into(), r#"{"words":-5}"#.into()] {
        server.send(free.clone()).await;
        assert_eq!(caller.next().await, Some(free));
    }
    server.send(Message::Frame(Frame::message(r#"{"words":2"#, OpCode::Data(Data::Text), false))).await;
    server.send(Message::Ping("9".into())).await;
    server.send(Message::Frame(Frame::message("0}", OpCode::Data(Data::Continue), true))).await;
    assert_eq!(
        [caller.next().await, caller.next().await],
        [Message::Ping("9".into()), words(20).into()].map(Some)
    );
    server.pass(&format!(r#"{{"text":"{}","words":30}}"#, "x".repeat(1 << 20)), &mut caller).await;
    drop((caller, server));
    assert_fields(
        &gateway.final_row(&customer).await,
        json!({"outcome": "served", "charged": 6, "units": {"words": 50}}),
    );
}

async fn bytes_count_every_message_of_the_upstream(store: Store) {
    let route = r#"
        [[routes]]
        path = "/audio"
        price = 0
        websocket = {}
        metered = { max = 50, units = [{ name = "down", measure = "bytes", credits = 1, per = 1000 }] }
    "#;
    let (gateway, upstream, customer) = start(store, route).await;
    let (mut caller, mut server) = upstream.connect(&gateway, &customer, "/audio").await;
    caller.pass(&"x".repeat(9000), &mut server).await;
    for message in [vec![0; 2000].into(), Message::Ping("free".into()), "x".into()] {
        server.send(Message::clone(&message)).await;
        assert_eq!(caller.next().await, Some(message));
    }
    server.close(1000, caller).await;
    assert_fields(&gateway.final_row(&customer).await, json!({"charged": 3, "units": {"down": 2001}}));
}

async fn the_max_closes_the_socket(store: Store) {
    let (gateway, upstream, customer) = start(store, "").await;
    let (mut caller, mut server) = upstream.connect(&gateway, &customer, "/metered").await;
    server.pass(&words(480), &mut caller).await;
    wait_for_charge(&gateway, &customer, 49).await;
    server.pass(&words(480), &mut caller).await;
    caller.assert_closed_with(4402, server).await;
    assert_fields(
        &gateway.final_row(&customer).await,
        json!({"outcome": "served", "reason": "max_reached", "charged": 50}),
    );
    assert_eq!(gateway.balance(&customer).await, 50);
    gateway.verify().await.success();
}

async fn a_message_beyond_the_balance_is_partly_forgiven(store: Store) {
    let (gateway, upstream, _) = start(store, "").await;
    let customer = gateway.customer(8).await;
    let (mut caller, mut server) = upstream.connect(&gateway, &customer, "/metered").await;
    server.pass(&words(190), &mut caller).await;
    caller.assert_closed_with(4402, server).await;
    let expected = json!({"reason": "out_of_credits", "price": 20, "charged": 8, "forgiven": 12});
    assert_fields(&gateway.final_row(&customer).await, expected);
    assert_fields(
        &gateway.list("/v1/statements?from=2001-01-01").await[0],
        json!({"charged": 8, "forgiven": 12, "closing": 0}),
    );
    gateway.verify().await.success();
}

async fn units_stop_at_the_cap_of_the_key(store: Store) {
    let (gateway, upstream, customer) = start(store, "").await;
    let capped = gateway.limited_key(&customer, json!({"cap": 6})).await;
    let (mut caller, mut server) = upstream.connect(&gateway, &capped, "/metered").await;
    server.pass(&words(50), &mut caller).await;
    caller.assert_closed_with(4402, server).await;
    assert_eq!(gateway.final_row(&customer).await["charged"], 6);
    assert_eq!(gateway.list(&customer.path("/keys")).await[0]["spent"], 6);
    gateway.verify().await.success();
}

async fn a_closed_socket_gives_its_hold_back(store: Store) {
    let (gateway, upstream, _) = start(store, "plans.strict.overdraft = 'prevent'\nplans.default = {}").await;
    let customer = gateway.customer_from(json!({"name": "Acme", "plan": "strict", "credits": 56})).await;
    for _ in 0..3 {
        let (mut caller, mut server) = upstream.connect(&gateway, &customer, "/metered").await;
        server.pass(&words(20), &mut caller).await;
        server.close(1000, caller).await;
        eventually("the row to be final", async || gateway.rows(&customer).await[0]["outcome"] == "served")
            .await;
    }
    assert_eq!(gateway.balance(&customer).await, 47);
    gateway.verify().await.success();
}
