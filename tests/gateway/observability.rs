//! Health, metrics, logs, and the admin API's description of itself.

use crate::support::*;

/// Every method and path in `/openapi.json`.
async fn operations(gateway: &Gateway) -> Vec<(Method, String)> {
    let document = gateway.admin_get("/openapi.json").await.json(200);
    let mut operations = Vec::new();
    for (path, methods) in document["paths"].as_object().unwrap() {
        for method in methods.as_object().unwrap().keys() {
            operations.push((method.to_uppercase().parse().unwrap(), path.clone()));
        }
    }
    operations
}

#[tokio::test]
async fn the_description_has_every_operation_and_schema() {
    let (gateway, _upstream, _) = setup(Store::Sqlite, "").await;
    let operations = operations(&gateway).await;
    for (method, path) in [
        (Method::POST, "/v1/customers"),
        (Method::GET, "/v1/customers"),
        (Method::GET, "/v1/customers/{id}"),
        (Method::PATCH, "/v1/customers/{id}"),
        (Method::POST, "/v1/customers/{id}/keys"),
        (Method::GET, "/v1/customers/{id}/keys"),
        (Method::DELETE, "/v1/keys/{id}"),
        (Method::POST, "/v1/customers/{id}/grants"),
        (Method::GET, "/v1/grants"),
        (Method::GET, "/v1/usage"),
        (Method::GET, "/v1/usage.csv"),
        (Method::GET, "/v1/usage/{id}"),
        (Method::GET, "/v1/usage/summary"),
        (Method::GET, "/v1/upstreams"),
        (Method::POST, "/v1/upstreams/{name}/breaker"),
    ] {
        assert!(operations.contains(&(method.clone(), path.into())), "{method} {path}");
    }

    let document = gateway.admin_get("/openapi.json").await.json(200);
    assert!(text(&document["openapi"]).starts_with("3."));
    let compact = document.to_string();
    let references: Vec<_> =
        compact.split(r##""$ref":"#"##).skip(1).filter_map(|rest| rest.split('"').next()).collect();
    assert!(!references.is_empty());
    for reference in references {
        assert!(document.pointer(reference).is_some(), "nothing is at {reference}");
    }
}

#[tokio::test]
async fn only_the_health_routes_are_open() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    let open = ["/healthz", "/readyz"];
    for path in open {
        assert_eq!(gateway.admin_without_token(Method::GET, path).fetch().await.status, 200);
    }
    let mut operations = operations(&gateway).await;
    operations.retain(|(_, path)| !open.contains(&path.as_str()));
    operations.extend(["/metrics", "/openapi.json"].map(|path| (Method::GET, path.into())));
    for (method, path) in operations {
        let request = || gateway.admin_without_token(method.clone(), &path.replace("{id}", &customer.id));
        let missing = request().fetch().await;
        missing.assert_problem(401, "missing_key");
        assert!(missing.header("www-authenticate").is_some());
        for wrong in [&customer.key, &ADMIN_TOKEN[..ADMIN_TOKEN.len() - 1], &format!("{ADMIN_TOKEN}0")] {
            request().bearer_auth(wrong).fetch().await.assert_problem(401, "invalid_key");
        }
    }
}

#[tokio::test]
async fn metrics_count_calls_and_credits_across_workers() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, "").await;
    join_all((0..7).map(|_| gateway.get(&customer, "/private-path"))).await;
    upstream.always(Reply::status(500));
    gateway.get(&customer, "/").await;

    assert_eq!(gateway.metric("paystile_calls_total", &[("route", "any"), ("outcome", "served")]).await, 7);
    assert_eq!(gateway.metric("paystile_calls_total", &[("outcome", "upstream_error")]).await, 1);
    assert_eq!(gateway.metric("paystile_credits_charged_total", &[]).await, 70);
    assert_eq!(gateway.metric("paystile_call_duration_seconds_count", &[]).await, 8);
    let answer = gateway.admin_get("/metrics").await;
    let metrics = answer.text();
    assert!(
        !metrics.contains("private-path") && !metrics.contains(&customer.id),
        "unbounded labels: {metrics}"
    );
}

#[tokio::test]
async fn every_error_is_counted_from_zero() {
    let (gateway, _upstream, _) = setup(Store::Sqlite, "").await;
    let metrics = gateway.admin_get("/metrics").await;
    for code in paystile_engine::Code::ALL {
        let sample = format!("paystile_errors_total{{code={:?}}} 0", code.as_str());
        assert!(metrics.text().lines().any(|line| line == sample), "{sample}");
    }
}

#[tokio::test]
async fn the_health_command_needs_no_token_and_says_why_it_fails() {
    let (mut gateway, _upstream, _) = setup(Store::Sqlite, "server.drain_delay = '1h'").await;
    let directory = tempfile::TempDir::new().unwrap();
    let health = async |url: &str, flags: &[&str]| {
        run(paystile(directory.path()).args(["health", "--admin-url", url]).args(flags)).await
    };
    let url = gateway.admin_without_token(Method::GET, "/").build().unwrap().url().to_string();
    assert_eq!(health(&url, &["--ready"]).await.success(), "ok\n");

    gateway.terminate();
    gateway.process.watch("the delay", |it| it.stderr().find("no longer ready")).await;
    health(&url, &["--ready"]).await.assert_failure(&["/readyz answered 503", "shutting down"]);
    assert_eq!(health(&url, &[]).await.success(), "ok\n");
    gateway.kill().await;

    let (dead, other) = (DeadPort::refusing(), Upstream::start().await);
    health(&dead.url, &[]).await.assert_failure(&["no answer from", "refused"]);
    other.always(Reply::status(404));
    health(&other.url, &[]).await.assert_failure(&["answered 404", "admin address"]);
}

on_each_store!(logs_are_json_with_no_secret_in_them);

async fn logs_are_json_with_no_secret_in_them(store: Store) {
    let upstream = Upstream::start().await;
    let builder = Gateway::builder(&upstream.url).store(store).env("PAYSTILE_LOG", "trace");
    let mut gateway = builder.config(r#"upstreams.api.headers.X-Token = "upstream-secret""#).start().await;
    if store == Store::Postgres {
        let url = gateway.database.url().replace('@', ":database-secret@");
        gateway.reconfigure(&format!("server.database = {url:?}"));
        gateway.restart().await;
    }
    let customer = gateway.customer(100).await;
    for reply in [Reply::ok(), Reply::status(500), Reply::reset()] {
        upstream.always(reply);
        gateway.request(&customer, Method::POST, "/?token=query-secret").body("body-secret").fetch().await;
    }
    gateway.anonymous(Method::GET, "/").bearer_auth("mistyped-secret").fetch().await;
    gateway.admin_without_token(Method::GET, "/v1/usage").bearer_auth("mistyped-secret").fetch().await;
    assert!(gateway.stop().await.success());

    assert_eq!(gateway.process.stdout(), "");
    for line in gateway.process.stderr().lines() {
        assert!(serde_json::from_str::<Value>(line).is_ok_and(|line| line["level"].is_string()), "{line}");
        for secret in [&customer.key, ADMIN_TOKEN, "-secret"] {
            assert!(!line.contains(secret), "{line}");
        }
    }
}
