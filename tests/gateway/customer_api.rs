//! What customers can read about themselves.

use crate::support::*;

on_each_store!(it_is_free_and_open_at_balance_zero, it_shows_only_the_callers_own_rows);

const PATHS: [&str; 4] =
    ["/_paystile/v1/account", "/_paystile/v1/prices", "/_paystile/v1/usage", "/_paystile/v1/usage.csv"];

async fn it_is_free_and_open_at_balance_zero(store: Store) {
    let (gateway, upstream, _) = setup(store, "").await;
    let customer = gateway.customer(10).await;
    assert_eq!(gateway.get(&customer, PATHS[0]).await.json(200)["balance"], 10);
    gateway.get(&customer, "/").await.json(200);
    let account = gateway.get(&customer, PATHS[0]).await.json(200);
    assert_fields(&account, json!({"id": customer.id, "plan": "default", "balance": 0}));

    for path in PATHS {
        let answer = gateway.get(&customer, path).await;
        assert_eq!(answer.status, 200, "{path}: {answer:?}");
        let directives = answer.header_list("cache-control");
        assert!(
            directives.iter().any(|found| found == "private" || found == "no-store"),
            "{path}: {answer:?}"
        );
    }
    assert_eq!((upstream.hits(), gateway.rows(&customer).await.len()), (1, 1));
}

async fn it_shows_only_the_callers_own_rows(store: Store) {
    let (gateway, upstream, ann) = setup(store, "").await;
    let bob = gateway.customer(100).await;
    let (served, bobs) = (gateway.get(&ann, "/").await, gateway.get(&bob, "/").await);
    upstream.always(Reply::status(500));
    let failed = gateway.get(&ann, "/").await;
    let (served, failed, bobs) = (served.transaction_id(), failed.transaction_id(), bobs.transaction_id());

    let get = async |rest: &str| gateway.get(&ann, &format!("/_paystile/v1/usage{rest}")).await;
    assert_eq!(column(&get("").await.items(), "id"), [failed, served]);
    assert_eq!(column(&get("?status=2xx").await.items(), "id"), [served]);
    let cursor = text(&get("?limit=1").await.json(200)["next_cursor"]);
    assert_eq!(column(&get(&format!("?cursor={cursor}")).await.items(), "id"), [served]);
    assert_fields(&get(&format!("/{served}")).await.json(200), json!({"charged": 10, "outcome": "served"}));
    assert!(get(".csv").await.text().contains(served));
    get("?status=fine").await.assert_invalid("status");

    get(&format!("/{bobs}")).await.assert_problem(404, "not_found");
    for format in ["", ".csv"] {
        for query in [String::new(), format!("?customer={}", bob.id), format!("?key={}", bob.key_id)] {
            let answer = get(&format!("{format}{query}")).await;
            assert!(answer.status < 500 && !answer.text().contains(bobs), "{format}{query}: {answer:?}");
        }
    }
}

#[tokio::test]
async fn it_needs_a_customers_key() {
    let (gateway, _upstream, _) = setup(Store::Sqlite, "").await;
    for path in PATHS {
        gateway.anonymous(Method::GET, path).fetch().await.assert_problem(401, "missing_key");
        let as_operator = gateway.anonymous(Method::GET, path).bearer_auth(ADMIN_TOKEN);
        as_operator.fetch().await.assert_problem(401, "invalid_key");
    }
}
