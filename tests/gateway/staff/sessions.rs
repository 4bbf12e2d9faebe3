//! How tokens and console sessions end.

use super::*;

on_each_store!(
    signing_out_ends_every_copy_of_that_cookie,
    removing_an_operator_ends_its_token_and_sessions,
    a_new_admin_token_ends_every_session_and_no_other_token,
    no_token_or_cookie_is_stored_or_listed,
);

/// Two nodes on PostgreSQL, and one on SQLite.
async fn nodes(store: Store) -> (Vec<Gateway>, Upstream) {
    let (first, upstream, _) = setup(store, "").await;
    let mut nodes = vec![first];
    if store == Store::Postgres {
        nodes.push(Gateway::builder(&upstream.url).start_on(nodes[0].database.clone()).await);
    }
    (nodes, upstream)
}

/// Whether the cookie opens the console, on which all the nodes must agree.
async fn is_signed_in(nodes: &[Gateway], cookie: &str) -> bool {
    let pages =
        join_all(nodes.iter().map(|node| with_cookie(node, cookie, Method::GET, "/console/").fetch())).await;
    let is_open = pages.iter().all(|page| page.status == 200);
    assert!(is_open || pages.iter().all(asks_to_sign_in), "{pages:?}");
    is_open
}

async fn signing_out_ends_every_copy_of_that_cookie(store: Store) {
    let (mut nodes, _upstream) = nodes(store).await;
    let viewer = Operator::create(&nodes[0], "viewer").await;
    for token in [ADMIN_TOKEN, &viewer.token] {
        let (ended, kept) = (sign_in(&nodes[0], token).await, sign_in(&nodes[0], token).await);
        assert!(is_signed_in(&nodes, &ended).await);
        let answer = with_cookie(&nodes[0], &ended, Method::POST, "/console/sign-out").fetch().await;
        assert!(asks_to_sign_in(&answer), "{answer:?}");
        assert!(!is_signed_in(&nodes, &ended).await && is_signed_in(&nodes, &kept).await);
        nodes[0].restart().await;
        assert!(!is_signed_in(&nodes, &ended).await && is_signed_in(&nodes, &kept).await);
    }
}

async fn removing_an_operator_ends_its_token_and_sessions(store: Store) {
    let (nodes, _upstream) = nodes(store).await;
    let (removed, kept) =
        (Operator::create(&nodes[0], "admin").await, Operator::create(&nodes[0], "viewer").await);
    let second_cookie = sign_in(nodes.last().unwrap(), &removed.token).await;
    for node in &nodes {
        assert_eq!(removed.get(node, "/metrics").await.status, 200);
    }
    assert!(is_signed_in(&nodes, &removed.cookie).await && is_signed_in(&nodes, &second_cookie).await);

    assert_eq!(nodes[0].admin_delete(&format!("/v1/operators/{}", removed.id)).await.status, 204);
    // Neither comes back with a new operator of that name.
    Operator::create(&nodes[0], "admin").await;
    for node in &nodes {
        for path in ["/v1/customers", "/metrics"] {
            removed.get(node, path).await.assert_problem(401, "invalid_key");
            assert_eq!(kept.get(node, path).await.status, 200);
        }
        assert_eq!(sign_in(node, &removed.token).await, "");
    }
    assert!(!is_signed_in(&nodes, &removed.cookie).await && !is_signed_in(&nodes, &second_cookie).await);
    assert!(is_signed_in(&nodes, &kept.cookie).await);
}

async fn a_new_admin_token_ends_every_session_and_no_other_token(store: Store) {
    let (mut first, upstream, _) = setup(store, "").await;
    let (of_root, viewer) = (sign_in(&first, ADMIN_TOKEN).await, Operator::create(&first, "viewer").await);
    first.stop().await;
    let builder = Gateway::builder(&upstream.url).env("PAYSTILE_ADMIN_TOKEN", &ADMIN_TOKEN.to_uppercase());
    let nodes = [builder.start_on(first.database.clone()).await];
    assert!(!is_signed_in(&nodes, &of_root).await && !is_signed_in(&nodes, &viewer.cookie).await);
    assert!(is_signed_in(&nodes, &sign_in(&nodes[0], &viewer.token).await).await);
}

async fn no_token_or_cookie_is_stored_or_listed(store: Store) {
    let (gateway, _upstream, _) = setup(store, "").await;
    let admin = Operator::create(&gateway, "admin").await;
    for (place, contents) in [
        ("the database", format!("{:?}", gateway.database.dump().await)),
        ("the list", admin.get(&gateway, "/v1/operators").await.text().to_owned()),
        ("the page", admin.get(&gateway, "/console/staff").await.text().to_owned()),
    ] {
        assert!(contents.contains(&admin.name), "{place}");
        for secret in [&admin.token, admin.cookie.split_once('=').unwrap().1] {
            assert!(!contents.contains(secret) && !contents.contains(&hex::encode(secret)), "{place}");
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_known_token_reads_the_metrics_while_the_database_is_down() {
    let (upstream, database) = (Upstream::start().await, Database::start(Store::Postgres).await);
    let relay = DatabaseRelay::start(&database).await;
    let builder = Gateway::builder(&upstream.url).config(&format!("server.database = {:?}", relay.url));
    let gateway = builder.start_on(database.into()).await;
    let [scraper, admin, removed] = [
        Operator::create(&gateway, "metrics").await,
        Operator::create(&gateway, "admin").await,
        Operator::create(&gateway, "viewer").await,
    ];
    for operator in [&scraper, &admin, &removed] {
        assert_eq!(operator.get(&gateway, "/metrics").await.status, 200);
    }
    assert_eq!(gateway.admin_delete(&format!("/v1/operators/{}", removed.id)).await.status, 204);
    removed.get(&gateway, "/metrics").await.assert_problem(401, "invalid_key");

    relay.cut();
    let metrics = scraper.get(&gateway, "/metrics").await;
    assert!(metrics.status == 200 && metrics.text().contains("paystile_"), "{metrics:?}");
    // This route needs no database, but the token is remembered only for the metrics.
    admin.get(&gateway, "/v1/upstreams").await.assert_problem(503, "store_unavailable");
    let unknown =
        gateway.admin_without_token(Method::GET, "/metrics").bearer_auth(format!("{}0", scraper.token));
    for answer in [unknown.fetch().await, removed.get(&gateway, "/metrics").await] {
        answer.assert_problem(503, "store_unavailable");
    }
}
