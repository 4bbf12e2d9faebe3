//! The database goes away while a socket is open.

use std::sync::Arc;

use super::*;

async fn behind_relay() -> (Gateway, SocketUpstream, Customer, DatabaseRelay) {
    let (upstream, database) =
        (SocketUpstream::start().await, Arc::new(Database::start(Store::Postgres).await));
    let relay = DatabaseRelay::start(&database).await;
    let builder =
        Gateway::builder(&upstream.url).config(ROUTES).config(&format!("server.database = {:?}", relay.url));
    let gateway = builder.start_on(database).await;
    let customer = gateway.customer(100).await;
    (gateway, upstream, customer, relay)
}

async fn restore(relay: &DatabaseRelay, gateway: &Gateway) {
    relay.restore();
    eventually("the node to be ready", async || gateway.admin_get("/readyz").await.status == 200).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_socket_whose_charge_cannot_be_stored_is_closed_and_keeps_its_earlier_charges() {
    let (gateway, upstream, customer, relay) = behind_relay().await;
    let other = gateway.customer(100).await;
    let (mut paid_up, mut its_server) = upstream.connect(&gateway, &other, "/flat").await;
    let (mut caller, mut server) = upstream.connect(&gateway, &customer, "/metered").await;
    server.pass(&words(50), &mut caller).await;
    wait_for_charge(&gateway, &customer, 6).await;
    wait_for_charge(&gateway, &other, 10).await;
    relay.cut();
    server.pass(&words(50), &mut caller).await;
    caller.assert_closed_with(1011, server).await;
    paid_up.pass("nothing is owed", &mut its_server).await;
    paid_up.close(1000, its_server).await;

    restore(&relay, &gateway).await;
    assert_fields(&gateway.final_row(&customer).await, json!({"outcome": "interrupted", "charged": 6}));
    assert_eq!(gateway.final_row(&other).await["charged"], 10);
    assert_eq!((gateway.balance(&customer).await, gateway.balance(&other).await), (94, 90));
    gateway.verify().await.success();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_instalment_whose_commit_gets_no_answer_is_charged_once() {
    for is_back_in_time in [true, false] {
        let (gateway, upstream, customer, relay) = behind_relay().await;
        let (mut caller, mut server) = upstream.connect(&gateway, &customer, "/metered").await;
        wait_for_charge(&gateway, &customer, 1).await;
        relay.cut_at_next_commit();
        server.pass(&words(50), &mut caller).await;
        relay.wait_until_cut().await;
        if is_back_in_time {
            restore(&relay, &gateway).await;
            caller.close(1000, server).await;
        } else {
            caller.assert_closed_with(1011, server).await;
            restore(&relay, &gateway).await;
        }
        assert_fields(&gateway.final_row(&customer).await, json!({"charged": 6, "refunded": 0}));
        assert_eq!(gateway.balance(&customer).await, 94);
        gateway.verify().await.success();
    }
}

#[tokio::test]
async fn instalments_that_wait_for_a_locked_sqlite_file_survive_a_crash() {
    let (mut gateway, upstream, customer) = start(Store::Sqlite, "").await;
    let (mut caller, mut server) = upstream.connect(&gateway, &customer, "/metered").await;
    wait_for_charge(&gateway, &customer, 1).await;
    let lock = gateway.database.lock("usage").await;
    server.pass(&words(200), &mut caller).await;
    server.pass(&words(290), &mut caller).await;
    // The max is found reached only after its charge is in the journal.
    caller.assert_closed_with(4402, server).await;
    gateway.kill().await;
    drop(lock);
    gateway.restart().await;
    assert_eq!(
        (gateway.final_row(&customer).await["charged"].clone(), gateway.balance(&customer).await),
        (json!(50), 50)
    );
    gateway.verify().await.success();
}
