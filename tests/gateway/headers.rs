//! Which headers pass, in each direction.

use crate::support::*;

#[tokio::test]
async fn the_upstream_learns_who_calls_and_a_caller_cannot_forge_it() {
    let (gateway, upstream, plain) = setup(Store::Sqlite, "[plans.pro]").await;
    let body = json!({"name": "Acme", "external_id": "crm-7", "plan": "pro", "credits": 100});
    let customer = gateway.customer_from(body).await;
    let forged = [
        "X-Paystile-Customer: forged",
        "X-Paystile-External-Id: forged",
        "X-Paystile-Plan: forged",
        "X-Transaction-Id: forged",
        "X-Forwarded-For: 192.0.2.1",
        "X-Forwarded-Proto: forged",
        "X-Forwarded-Host: forged",
        // A header named here is removed, which must happen before the gateway adds its own.
        "Connection: X-Paystile-Customer, X-Paystile-Plan",
    ];
    let answer = gateway.raw(&customer).await.call("GET /", &forged).await;
    let request = upstream.last_request();
    for (name, value) in [
        ("x-paystile-customer", customer.id.as_str()),
        ("x-paystile-external-id", "crm-7"),
        ("x-paystile-plan", "pro"),
        ("x-transaction-id", answer.transaction_id()),
        ("x-forwarded-for", "127.0.0.1"),
        ("x-forwarded-proto", "http"),
        ("x-forwarded-host", "gateway.test"),
        ("host", upstream.url.trim_start_matches("http://")),
    ] {
        assert_eq!(request.header(name), Some(value), "{name}");
    }
    assert!(request.header("via").unwrap().starts_with("1.1 "), "{request:?}");

    gateway.raw(&plain).await.call("GET /", &forged).await;
    assert_eq!(upstream.last_request().header("x-paystile-external-id"), None);
}

#[tokio::test]
async fn a_public_route_passes_on_no_forged_identity() {
    let config = r#"routes = [{ name = "docs", path = "/", public = true }]"#;
    let (gateway, upstream, _) = setup(Store::Sqlite, config).await;
    let names = ["x-paystile-customer", "x-paystile-external-id", "x-paystile-plan", "x-transaction-id"];
    let request = gateway.anonymous(Method::GET, "/");
    names.iter().fold(request, |request, name| request.header(*name, "forged")).fetch().await.json(200);
    for name in names {
        assert_ne!(upstream.last_request().header(name), Some("forged"), "{name}");
    }
}

#[tokio::test]
async fn keys_overrides_and_hop_by_hop_headers_stay_behind() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, "").await;
    let bearer = format!("Authorization: Bearer {}", customer.key);
    let removed = [
        bearer.as_str(),
        "X-HTTP-Method-Override: DELETE",
        "X-HTTP-Method: DELETE",
        "X-Method-Override: DELETE",
        "Connection: keep-alive, X-Hop",
        "X-Hop: 1",
        "Keep-Alive: timeout=5",
        "Proxy-Connection: keep-alive",
        "TE: trailers",
    ];
    let trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    let traceparent = format!("traceparent: {trace}");
    let kept = [traceparent.as_str(), "X-Tag: a", "X-Tag: b", "Cookie: theme=dark", "Accept-Encoding: br"];
    gateway.raw(&customer).await.call("GET /", &[&removed[..], &kept].concat()).await.json(200);

    let request = upstream.last_request();
    for header in removed {
        assert_eq!(request.header(header.split_once(':').unwrap().0), None, "{header}");
    }
    assert!(!format!("{request:?}").contains(&customer.key), "{request:?}");
    assert_eq!(request.header("traceparent"), Some(trace));
    assert_eq!(request.header("cookie"), Some("theme=dark"));
    assert_eq!(request.header("accept-encoding"), Some("br"));
    assert_eq!(request.headers.get_all("x-tag").iter().collect::<Vec<_>>(), ["a", "b"]);
}

#[tokio::test]
async fn configured_headers_replace_the_callers() {
    let upstream = Upstream::start().await;
    let config = r#"upstreams.api.headers = { Authorization = "Bearer ${API_TOKEN}", X-Tenant = "ours" }"#;
    let gateway = Gateway::builder(&upstream.url).config(config).env("API_TOKEN", "s3cret").start().await;
    let customer = gateway.customer(100).await;
    gateway.request(&customer, Method::GET, "/").header("x-tenant", "theirs").fetch().await.json(200);
    let request = upstream.last_request();
    assert_eq!(request.header("authorization"), Some("Bearer s3cret"));
    assert_eq!(request.header("x-tenant"), Some("ours"));
}

#[tokio::test]
async fn the_upstream_cannot_forge_a_receipt() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, "").await;
    let forged = [
        "X-Transaction-Id: forged",
        "X-Credits-Charged: forged",
        "X-Credits-Remaining: forged",
        "X-Credits-Owed: forged",
        "X-Credits-Pending: forged",
        "X-Duration-Ms: forged",
        "X-Request-Id: theirs",
    ];
    for body in [vec![b'x'; 10], vec![b'x'; 1 << 20]] {
        upstream.always(Reply::whole(200, &forged, body));
        let answer = gateway.get(&customer, "/").await;
        assert!(answer.headers.values().all(|value| value != "forged"), "{answer:?}");
        assert_eq!(answer.header("x-request-id"), Some("theirs"));
        assert_eq!(gateway.row(&answer).await["charged"], 10);
    }
}

#[tokio::test]
async fn response_headers_pass_except_the_hop_by_hop_ones() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, "").await;
    let headers = [
        "Connection: X-Hop, X-Credits-Charged",
        "X-Hop: 1",
        "Keep-Alive: timeout=5",
        "Proxy-Connection: keep-alive",
        "Upgrade: h2c",
        "Set-Cookie: a=1",
        "Set-Cookie: b=2",
        "Location: /elsewhere",
    ];
    upstream.always(Reply::whole(302, &headers, ""));
    let answer = gateway.raw(&customer).await.call("GET /", &[]).await;
    assert_eq!((answer.receipt(), upstream.hits()), ((302, 10, 90), 1));
    for name in ["connection", "x-hop", "keep-alive", "proxy-connection", "upgrade"] {
        assert_eq!(answer.header(name), None, "{name}");
    }
    assert_eq!(answer.header_values("set-cookie"), ["a=1", "b=2"]);
    assert_eq!(answer.header("location"), Some("/elsewhere"));
}

#[tokio::test]
async fn no_shared_cache_may_keep_a_paid_response() {
    let config = r#"routes = [
        { name = "paid", path = "/paid", price = 10 },
        { name = "docs", path = "/docs", public = true },
    ]"#;
    let (gateway, upstream, customer) = setup(Store::Sqlite, config).await;
    for (headers, expected) in [
        (&[][..], &["private"][..]),
        (&["Cache-Control: no-store"], &["no-store"]),
        (&["Cache-Control: max-age=60"], &["private", "max-age=60"]),
        (&["Cache-Control: Public, max-age=60, s-maxage=600"], &["private", "max-age=60"]),
        (&["Cache-Control: max-age=60", "Cache-Control: public"], &["private", "max-age=60"]),
        // With a field name, `private` lets a shared cache keep the rest of the response.
        (&["Cache-Control: private=\"Set-Cookie\", max-age=60"], &["private", "max-age=60"]),
    ] {
        upstream.always(Reply::whole(200, headers, "paid for"));
        let directives = gateway.get(&customer, "/paid").await.header_list("cache-control");
        let has = |directive: &&str| directives.iter().any(|found| found == directive);
        assert!(expected.iter().all(has) && !has(&"public"), "{headers:?} became {directives:?}");
    }
    upstream.always(Reply::whole(200, &["Cache-Control: public, max-age=60"], "for all"));
    let public = gateway.anonymous(Method::GET, "/docs").fetch().await;
    assert_eq!(public.header("cache-control"), Some("public, max-age=60"));
}

#[tokio::test]
async fn the_upstream_can_neither_read_nor_set_the_gateways_cookies() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, "").await;
    upstream.always(Reply::whole(200, &["Set-Cookie: paystile_portal=theirs", "Set-Cookie: a=1"], ""));
    let cookies = ["Cookie: a=1; paystile_portal=ours; b=2", "Cookie: paystile_console=ours"];
    let answer = gateway.raw(&customer).await.call("GET /", &cookies).await;
    assert_eq!(upstream.last_request().header("cookie"), Some("a=1; b=2"));
    assert_eq!(answer.header_values("set-cookie"), ["a=1"]);
}

#[tokio::test]
async fn an_identity_spelt_with_underscores_is_removed_too() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, "").await;
    let forged = ["X_Paystile_Plan: forged", "X-Forwarded_For: forged", "X_HTTP_Method_Override: forged"];
    gateway.raw(&customer).await.call("GET /", &forged).await.json(200);
    let request = upstream.last_request();
    assert!(request.headers.values().all(|value| value != "forged"), "{request:?}");
}
