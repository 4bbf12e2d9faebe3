//! Statements, and the retention of usage rows.

use crate::support::*;

on_each_store!(
    a_statement_has_every_movement,
    a_statement_shows_what_was_forgiven,
    retention_deletes_rows_and_keeps_the_books
);

const ALWAYS: &str = "from=2001-01-01&to=2998-12-31";

async fn statement(gateway: &Gateway, customer: &Customer, period: &str) -> Value {
    let mut items = gateway.list(&format!("/v1/statements?customer={}&{period}", customer.id)).await;
    assert_eq!(items.len(), 1);
    items.remove(0)
}

async fn a_statement_has_every_movement(store: Store) {
    let (gateway, upstream, customer) = setup(store, "").await;
    let idle = gateway.customer(7).await;
    let calls = join_all((0..3).map(|_| gateway.get(&customer, "/"))).await;
    upstream.once(Reply::status(500));
    gateway.get(&customer, "/").await;
    gateway.admin_post(&format!("/v1/usage/{}/refund", calls[0].transaction_id()), json!({})).await.json(201);
    let mistake = gateway.grant(&customer, 25).await;
    assert_eq!(gateway.admin_delete(&format!("/v1/grants/{}", text(&mistake["id"]))).await.status, 204);

    let granted = json!({"manual": 125, "allowance": 0, "payment": 0, "refund": 10});
    assert_fields(
        &statement(&gateway, &customer, ALWAYS).await,
        json!({"name": "Acme", "opening": 0, "granted": granted, "charged": 30, "expired": 25, "closing": 80}),
    );
    for (period, balance) in [("from=2001-01-01&to=2001-01-31", 0), ("from=2998-01-01&to=2998-01-01", 80)] {
        let expected = json!({"opening": balance, "charged": 0, "expired": 0, "closing": balance});
        assert_fields(&statement(&gateway, &customer, period).await, expected);
    }
    let this_month = gateway.pages("/v1/statements", 1).await.concat();
    assert_eq!(column(&this_month, "customer_id"), [idle.id, customer.id]);
    assert_eq!(column(&this_month, "closing"), [7, 80]);
    assert_eq!(this_month[0]["from"], format!("{}01", &text(&this_month[0]["to"])[..8]));
}

async fn a_statement_shows_what_was_forgiven(store: Store) {
    let (mut gateway, upstream, _) = setup(store, "").await;
    let (customer, gate) = (gateway.customer(15).await, Gate::default());
    upstream.always(Reply::ok().behind(&gate));
    let calls = tokio::spawn(join_all((0..4).map(|_| gateway.get(&customer, "/"))));
    upstream.wait_for_hits(4).await;
    gate.open();
    calls.await.unwrap();

    gateway.restart().await;
    let expected = json!({"charged": 15, "forgiven": 25, "closing": 0});
    assert_fields(&statement(&gateway, &customer, ALWAYS).await, expected);
    assert_eq!(statement(&gateway, &customer, "from=2998-01-01&to=2998-01-01").await["forgiven"], 0);
}

#[tokio::test]
async fn the_csv_has_a_line_for_each_customer_and_runs_nothing() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    gateway.get(&customer, "/").await.json(200);
    let odd = gateway.customer_from(json!({"name": "=1+1, \"한빛\"", "external_id": "x-1"})).await;
    let csv = gateway.admin_get(&format!("/v1/statements.csv?{ALWAYS}")).await;
    let expected = [
        "customer_id,name,external_id,from,to,opening,\
         granted_manual,granted_allowance,granted_payment,granted_refund,charged,expired,closing,forgiven,\
         borrowed,repaid,owed,money_opening,money_sold,money_earned,money_expired,money_returned,money_closing",
        &format!(
            r#"{},"'=1+1, ""한빛""",x-1,2001-01-01,2998-12-31,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0"#,
            odd.id
        ),
        &format!("{},Acme,,2001-01-01,2998-12-31,0,100,0,0,0,10,0,90,0,0,0,0,0,0,0,0,0,0", customer.id),
    ];
    assert_eq!(csv.text().lines().collect::<Vec<_>>(), expected);
}

#[tokio::test]
async fn a_bad_period_is_named_and_an_unknown_customer_matches_nothing() {
    let (gateway, _upstream, _) = setup(Store::Sqlite, "").await;
    for (query, field) in
        [("from=May", "from"), ("to=2030-02-30", "to"), ("from=2030-02-02&to=2030-02-01", "from")]
    {
        for path in ["/v1/statements", "/v1/statements.csv"] {
            gateway.admin_get(&format!("{path}?{query}")).await.assert_invalid(field);
        }
    }
    assert_eq!(gateway.list("/v1/statements?customer=nobody").await.len(), 0);
}

async fn retention_deletes_rows_and_keeps_the_books(store: Store) {
    let (mut gateway, upstream, customer) = setup(store, "").await;
    upstream.once(Reply::reset());
    let unknown = gateway.request(&customer, Method::POST, "/").header("idempotency-key", "a").fetch().await;
    let served = join_all((0..3).map(|_| gateway.get(&customer, "/"))).await;
    let books = async |gateway: &Gateway| {
        (statement(gateway, &customer, ALWAYS).await, gateway.list("/v1/usage/summary?group_by=route").await)
    };
    let before = books(&gateway).await;

    gateway.reconfigure(r#"server.usage_retention = "1s""#);
    gateway.restart().await;
    eventually("the old rows to go", async || gateway.rows(&customer).await.len() == 1).await;
    assert_eq!(gateway.row(&unknown).await["outcome"], "unknown");
    assert_eq!(books(&gateway).await, before);
    let refund = format!("/v1/usage/{}/refund", served[0].transaction_id());
    gateway.admin_post(&refund, json!({})).await.assert_problem(404, "not_found");
    gateway.verify().await.success();

    let resolve = format!("/v1/usage/{}/resolve", unknown.transaction_id());
    gateway.admin_post(&resolve, json!({"happened": true})).await;
    eventually("the resolved row to go", async || gateway.rows(&customer).await.is_empty()).await;
    assert_fields(&statement(&gateway, &customer, ALWAYS).await, json!({"charged": 40, "closing": 60}));
    gateway.verify().await.success();
}
