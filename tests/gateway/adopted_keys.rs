//! Keys that an API had before Paystile, sent as its callers have always sent them.

use sha2::{Digest, Sha256};

use crate::support::*;

on_each_store!(a_key_is_adopted_once_and_never_shown);

async fn a_key_is_adopted_once_and_never_shown(store: Store) {
    let (gateway, _upstream, customer) = setup(store, "").await;
    let (keys, long) = (customer.path("/keys"), "legacy_0123456789abcdef0123456789abcdef");
    for (key, body, prefix) in [
        ("short-one", json!({"key": "short-one"}), json!(null)),
        (long, json!({"key": long}), json!("legacy")),
        ("hashed", json!({"key_sha256": hex::encode(Sha256::digest("hashed"))}), json!(null)),
    ] {
        let adopted = gateway.admin_post(&keys, body).await.json(201);
        assert_fields(&adopted, json!({"key": null, "prefix": prefix}));
        assert_eq!(gateway.anonymous(Method::GET, "/").bearer_auth(key).fetch().await.status, 200);
        gateway.admin_post(&keys, json!({"key": key})).await.assert_problem(409, "conflict");
        assert!(!gateway.admin_get(&keys).await.text().contains(key));
    }
    assert_eq!(gateway.balance(&customer).await, 70);
}

#[tokio::test]
async fn a_key_that_could_never_be_sent_is_refused() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    for (body, field) in [
        (json!({"key": " "}), "key"),
        (json!({"key": "hush\nhush"}), "key"),
        (json!({"key": "hushé"}), "key"),
        (json!({"key": "bearer hush"}), "key"),
        (json!({"key_sha256": "hush"}), "key_sha256"),
        (json!({"key": "hush", "key_sha256": "0".repeat(64)}), "key_sha256"),
    ] {
        let answer = gateway.admin_post(&customer.path("/keys"), body).await;
        answer.assert_invalid(field);
        assert!(!answer.text().contains("hush"));
    }
}

#[tokio::test]
async fn the_command_adopts_a_key_from_a_file() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    std::fs::write(gateway.directory().join("key.txt"), "\u{feff}old-key\r\n").unwrap();
    let printed = gateway.cli(&["key", "create", &customer.id, "--key-file", "key.txt"]).await.success();
    assert!(!printed.contains("old-key"));
    assert_eq!(gateway.anonymous(Method::GET, "/").bearer_auth("old-key").fetch().await.status, 200);
}

#[tokio::test]
async fn a_key_in_the_operators_own_header_reaches_the_upstream_only_if_forwarded() {
    for (forward_key, forwarded) in [(false, None), (true, Some("old-key"))] {
        let config = format!("server.key_headers = ['X-Token']\nupstreams.api.forward_key = {forward_key}");
        let (gateway, upstream, customer) = setup(Store::Sqlite, &config).await;
        gateway.admin_post(&customer.path("/keys"), json!({"key": "old-key"})).await.json(201);
        gateway.get(&customer, "/").await.assert_problem(401, "missing_key");

        let request = gateway.anonymous(Method::GET, "/").header("x-token", "old-key").bearer_auth("user");
        assert_eq!(request.fetch().await.receipt(), (200, 10, 90));
        let seen = upstream.last_request();
        assert_eq!((seen.header("x-token"), seen.header("authorization")), (forwarded, Some("Bearer user")));
    }
}
