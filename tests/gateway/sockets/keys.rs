//! A socket's key: where a browser puts it, and what happens when it ends.

use std::sync::Arc;

use super::*;

on_each_store!(a_key_that_ends_closes_its_socket_and_no_other);

async fn revoke(gateway: &Gateway, customer: &Customer) {
    assert_eq!(gateway.admin_delete(&format!("/v1/keys/{}", customer.key_id)).await.status, 204);
}

async fn a_key_that_ends_closes_its_socket_and_no_other(store: Store) {
    let (gateway, upstream, bystander) = start(store, "").await;
    let (mut caller, mut server) = upstream.connect(&gateway, &bystander, "/flat").await;
    let customers = join_all((0..4).map(|_| gateway.customer(100))).await;
    let mut sockets = Vec::new();
    for customer in &customers {
        sockets.push(upstream.connect(&gateway, customer, "/flat").await);
    }
    let [revoked, suspended, narrowed, expiring] = &customers[..] else { panic!("four customers") };
    revoke(&gateway, revoked).await;
    gateway.admin_patch(&suspended.path(""), json!({"status": "suspended"})).await.json(200);
    gateway
        .admin_patch(&format!("/v1/keys/{}", narrowed.key_id), json!({"routes": ["plain"]}))
        .await
        .json(200);
    gateway
        .admin_post(&format!("/v1/keys/{}/rotate", expiring.key_id), json!({"grace": "1s"}))
        .await
        .json(201);

    join_all(sockets.into_iter().map(|(caller, server)| caller.assert_closed_with(4401, server))).await;
    for customer in &customers {
        assert_fields(
            &gateway.final_row(customer).await,
            json!({"outcome": "served", "reason": "key_ended", "charged": 10}),
        );
    }
    caller.pass("still here", &mut server).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_key_revoked_on_one_node_closes_its_socket_on_another() {
    let (gateway, upstream, customer) = start(Store::Postgres, "").await;
    let other = Gateway::builder(&upstream.url).config(ROUTES).start_on(Arc::clone(&gateway.database)).await;
    let (caller, server) = upstream.connect(&other, &customer, "/hourly").await;
    revoke(&gateway, &customer).await;
    caller.assert_closed_with(4401, server).await;
    assert_fields(&gateway.final_row(&customer).await, json!({"reason": "key_ended", "charged": 15}));
}

#[tokio::test]
async fn a_key_in_a_subprotocol_or_the_query_reaches_neither_the_upstream_nor_a_log() {
    for forward_key in [false, true] {
        let upstream = SocketUpstream::start().await;
        let config = format!("server.key_query = ['key']\nupstreams.api.forward_key = {forward_key}");
        let builder = Gateway::builder(&upstream.url).config(ROUTES).config(&config);
        let mut gateway = builder.env("PAYSTILE_LOG", "debug").start().await;
        let customer = gateway.customer(100).await;
        let own = format!("paystile.{}", customer.key);
        for (path, offered, passed_on, picked) in [
            ("/flat".to_owned(), own.clone(), None, &*own),
            ("/flat".to_owned(), format!("{own}, chat, json"), Some("chat, json"), "chat"),
            (format!("/flat?key={}", customer.key), "chat".to_owned(), Some("chat"), "chat"),
        ] {
            let (caller, server) =
                upstream.connect_with(&gateway, &path, &[("sec-websocket-protocol", &offered)]).await;
            assert_eq!(caller.headers["sec-websocket-protocol"], picked);
            assert_eq!(
                server.headers.get("sec-websocket-protocol").map(|value| value.to_str().unwrap()),
                passed_on
            );
            assert_eq!(server.target, "/flat");
            assert!(!format!("{:?}", server.headers).contains(&customer.key), "{:?}", server.headers);
            caller.close(1000, server).await;
        }
        assert!(gateway.stop().await.success());
        assert_eq!(gateway.database.count("usage WHERE charged = 10").await, 3);
        let kept = format!(
            "{}{}{:?}",
            gateway.process.stdout(),
            gateway.process.stderr(),
            gateway.database.dump().await
        );
        assert!(!kept.contains(&customer.key));
    }
}
