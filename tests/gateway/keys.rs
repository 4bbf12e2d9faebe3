//! Issuing, presenting and revoking keys.

use crate::support::*;

on_each_store!(
    a_revoked_key_stops_at_once_and_alone,
    a_key_is_shown_once,
    an_unknown_key_gets_401_and_no_row
);

async fn a_revoked_key_stops_at_once_and_alone(store: Store) {
    let (gateway, upstream, first) = setup(store, "").await;
    let second = gateway.new_key(&first.id).await;
    let mut connection = gateway.raw(&first).await;
    assert_eq!(connection.call("GET /", &[]).await.receipt(), (200, 10, 90));

    assert_eq!(gateway.admin_delete(&format!("/v1/keys/{}", first.key_id)).await.status, 204);
    connection.call("GET /", &[]).await.assert_problem(401, "invalid_key");
    gateway.get(&first, "/").await.assert_problem(401, "invalid_key");
    gateway.get(&first, "/_paystile/v1/account").await.assert_problem(401, "invalid_key");
    assert_eq!((gateway.get(&second, "/").await.receipt(), upstream.hits()), ((200, 10, 80), 2));
}

async fn a_key_is_shown_once(store: Store) {
    let (gateway, _upstream, customer) = setup(store, "").await;
    gateway.customer(0).await;
    let made = gateway.admin_post(&customer.path("/keys"), json!({"name": "laptop"})).await.json(201);
    let listed = gateway.admin_get(&customer.path("/keys")).await;
    assert_eq!(column(&listed.items(), "id"), [text(&made["id"]), customer.key_id]);
    assert_eq!(listed.items()[0]["name"], "laptop");
    assert!(!listed.text().contains(&text(&made["key"])), "{listed:?}");
}

async fn an_unknown_key_gets_401_and_no_row(store: Store) {
    let (gateway, upstream, customer) = setup(store, "").await;
    let anonymous = || gateway.anonymous(Method::GET, "/");
    for (request, code) in [
        (anonymous(), "missing_key"),
        (anonymous().bearer_auth(format!("{}x", customer.key)), "invalid_key"),
        (anonymous().bearer_auth(&customer.key_id), "invalid_key"),
        (anonymous().bearer_auth(ADMIN_TOKEN), "invalid_key"),
        (anonymous().header("x-api-key", &b"\xff\xfe"[..]), "invalid_key"),
    ] {
        let answer = request.fetch().await;
        answer.assert_problem(401, code);
        assert!(answer.header("www-authenticate").unwrap().starts_with("Bearer"));
    }
    assert_eq!((upstream.hits(), gateway.list("/v1/usage").await.len()), (0, 0));
}

#[tokio::test]
async fn a_key_is_taken_from_either_usual_header() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    for (name, prefix) in
        [("authorization", "Bearer "), ("authorization", "bearer "), ("authorization", ""), ("x-api-key", "")]
    {
        let request = gateway.anonymous(Method::GET, "/").header(name, format!("{prefix}{}", customer.key));
        assert_eq!(request.fetch().await.status, 200, "{name}: {prefix}");
    }
}

#[tokio::test]
async fn no_database_file_holds_a_key() {
    let (mut gateway, _upstream, customer) =
        setup(Store::Sqlite, r#"server.database = "sqlite:here.db""#).await;
    gateway.get(&customer, "/").await.json(200);
    gateway.kill().await;
    let paths = std::fs::read_dir(gateway.directory()).unwrap().map(|entry| entry.unwrap().path());
    let bytes: Vec<u8> =
        paths.filter(|path| path.is_file()).flat_map(|path| std::fs::read(path).unwrap()).collect();
    let stored = String::from_utf8_lossy(&bytes);
    assert!(stored.contains("Acme") && !stored.contains(&customer.key));
}
