//! A keyed call is saved, its node never hears of that, and another node takes it for dead.

use super::*;

const CONFIG: &str = r#"
    server.node_lease = "1s"
    upstreams.api.honors_idempotency_key = true
"#;

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_call_that_another_node_has_ended_is_not_made_after_all() {
    let (other, upstream, customer) = setup(Store::Postgres, CONFIG).await;
    let relay = DatabaseRelay::start(&other.database).await;
    let builder = Gateway::builder(&upstream.url).config(CONFIG);
    let node =
        builder.config(&format!("server.database = {:?}", relay.url)).start_on(other.database.clone()).await;

    relay.cut_at_next_commit();
    let call = tokio::spawn(keyed(&node, &customer, "/", "k").fetch());
    relay.wait_until_cut().await;
    let row = wait_for("the call to be ended", async || other.rows(&customer).await.pop()).await;
    assert_eq!(row["outcome"], "unknown");
    let path = format!("/v1/usage/{}/resolve", text(&row["id"]));
    other.admin_post(&path, json!({"happened": false})).await.json(200);
    relay.restore();

    call.await.unwrap().assert_problem(503, "store_unavailable");
    assert_eq!(upstream.hits(), 0);
    assert_eq!(keyed(&other, &customer, "/", "k").fetch().await.receipt(), (200, 10, 90));
    assert_eq!(column(&other.rows(&customer).await, "outcome"), ["served", "timeout"]);
    other.verify().await.success();
}
