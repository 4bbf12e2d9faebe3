//! `health_check`

use super::*;
use crate::reload::hang_up;

const CHECKED: &str = r#"
    upstreams.api.health_check = { path = "/health", every = "50ms" }
    upstreams.api.headers.X-Secret = "hunter2"
"#;

/// Answers its checks with `check`, and calls with its name.
fn behave(server: &Upstream, name: &'static str, check: Reply) {
    server.respond_with(move |request| {
        match (&*request.method, &*request.target, request.header("x-secret")) {
            ("GET", "/health", Some("hunter2")) => check.clone(),
            ("POST", "/base/", _) => Reply::whole(200, &[], name),
            _ => Reply::status(400),
        }
    });
}

async fn checked_pair() -> (Gateway, Customer, Upstream, Upstream) {
    let (a, b) = (Upstream::start().await, Upstream::start().await);
    behave(&a, "a", Reply::ok());
    behave(&b, "b", Reply::ok());
    let (gateway, customer) = start(&[&format!("{}/base", a.url), &format!("{}/base", b.url)], CHECKED).await;
    (gateway, customer, a, b)
}

/// The names of the servers that answer four calls.
async fn answering(gateway: &Gateway, customer: &Customer) -> String {
    let mut names = String::new();
    for _ in 0..4 {
        names += gateway.post(customer, "/", json!({})).await.text();
    }
    names
}

#[tokio::test]
async fn a_server_that_fails_its_check_is_left_out_until_it_passes() {
    let (gateway, customer, a, _b) = checked_pair().await;
    for failure in [Reply::status(503), Reply::status(404), Reply::reset(), Reply::silence()] {
        behave(&a, "a", failure);
        wait_for_health(&gateway, &[false, true]).await;
        assert_eq!(answering(&gateway, &customer).await, "bbbb");
        behave(&a, "a", Reply::status(302));
        wait_for_health(&gateway, &[true, true]).await;
        assert!(answering(&gateway, &customer).await.contains('a'));
    }
    assert_eq!(gateway.list("/v1/usage").await.len(), 32);
}

#[tokio::test]
async fn calls_are_still_made_when_every_check_fails() {
    let (gateway, customer, a, b) = checked_pair().await;
    behave(&a, "a", Reply::status(503));
    behave(&b, "b", Reply::status(503));
    wait_for_health(&gateway, &[false, false]).await;
    let names = answering(&gateway, &customer).await;
    assert!(names.len() == 4 && names.contains('a') && names.contains('b'), "{names}");
}

#[tokio::test]
async fn a_reload_keeps_health_and_the_checks_go_on() {
    let (mut gateway, customer, a, b) = checked_pair().await;
    behave(&a, "a", Reply::status(503));
    wait_for_health(&gateway, &[false, true]).await;

    // No check of this server ends until the gate opens, so its health can only be that from before.
    let gate = Gate::default();
    behave(&a, "a", Reply::ok().behind(&gate));
    let swapped = format!(
        "upstreams.api = {{ urls = ['{}/base', '{}/base'], health_check.every = '1h' }}",
        b.url, a.url
    );
    gateway.reconfigure(&swapped);
    hang_up(&mut gateway.process, "reloaded").await;
    assert_eq!(servers(&gateway, "healthy").await, [true, false]);
    assert_eq!(answering(&gateway, &customer).await, "bbbb");
    gate.open();
    wait_for_health(&gateway, &[true, true]).await;
}
