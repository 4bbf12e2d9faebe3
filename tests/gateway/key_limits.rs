//! A key's expiry, routes and cap, and rotating it.

use crate::support::*;

on_each_store!(
    an_expired_key_gets_401,
    a_key_calls_only_its_routes,
    a_cap_stops_its_key_alone_and_survives_a_crash,
    a_cap_is_never_a_discount,
    racing_calls_hold_against_their_cap,
    a_cap_that_is_held_delays_no_other_key,
    a_waiting_call_that_fits_is_not_refused_for_a_larger_one,
    a_call_that_outlives_its_key_is_charged_and_counted,
    a_key_works_while_its_customer_is_edited,
    a_rotated_key_shares_limits_and_spend,
    without_grace_the_old_key_stops_at_once,
    a_grace_runs_out,
);

const ROUTES: &str = r#"routes = [
    { name = "read", path = "/read", price = 10 },
    { name = "write", path = "/write", price = 10 },
    { name = "free", path = "/free", price = 0 },
    { name = "rest", path = "/{*rest}", price = 1 },
]"#;

async fn rotate(gateway: &Gateway, holder: &Customer, body: Value) -> Answer {
    gateway.admin_post(&format!("/v1/keys/{}/rotate", holder.key_id), body).await
}

async fn wait_for_401(gateway: &Gateway, holder: &Customer) {
    eventually("the key to expire", async || gateway.get(holder, "/free").await.status != 200).await;
    for path in ["/read", "/_paystile/v1/account"] {
        gateway.get(holder, path).await.assert_problem(401, "invalid_key");
    }
    rotate(gateway, holder, json!({})).await.assert_problem(409, "conflict");
}

async fn an_expired_key_gets_401(store: Store) {
    let (gateway, _upstream, customer) = setup(store, ROUTES).await;
    let lasting = gateway.limited_key(&customer, json!({"expires_at": FAR_FUTURE})).await;
    let brief = gateway.create_short_lived(&customer.path("/keys"), json!({})).await;
    wait_for_401(&gateway, &Customer::holding(&brief)).await;
    assert_eq!(gateway.get(&lasting, "/read").await.receipt(), (200, 10, 90));
}

async fn a_key_calls_only_its_routes(store: Store) {
    let (gateway, upstream, customer) = setup(store, ROUTES).await;
    let reader = gateway.limited_key(&customer, json!({"routes": ["read", "rest"]})).await;
    for path in ["/write", "/free"] {
        let refused = gateway.get(&reader, path).await;
        refused.assert_problem(403, "route_not_allowed");
        assert_fields(&gateway.row(&refused).await, json!({"outcome": "refused", "charged": 0}));
    }
    // It matches `rest`, but an upstream might read it as `free`.
    gateway.get(&reader, "/FREE").await.assert_problem(403, "route_not_allowed");
    assert_eq!((gateway.get(&reader, "/read").await.receipt(), upstream.hits()), ((200, 10, 90), 1));
    gateway.get(&reader, "/_paystile/v1/account").await.json(200);
}

async fn a_cap_stops_its_key_alone_and_survives_a_crash(store: Store) {
    let (mut gateway, upstream, customer) = setup(store, ROUTES).await;
    let capped = gateway.limited_key(&customer, json!({"cap": 21})).await;
    upstream.once(Reply::status(500));
    assert_eq!(gateway.get(&capped, "/read").await.receipt(), (500, 0, 100));
    for left in [90, 80] {
        assert_eq!(gateway.get(&capped, "/read").await.receipt(), (200, 10, left));
    }
    gateway.restart().await;
    gateway.get(&capped, "/read").await.assert_problem(402, "key_cap_reached");
    assert_eq!(gateway.get(&capped, "/cheap").await.receipt(), (200, 1, 79));
    gateway.get(&capped, "/cheap").await.assert_problem(402, "key_cap_reached");
    assert_eq!(gateway.get(&capped, "/free").await.receipt(), (200, 0, 79));
    assert_eq!(gateway.get(&customer, "/read").await.receipt(), (200, 10, 69));
    assert_fields(&gateway.list(&customer.path("/keys")).await[0], json!({"cap": 21, "spent": 21}));
    gateway.verify().await.success();
}

const METERED: &str = r#"routes = [
    { path = "/metered", price = 0, metered = { max = 5000, units = [{ header = "X-Units", credits = 1 }] } },
    { path = "/{*rest}", price = 10 },
]"#;

async fn a_cap_is_never_a_discount(store: Store) {
    let (mut gateway, upstream, _) = setup(store, METERED).await;
    let customer = gateway.customer(10_000).await;
    let capped = gateway.limited_key(&customer, json!({"cap": 1})).await;
    upstream.always(Reply::whole(200, &["X-Units: 4000"], ""));
    let answer = gateway.get(&capped, "/metered").await;
    assert_eq!(answer.receipt(), (200, 4000, 6000));
    assert_eq!(gateway.row(&answer).await["forgiven"], 0);

    gateway.restart().await;
    assert_fields(&gateway.list(&customer.path("/keys")).await[0], json!({"cap": 1, "spent": 4000}));
    gateway.get(&capped, "/metered").await.assert_problem(402, "key_cap_reached");
    gateway.verify().await.success();
}

async fn racing_calls_hold_against_their_cap(store: Store) {
    let (gateway, upstream, customer) = setup(store, "").await;
    let capped = gateway.limited_key(&customer, json!({"cap": 10})).await;
    upstream
        .always(Reply::default().pause(millis(200)).bytes("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"));
    let answers = join_all((0..50).map(|_| gateway.get(&capped, "/"))).await;
    let refused = Vec::from_iter(answers.iter().filter(|answer| answer.status != 200));
    assert_eq!((refused.len(), upstream.hits(), gateway.balance(&customer).await), (49, 1, 90));
    refused.iter().for_each(|answer| drop(answer.assert_problem(402, "key_cap_reached")));
}

async fn a_cap_that_is_held_delays_no_other_key(store: Store) {
    let (gateway, upstream, customer) = setup(store, METERED).await;
    let (capped, gate) = (gateway.limited_key(&customer, json!({"cap": 10})).await, Gate::default());
    upstream.once(Reply::status(500).behind(&gate));
    let first = tokio::spawn(gateway.get(&capped, "/"));
    upstream.wait_for_hits(1).await;
    let second = tokio::spawn(gateway.get(&capped, "/"));

    // It holds the whole balance, of which the flat call holds nothing.
    upstream.respond_with(|_| Reply::whole(200, &["X-Units: 1"], ""));
    assert_eq!(gateway.get(&customer, "/metered").await.receipt(), (200, 1, 99));
    gate.open();
    assert_eq!((first.await.unwrap().status, second.await.unwrap().receipt()), (500, (200, 10, 89)));
}

async fn a_waiting_call_that_fits_is_not_refused_for_a_larger_one(store: Store) {
    let routes = r#"routes = [
        { path = "/half", price = 50 },
        { path = "/all", price = 100 },
        { path = "/small", price = 10, timeout.call = "3s" },
    ]
    plans.default.overdraft = "prevent""#;
    let ((gateway, upstream, customer), gate) = (setup(store, routes).await, Gate::default());
    upstream.once(Reply::silence());
    upstream.once(Reply::status(500).behind(&gate));
    let _running = [(); 2].map(|()| tokio::spawn(gateway.get(&customer, "/half")));
    upstream.wait_for_hits(2).await;
    // Nothing shows that a call is waiting. Were one late, the small call would only run sooner.
    let _large = tokio::spawn(gateway.get(&customer, "/all"));
    sleep(millis(200)).await;
    let small = tokio::spawn(gateway.get(&customer, "/small"));
    sleep(millis(200)).await;
    gate.open();
    assert_eq!(small.await.unwrap().receipt(), (200, 10, 90));
}

async fn a_call_that_outlives_its_key_is_charged_and_counted(store: Store) {
    let (gateway, upstream, customer) = setup(store, "").await;
    let (capped, gate) = (gateway.limited_key(&customer, json!({"cap": 10})).await, Gate::default());
    upstream.once(Reply::ok().behind(&gate));
    let call = tokio::spawn(gateway.get(&capped, "/"));
    upstream.wait_for_hits(1).await;
    assert_eq!(gateway.admin_delete(&format!("/v1/keys/{}", capped.key_id)).await.status, 204);
    gate.open();
    assert_eq!(call.await.unwrap().receipt(), (200, 10, 90));
    assert_eq!(gateway.list(&customer.path("/keys")).await[0]["spent"], 10);
}

async fn a_key_works_while_its_customer_is_edited(store: Store) {
    let (gateway, _upstream, _) = setup(store, ROUTES).await;
    let customers = join_all((0..10).map(|_| gateway.customer(100))).await;
    for round in 0..5 {
        // A node believes its cache for 900 ms, and only a key that it must look up again can meet the edit.
        sleep(millis(950)).await;
        for (delay, customer) in (0..).zip(&customers) {
            let edit = async {
                gateway
                    .admin_patch(&customer.path(""), json!({"name": format!("Round {round}")}))
                    .await
                    .json(200);
            };
            let calls = join_all((0..4).map(async |call| {
                sleep(millis(delay + call)).await;
                gateway.get(customer, "/free").await.json(200);
            }));
            tokio::join!(edit, calls);
        }
    }
}

async fn a_rotated_key_shares_limits_and_spend(store: Store) {
    let (gateway, _upstream, customer) = setup(store, ROUTES).await;
    let limits = json!({"name": "ci", "routes": ["read"], "cap": 30, "expires_at": FAR_FUTURE});
    let old = gateway.limited_key(&customer, limits.clone()).await;
    gateway.get(&old, "/read").await.json(200);
    let issued = rotate(&gateway, &old, json!({"grace": "1h"})).await.json(201);
    assert_fields(&issued, limits);
    assert_eq!(issued["spent"], 10);

    let new = Customer::holding(&issued);
    gateway.get(&new, "/write").await.assert_problem(403, "route_not_allowed");
    assert_eq!(gateway.get(&new, "/read").await.receipt(), (200, 10, 80));
    assert_eq!(gateway.get(&old, "/read").await.receipt(), (200, 10, 70));
    for holder in [&old, &new] {
        gateway.get(holder, "/read").await.assert_problem(402, "key_cap_reached");
    }
}

async fn without_grace_the_old_key_stops_at_once(store: Store) {
    let (gateway, _upstream, old) = setup(store, ROUTES).await;
    gateway.get(&old, "/read").await.json(200);
    let answers = join_all((0..5).map(|_| rotate(&gateway, &old, json!({})))).await;
    let issued: Vec<_> = answers.iter().filter(|answer| answer.status != 409).collect();
    assert_eq!(issued.len(), 1);
    gateway.get(&old, "/read").await.assert_problem(401, "invalid_key");
    assert_eq!(gateway.get(&Customer::holding(&issued[0].json(201)), "/read").await.receipt(), (200, 10, 80));
}

async fn a_grace_runs_out(store: Store) {
    let (gateway, _upstream, old) = setup(store, ROUTES).await;
    let new = Customer::holding(&rotate(&gateway, &old, json!({"grace": 1})).await.json(201));
    wait_for_401(&gateway, &old).await;
    assert_eq!(gateway.get(&new, "/read").await.receipt(), (200, 10, 90));
}

#[tokio::test]
async fn a_bad_limit_names_its_field_and_changes_nothing() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, ROUTES).await;
    for (field, value) in [
        ("routes", json!([])),
        ("routes", json!(["read", "raed"])),
        ("routes", json!("read")),
        ("cap", json!(-1)),
        ("cap", json!(0.5)),
        ("cap", json!(1_u64 << 53)),
    ] {
        gateway.admin_post(&customer.path("/keys"), json!({field: value})).await.assert_invalid(field);
    }
    for grace in [json!("soon"), json!("-1h"), json!(-1), json!(0.5), json!(u64::MAX), json!(true)] {
        rotate(&gateway, &customer, json!({"grace": grace})).await.assert_invalid("grace");
    }
    assert_eq!(gateway.list(&customer.path("/keys")).await.len(), 1);
    gateway.get(&customer, "/read").await.json(200);
}
