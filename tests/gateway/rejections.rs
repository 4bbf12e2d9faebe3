//! A row that the database rejects every time must not stop the others.

use crate::support::*;

on_each_store!(a_rejected_call_is_set_aside_and_stored_once_it_can_be);

async fn reject_bad_paths(gateway: &Gateway, store: Store) {
    let rule = match store {
        Store::Sqlite => {
            "CREATE TRIGGER no_bad BEFORE INSERT ON usage WHEN new.path = '/bad' BEGIN SELECT RAISE(ABORT, 'no_bad'); END"
        }
        Store::Postgres => "ALTER TABLE usage ADD CONSTRAINT no_bad CHECK (path <> '/bad')",
    };
    gateway.database.execute(rule).await;
}

async fn a_rejected_call_is_set_aside_and_stored_once_it_can_be(store: Store) {
    let (gateway, upstream, customer) = setup(store, "").await;
    reject_bad_paths(&gateway, store).await;
    let gate = Gate::default();
    upstream.always(Reply::ok().behind(&gate));
    // With an idempotency key, a charge goes through a group commit on SQLite too.
    let call = |path: &'static str| {
        gateway.request(&customer, Method::POST, path).header("Idempotency-Key", path).fetch()
    };
    let calls = tokio::spawn(join_all(["/a", "/b", "/bad", "/c", "/d"].map(call)));
    upstream.wait_for_hits(5).await;
    gate.open();
    assert_eq!(
        Vec::from_iter(calls.await.unwrap().iter().map(|answer| answer.status)),
        [200, 200, 503, 200, 200]
    );

    assert_eq!(gateway.get(&customer, "/").await.receipt(), (200, 10, 50));
    assert_eq!(gateway.admin_get("/readyz").await.status, 200);
    assert_eq!(gateway.metric("paystile_store_rejections_total", &[]).await, 1);
    assert!(gateway.process.stderr().lines().any(|line| line.contains("no_bad") && line.contains("/bad")));

    let mend = if store == Store::Sqlite {
        "DROP TRIGGER no_bad"
    } else {
        "ALTER TABLE usage DROP CONSTRAINT no_bad"
    };
    gateway.database.execute(mend).await;
    let row = wait_for("the row", async || {
        gateway.rows(&customer).await.into_iter().find(|row| row["path"] == "/bad")
    })
    .await;
    assert_fields(&row, json!({"status": 503, "charged": 0}));
    gateway.verify().await.success();
}

#[tokio::test]
async fn a_rejected_row_of_the_journal_goes_to_the_log_and_keeps_its_charge() {
    let (mut gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    reject_bad_paths(&gateway, Store::Sqlite).await;
    let bad = gateway.get(&customer, "/bad").await;
    assert_eq!(gateway.get(&customer, "/good").await.receipt(), (200, 10, 80));

    assert_eq!(column(&gateway.rows(&customer).await, "path"), ["/good"]);
    assert!(gateway.process.stderr().contains(bad.transaction_id()));
    assert_eq!(gateway.metric("paystile_store_rejections_total", &[]).await, 1);
    gateway.restart().await;
    assert_eq!(gateway.balance(&customer).await, 80);
    gateway.verify().await.success();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_customer_whose_calls_are_all_rejected_stops_reaching_the_upstream() {
    let (gateway, upstream, customer) = setup(Store::Postgres, "").await;
    let other = gateway.customer(100).await;
    reject_bad_paths(&gateway, Store::Postgres).await;
    for _ in 0..110 {
        gateway.get(&customer, "/bad").await.assert_problem(503, "store_unavailable");
    }
    assert!((100..=101).contains(&upstream.hits()), "{}", upstream.hits());
    assert_eq!(gateway.get(&other, "/").await.receipt(), (200, 10, 90));
}
