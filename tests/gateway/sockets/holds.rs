//! A socket beside the customer's other calls, on a plan that forgives nothing.

use super::*;

on_each_store!(an_open_socket_holds_nothing_that_it_has_paid, a_period_leaves_alone_what_another_call_holds);

const PREVENT: &str = r#"plans.default = { overdraft = "prevent" }"#;

async fn an_open_socket_holds_nothing_that_it_has_paid(store: Store) {
    let (gateway, upstream, _) = start(store, PREVENT).await;
    let customer = gateway.customer(20).await;
    let _first = upstream.connect(&gateway, &customer, "/flat").await;
    let (mut caller, mut server) = upstream.connect(&gateway, &customer, "/flat").await;
    caller.pass("hello", &mut server).await;
    assert_eq!(Vec::from_iter(gateway.rows(&customer).await.iter().map(|row| &row["charged"])), [10, 10]);
}

async fn a_period_leaves_alone_what_another_call_holds(store: Store) {
    let (gateway, upstream, _) = start(store, PREVENT).await;
    let customer = gateway.customer(25).await;
    // The upstream does not answer this call yet, so its call goes on holding 10.
    let mut waiting = gateway.raw(&customer).await;
    let asked = waiting.call("GET /plain", &[]);
    let beside = async {
        let unanswered = upstream.accept_without_answering().await;
        let (caller, server) = upstream.connect(&gateway, &customer, "/timed").await;
        caller.assert_closed_with(4402, server).await;
        drop(unanswered);
    };
    assert_eq!(tokio::join!(asked, beside).0.status, 502);
    assert_fields(&gateway.rows(&customer).await[0], json!({"route": "timed", "charged": 15, "forgiven": 0}));
}

#[tokio::test]
async fn a_caller_who_leaves_before_the_101_pays_for_the_opening() {
    let (gateway, upstream, customer) = start(Store::Sqlite, "").await;
    let unanswered = tokio::select! {
        answer = gateway.refused_socket(&customer, "/flat", &[]) => panic!("{answer:?}"),
        unanswered = upstream.accept_without_answering() => unanswered,
    };
    // Another call's whole round trip gives the gateway its turn to see the first caller go.
    assert_eq!(gateway.get(&customer, "/nowhere").await.status, 404);
    let _server = tokio_tungstenite::accept_async(unanswered).await.unwrap();
    let row = wait_for("the end of the socket", async || {
        gateway.rows(&customer).await.into_iter().find(|row| row["outcome"] != "streaming")
    });
    assert_fields(&row.await, json!({"status": 101, "outcome": "served", "charged": 10}));
}
