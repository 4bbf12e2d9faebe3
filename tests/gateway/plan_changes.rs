//! A plan that customers are on, and a config that lacks it.

use crate::reload::hang_up;
use crate::support::*;

on_each_store!(a_reload_cannot_drop_the_plan_of_a_running_import);

const PRO: &str = "plans.pro.prices.any = 3";

async fn a_reload_cannot_drop_the_plan_of_a_running_import(store: Store) {
    let (mut gateway, _upstream, _) = setup(store, "").await;
    let file = gateway.directory().join("paystile.toml");
    let without_the_plan = std::fs::read(&file).unwrap();
    gateway.reconfigure(PRO);
    hang_up(&mut gateway.process, "reloaded").await;
    std::fs::write(&file, without_the_plan).unwrap();

    let rows = vec![json!({"name": "Imported", "plan": "pro"}); 6000];
    let import = gateway.admin(Method::POST, "/v1/customers/import").header("Accept", "application/x-ndjson");
    let mut import = Stream::open(import.json(&json!({"customers": rows}))).await;
    import.read_until("000}").await;
    gateway.process.signal(rustix::process::Signal::HUP);
    assert!(import.finish().await.unwrap().text().contains(r#""customers":6000"#));

    let verdicts = |process: &Process| {
        process.stderr().matches("reloaded").count() + process.stderr().matches("is refused").count()
    };
    gateway.process.watch("the reload to end", |process| (verdicts(process) == 2).then_some(())).await;
    assert!(gateway.process.stderr().contains("customers are on the plan"));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_node_that_lacks_a_plan_refuses_its_customers_and_says_so() {
    let (mut updated, upstream, other) = setup(Store::Postgres, "").await;
    let mut behind = Gateway::builder(&upstream.url).start_on(updated.database.clone()).await;
    let differing = async |node: &Gateway, count| {
        eventually("the nodes to compare configs", async || {
            node.metric("paystile_nodes_with_other_config", &[]).await == count
        })
        .await;
    };
    assert_eq!(behind.get(&other, "/").await.receipt(), (200, 10, 90));
    updated.reconfigure(PRO);
    hang_up(&mut updated.process, "reloaded").await;
    let customer = updated.customer_from(json!({"name": "Pro", "plan": "pro", "credits": 100})).await;

    behind.assert_turned_away(&behind.get(&customer, "/").await, 503, "plan_not_configured").await;
    behind.get(&customer, "/_paystile/v1/prices").await.assert_problem(503, "plan_not_configured");
    assert_eq!(behind.metric("paystile_missing_plan_refusals_total", &[("plan", "pro")]).await, 2);
    assert!(behind.process.stderr().contains(r#""plan":"pro""#));
    assert_eq!(behind.get(&other, "/").await.receipt(), (200, 10, 80));
    differing(&behind, 1).await;
    differing(&updated, 1).await;

    behind.reconfigure(PRO);
    hang_up(&mut behind.process, "reloaded").await;
    assert_eq!(behind.get(&customer, "/").await.receipt(), (200, 3, 97));
    differing(&behind, 0).await;
    differing(&updated, 0).await;
}
