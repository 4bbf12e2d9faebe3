//! `price`, and `credits` as each period begins.

use super::*;

on_each_store!(
    the_price_and_the_first_period_are_charged_at_the_opening,
    periods_are_charged_until_one_cannot_be_paid,
    periods_stop_at_the_cap_of_the_key,
    the_max_includes_the_price_and_the_periods,
    sockets_that_share_a_balance_take_no_more_than_it,
);

async fn the_price_and_the_first_period_are_charged_at_the_opening(store: Store) {
    let (gateway, upstream, _) = start(store, "").await;
    for (path, charged) in [("/flat", 10), ("/hourly", 15)] {
        let customer = gateway.customer(charged).await;
        let (mut caller, mut server) = upstream.connect(&gateway, &customer, path).await;
        caller.pass("hello", &mut server).await;
        let id = caller.headers["x-transaction-id"].to_str().unwrap().to_owned();
        let open = json!({"id": id, "status": 101, "outcome": "streaming", "charged": charged});
        assert_fields(&wait_for_charge(&gateway, &customer, charged).await, open);
        assert_eq!(gateway.balance(&customer).await, 0);

        server.pass("it is paid for", &mut caller).await;
        caller.close(4000, server).await;
        let closed =
            json!({"status": 101, "outcome": "served", "reason": null, "price": charged, "charged": charged});
        assert_fields(&gateway.final_row(&customer).await, closed);
    }
    gateway.verify().await.success();
}

async fn periods_are_charged_until_one_cannot_be_paid(store: Store) {
    let (gateway, upstream, _) = start(store, "plans.strict.overdraft = 'prevent'\nplans.default = {}").await;
    for plan in ["default", "strict"] {
        let customer = gateway.customer_from(json!({"name": "Acme", "plan": plan, "credits": 27})).await;
        let (caller, server) = upstream.connect(&gateway, &customer, "/timed").await;
        caller.assert_closed_with(4402, server).await;
        let expected = json!({"outcome": "served", "reason": "out_of_credits", "charged": 25, "forgiven": 0});
        assert_fields(&gateway.final_row(&customer).await, expected);
        assert_eq!(gateway.balance(&customer).await, 2);
    }
    gateway.verify().await.success();
}

async fn periods_stop_at_the_cap_of_the_key(store: Store) {
    let (gateway, upstream, customer) = start(store, "").await;
    let capped = gateway.limited_key(&customer, json!({"cap": 22})).await;
    let (caller, server) = upstream.connect(&gateway, &capped, "/timed").await;
    caller.assert_closed_with(4402, server).await;
    assert_eq!(gateway.final_row(&customer).await["charged"], 20);
    assert_fields(&gateway.list(&customer.path("/keys")).await[0], json!({"cap": 22, "spent": 20}));
    gateway.refused_socket(&capped, "/timed", &[]).await.assert_problem(402, "key_cap_reached");
    assert_eq!(gateway.balance(&customer).await, 80);
    gateway.verify().await.success();
}

async fn the_max_includes_the_price_and_the_periods(store: Store) {
    let route = r#"
        [[routes]]
        path = "/both"
        price = 10
        websocket = { credits = 5, per = "1s" }
        metered = { max = 23, units = [{ json = "/words", credits = 1 }] }
    "#;
    let (gateway, upstream, customer) = start(store, route).await;
    let (caller, server) = upstream.connect(&gateway, &customer, "/both").await;
    caller.assert_closed_with(4402, server).await;
    assert_fields(&gateway.final_row(&customer).await, json!({"reason": "max_reached", "charged": 20}));
}

async fn sockets_that_share_a_balance_take_no_more_than_it(store: Store) {
    let (gateway, upstream, customer) = start(store, "").await;
    let mut sockets = Vec::new();
    for _ in 0..3 {
        sockets.push(upstream.connect(&gateway, &customer, "/timed").await);
    }
    join_all(sockets.into_iter().map(|(caller, server)| caller.assert_closed_with(4402, server))).await;
    eventually("the rows to be final", async || {
        column(&gateway.rows(&customer).await, "outcome") == ["served"; 3]
    })
    .await;
    let charged: u64 = gateway.rows(&customer).await.iter().map(|row| row["charged"].as_u64().unwrap()).sum();
    assert_eq!((charged, gateway.balance(&customer).await), (100, 0));
    gateway.verify().await.success();
}
