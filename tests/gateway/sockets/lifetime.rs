//! An open socket through a drain, a reload, a bulkhead and silence.

use tokio_tungstenite::tungstenite::Message;

use super::*;
use crate::reload::hang_up;

on_each_store!(a_drain_closes_both_sides_and_stores_the_charge);

const BULKHEADS: [&str; 2] = ["kind = 'semaphore'", "kind = 'threads', threads = 1"];

async fn a_drain_closes_both_sides_and_stores_the_charge(store: Store) {
    let (mut gateway, upstream, customer) = start(store, "").await;
    let (mut caller, mut server) = upstream.connect(&gateway, &customer, "/metered").await;
    server.pass(&words(20), &mut caller).await;
    server.pass(&words(40), &mut caller).await;
    gateway.terminate();
    caller.assert_closed_with(1001, server).await;
    assert!(gateway.process.exit().await.success());

    gateway.restart().await;
    assert_fields(&gateway.final_row(&customer).await, json!({"outcome": "served", "charged": 7}));
    assert_eq!(gateway.balance(&customer).await, 93);
    gateway.verify().await.success();
}

#[tokio::test]
async fn a_reload_keeps_the_socket_and_its_price() {
    for kind in BULKHEADS {
        let bulkhead = format!("upstreams.api.bulkhead = {{ {kind}, max_concurrent_calls = 5 }}");
        let (mut gateway, upstream, customer) = start(Store::Sqlite, &bulkhead).await;
        let (mut caller, mut server) = upstream.connect(&gateway, &customer, "/metered").await;
        gateway.reconfigure(&ROUTES.replace("per = 10", "per = 1"));
        gateway.reconfigure("upstreams.api.bulkhead.max_concurrent_calls = 6");
        hang_up(&mut gateway.process, "reloaded").await;
        assert_eq!(gateway.upstream_status().await["servers"][0]["in_flight"], 1);
        server.pass(&words(30), &mut caller).await;
        caller.close(1000, server).await;
        assert_fields(&gateway.final_row(&customer).await, json!({"outcome": "served", "charged": 4}));
    }
}

#[tokio::test]
async fn a_socket_has_a_slot_of_the_bulkhead_until_it_closes() {
    for kind in BULKHEADS {
        let bulkhead = format!("upstreams.api.bulkhead = {{ {kind}, max_concurrent_calls = 1 }}");
        let (gateway, upstream, customer) = start(Store::Sqlite, &bulkhead).await;
        for _ in 0..2 {
            let (caller, server) = upstream.connect(&gateway, &customer, "/flat").await;
            gateway
                .assert_turned_away(
                    &gateway.refused_socket(&customer, "/flat", &[]).await,
                    503,
                    "upstream_busy",
                )
                .await;
            caller.close(1000, server).await;
            gateway.wait_for_in_flight(0).await;
        }
        assert_eq!(gateway.balance(&customer).await, 80);
    }
}

#[tokio::test]
async fn a_side_that_vanishes_ends_the_other() {
    let (gateway, upstream, _) = start(Store::Sqlite, "").await;
    for caller_goes in [true, false] {
        let customer = gateway.customer(100).await;
        let (caller, server) = upstream.connect(&gateway, &customer, "/hourly").await;
        let (gone, left) = if caller_goes { (caller, server) } else { (server, caller) };
        drop(gone);
        assert_eq!(left.close_code().await, None);
        assert_fields(&gateway.final_row(&customer).await, json!({"outcome": "served", "charged": 15}));
        gateway.wait_for_in_flight(0).await;
    }
}

#[tokio::test]
async fn a_quiet_caller_stays_for_as_long_as_it_answers_pings() {
    let (gateway, upstream, customer) = start(Store::Sqlite, "server.idle_timeout = '2s'").await;
    let (mut caller, server) = upstream.connect(&gateway, &customer, "/flat").await;
    // One more than a caller may leave unanswered. Each read answers the ping before it.
    for _ in 0..3 {
        assert!(matches!(caller.next().await, Some(Message::Ping(_))));
    }
    assert_eq!(server.close_code().await, Some(1001));
    assert_fields(&gateway.final_row(&customer).await, json!({"outcome": "served", "charged": 10}));
}
