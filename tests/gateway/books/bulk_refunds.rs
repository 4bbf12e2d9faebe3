//! `POST /v1/refunds`

use std::sync::Arc;

use super::*;

on_each_store!(
    what_matches_is_refunded_once_with_a_grant_for_each_customer,
    a_full_balance_holds_up_no_other_share,
    refunds_that_race_refund_each_call_once,
    a_refund_that_is_killed_half_way_refunds_each_call_once,
);

async fn what_matches_is_refunded_once_with_a_grant_for_each_customer(store: Store) {
    let routes = "routes = [{ name = 'bad', path = '/bad', price = 10, labels.user = { query = 'user' } },
        { name = 'good', path = '/good', price = 10 }]";
    let (gateway, upstream, prepaid) = setup(store, routes).await;
    let debtor = invoiced(&gateway, 100).await;
    let refunded = calls(&gateway, &prepaid, "/bad?user=a", 3).await.remove(0);
    refund(&gateway, &refunded, json!({"credits": 1})).await.json(201);
    calls(&gateway, &debtor, "/bad", 1).await;
    calls(&gateway, &debtor, "/good", 2).await;
    upstream.once(Reply::status(500));
    gateway.get(&prepaid, "/bad").await;

    let request = |field: &str, value: Value, dry_run: bool| {
        let filter = json!({"from": "2001-01-01", "to": "2998-12-31", field: value});
        let body =
            json!({"filter": filter, "reference": "incident", "reason": "Bad data", "dry_run": dry_run});
        gateway.admin_post("/v1/refunds", body)
    };
    for (field, value, count) in [
        ("customer", json!(debtor.id), 3),
        ("key", json!(prepaid.key_id), 2),
        ("label.user", json!("a"), 2),
        ("status", json!(200), 5),
        ("status", json!("5xx"), 0),
        ("to", json!("2001-01-02"), 0),
    ] {
        assert_eq!(request(field, value, true).await.json(200)["calls"], count, "{field}");
    }
    let totals = json!({"calls": 3, "customers": 2, "credits": 30});
    assert_eq!(request("route", json!("bad"), true).await.json(200), totals);
    assert_eq!(gateway.balance(&prepaid).await, 71);
    assert_eq!(request("route", json!("bad"), false).await.json(200), totals);
    calls(&gateway, &prepaid, "/bad", 1).await;
    assert_eq!(request("route", json!("bad"), false).await.json(200), totals);
    request("route", json!("good"), false).await.assert_problem(409, "reference_conflict");

    let grants = gateway.grants(&prepaid).await;
    assert_eq!(column(&grants, "credits"), [20, 1, 100]);
    assert_fields(&grants[0], json!({"kind": "refund", "reference": "incident", "reason": "Bad data"}));
    assert_fields(&statement(&gateway, &debtor).await, json!({"repaid": 10, "owed": 20, "closing": 0}));
    assert_eq!(column(&gateway.rows(&debtor).await, "refunded"), [0, 0, 10]);
    assert_eq!(column(&by_route(&gateway).await, "refunded"), [31, 0]);
    gateway.verify().await.success();
}

async fn a_full_balance_holds_up_no_other_share(store: Store) {
    const MOST: u64 = (1 << 53) - 1;
    let (gateway, _upstream, full) = setup(store, "").await;
    let debtor = invoiced(&gateway, 100).await;
    calls(&gateway, &full, "/", 1).await;
    calls(&gateway, &debtor, "/", 1).await;
    gateway.grant(&full, MOST - 93).await;
    let body = json!({"filter": {"from": "2001-01-01", "to": "2998-12-31"}, "reference": "incident"});
    gateway.admin_post("/v1/refunds", body).await.json(200);
    assert_eq!(gateway.balance(&full).await, MOST);
    assert_fields(&statement(&gateway, &debtor).await, json!({"repaid": 10, "owed": 0}));
    gateway.verify().await.success();
}

#[tokio::test]
async fn a_bad_request_refunds_nothing() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    let call = gateway.get(&customer, "/").await;
    let with = |field: &str, value: Value| json!({"from": "2001-01-01", "to": "2998-12-31", field: value});
    for (filter, reference, field) in [
        (json!({"from": "2001-01-01"}), "a", "filter"),
        (json!({"to": "2998-12-31"}), "a", "filter"),
        (with("to", json!("2000-01-01")), "a", "filter"),
        (with("from", json!("May")), "a", "from"),
        (with("rout", json!("any")), "a", "filter"),
        (with("route", json!("")), "a", "filter"),
        (with("route", Value::Null), "a", "filter"),
        (with("route", "a\0".into()), "a", "filter"),
        (with("customer", json!("Acme")), "a", "filter"),
        (with("status", json!("9")), "a", "status"),
        (with("route", json!("any")), "", "reference"),
        (with("route", json!("any")), call.transaction_id(), "reference"),
    ] {
        for dry_run in [true, false] {
            let body = json!({"filter": filter, "reference": reference, "dry_run": dry_run});
            gateway.admin_post("/v1/refunds", body).await.assert_invalid(field);
        }
    }
    gateway
        .admin_post("/v1/refunds", json!({"filter": with("route", json!("any"))}))
        .await
        .assert_invalid("reference");
    assert_eq!(gateway.balance(&customer).await, 90);
}

/// On PostgreSQL, half of the requests go to a second node.
async fn refunds_that_race_refund_each_call_once(store: Store) {
    let (gateway, upstream, _) = setup(store, "").await;
    let second = match store {
        Store::Sqlite => None,
        Store::Postgres => {
            Some(Gateway::builder(&upstream.url).start_on(Arc::clone(&gateway.database)).await)
        }
    };
    let nodes = [&gateway, second.as_ref().unwrap_or(&gateway)];
    for round in 0..3 {
        let customer = gateway.customer(400).await;
        let calls = calls(&gateway, &customer, "/", 40).await;
        let references = ["a", "a", "b"].map(|name| format!("{name}{round}"));
        let (bulk, single) = tokio::join!(
            join_all(
                references.iter().zip(nodes.iter().cycle()).map(|(name, node)| refund_everything(node, name))
            ),
            join_all(calls[..20].iter().zip(nodes.iter().cycle()).map(|(call, node)| refund(
                node,
                call,
                json!({})
            ))),
        );
        let (won, lost): (Vec<_>, Vec<_>) = single.iter().partition(|answer| answer.status == 201);
        for answer in lost {
            answer.assert_problem(409, "already_refunded");
        }
        let counts = Vec::from_iter(bulk.iter().map(|answer| answer.json(200)["calls"].as_u64().unwrap()));
        assert_eq!((counts[0], counts[0] + counts[2] + won.len() as u64), (counts[1], 40));
        assert_eq!(statement(&gateway, &customer).await["closing"], 400);
    }
    assert_eq!(by_route(&gateway).await[0]["refunded"], 1200);
    gateway.verify().await.success();
}

/// The last step of marking, and then of giving, is made to fail, so that each kill finds the refund unfinished.
async fn a_refund_that_is_killed_half_way_refunds_each_call_once(store: Store) {
    let upstream = Upstream::start().await;
    let mut gateway = Gateway::builder(&upstream.url).store(store).start().await;
    let customers = vec![json!({"name": "Acme", "credits": 1000}); 150];
    assert!(gateway.admin_post("/v1/customers/import", json!({"customers": customers})).await.status < 300);
    gateway.stop().await;
    let database = Arc::clone(&gateway.database);
    let last_row = database.write_calls(160, Duration::from_hours(1)).await;
    gateway.restart().await;
    let ids = column(&gateway.list("/v1/customers").await, "id");
    let last_customer = ids.iter().map(|id| i64::from_str_radix(&text(id)[4..], 16).unwrap()).max().unwrap();

    for (table, event, is_last, begun) in [
        ("bulk_refunds", "UPDATE", format!("next_seq > {last_row}"), "bulk_refund_shares WHERE calls < 160"),
        ("grants", "INSERT", format!("customer_id = {last_customer}"), "grants WHERE kind = 'refund'"),
    ] {
        let (block, unblock) = match store {
            Store::Sqlite => (
                format!(
                    "CREATE TRIGGER stop BEFORE {event} ON {table} WHEN new.{is_last} BEGIN SELECT raise(ABORT, 'stop'); END"
                ),
                "DROP TRIGGER stop".to_owned(),
            ),
            Store::Postgres => (
                format!("ALTER TABLE {table} ADD CONSTRAINT stop CHECK (NOT {is_last}) NOT VALID"),
                format!("ALTER TABLE {table} DROP CONSTRAINT stop"),
            ),
        };
        database.execute(&block).await;
        let body = json!({"filter": {"from": "2001-01-01", "to": "2998-12-31"}, "reference": "incident"});
        let request = tokio::spawn(gateway.admin(Method::POST, "/v1/refunds").json(&body).send());
        eventually("a first step", async || database.count(begun).await > 0).await;
        gateway.kill().await;
        assert!(!request.await.unwrap().is_ok_and(|answer| answer.status().is_success()));
        assert!(
            database.count(begun).await > 0 && database.count("grants WHERE kind = 'refund'").await < 150
        );
        database.execute(&unblock).await;
        gateway.restart().await;
    }

    let totals = json!({"calls": 24_000, "customers": 150, "credits": 24_000});
    assert_eq!(refund_everything(&gateway, "incident").await.json(200), totals);
    assert_eq!(column(&gateway.list("/v1/grants?kind=refund").await, "credits"), [160; 150]);
    assert_eq!(column(&gateway.list("/v1/customers").await, "balance"), [1000; 150]);
    assert_eq!(by_route(&gateway).await[0]["refunded"], 24_000);
    gateway.verify().await.success();
}
