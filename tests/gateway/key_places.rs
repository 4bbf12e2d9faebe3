//! Keys in Basic authentication and in the query.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::support::*;

const CONFIG: &str = r#"
    server.key_query = ["key", "api_key"]
    routes = [
      { path = "/paid", price = 10, log_query = ["key", "q"], labels.who = { query = "api_key" } },
      { path = "/open", public = true },
    ]
"#;

async fn start(config: &str) -> (Gateway, Upstream, Customer) {
    let upstream = Upstream::start().await;
    let gateway = Gateway::builder(&upstream.url)
        .config(CONFIG)
        .config(config)
        .env("PAYSTILE_LOG", "debug")
        .start()
        .await;
    let customer = gateway.customer(100).await;
    (gateway, upstream, customer)
}

async fn assert_not_kept(mut gateway: Gateway, secrets: &[&str]) {
    assert!(gateway.stop().await.success());
    let kept = format!(
        "{}{}{:?}",
        gateway.process.stdout(),
        gateway.process.stderr(),
        gateway.database.dump().await
    );
    for secret in secrets {
        assert!(!kept.contains(secret), "{secret} was kept");
    }
}

#[tokio::test]
async fn the_key_may_be_the_user_or_the_password() {
    let (gateway, upstream, customer) = start("").await;
    let key = &customer.key;
    let basic = |encoded: &str| {
        gateway.anonymous(Method::GET, "/paid").header("authorization", format!("Basic {encoded}")).fetch()
    };
    let encoded = [format!("{key}:"), format!(":{key}"), format!("api:{key}"), format!("{key}:x")]
        .map(|pair| STANDARD.encode(pair));
    for (encoded, left) in encoded.iter().zip([90, 80, 70, 60]) {
        assert_eq!(basic(encoded).await.receipt(), (200, 10, left));
        assert_eq!(upstream.last_request().header("authorization"), None);
    }
    for wrong in [&*STANDARD.encode("api:wrong"), &*STANDARD.encode(":"), "!!!"] {
        basic(wrong).await.assert_problem(401, "invalid_key");
    }
    assert_not_kept(gateway, &[key, &encoded[0], &encoded[1], &encoded[2], &encoded[3]]).await;
}

#[tokio::test]
async fn a_key_in_the_query_is_taken_out_and_the_rest_stays_as_written() {
    for forward_key in [false, true] {
        let (gateway, upstream, customer) =
            start(&format!("upstreams.api.forward_key = {forward_key}")).await;
        for (sent, passed_on) in [
            ("/paid?key=KEY", "/paid"),
            ("/paid?q=a%20b+c&api_key=KEY&keys=1&flag", "/paid?q=a%20b+c&keys=1&flag"),
            ("/paid?k%65y=KEY&q=1", "/paid?q=1"),
            ("/paid?key=wrong&key=KEY&api_key=", "/paid"),
            ("/open?key=KEY&q=1", "/open?q=1"),
        ] {
            gateway.anonymous(Method::GET, &sent.replace("KEY", &customer.key)).fetch().await.json(200);
            let request = upstream.last_request();
            assert_eq!(request.target, passed_on);
            assert!(!format!("{request:?}").contains(&customer.key), "{request:?}");
        }
        let with_key = format!("/paid?key={}", customer.key);
        assert_eq!(gateway.get(&customer, &with_key).await.receipt(), (200, 10, 50));
        assert_eq!(upstream.last_request().target, "/paid");

        upstream.always(Reply::reset());
        assert_eq!(gateway.anonymous(Method::POST, &with_key).fetch().await.status, 502);
        let lost = gateway.anonymous(Method::GET, &with_key.replace("/paid", "/nothing")).fetch().await;
        assert_eq!((lost.status, lost.text().contains(&customer.key)), (404, false));
        assert_not_kept(gateway, &[&customer.key]).await;
    }
}

#[tokio::test]
async fn only_listed_parameters_hold_a_key() {
    let (gateway, _upstream, customer) = start("").await;
    gateway
        .anonymous(Method::GET, &format!("/paid?token={}", customer.key))
        .fetch()
        .await
        .assert_problem(401, "missing_key");
    gateway.anonymous(Method::GET, "/paid?key=").fetch().await.assert_problem(401, "missing_key");
    gateway.anonymous(Method::GET, "/paid?key=wrong").fetch().await.assert_problem(401, "invalid_key");
}
