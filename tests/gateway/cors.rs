//! Calls from browsers.

use crate::support::*;

const ORIGIN: &str = "https://app.example.com";
const CONFIG: &str = r#"
    server.cors_origins = ["https://app.example.com"]
    routes = [{ name = "write", method = "POST", path = "/things", price = 10 }]
"#;

async fn preflight(gateway: &Gateway, origin: &str, method: &str, path: &str) -> Answer {
    gateway
        .anonymous(Method::OPTIONS, path)
        .header("origin", origin)
        .header("access-control-request-method", method)
        .header("access-control-request-headers", "authorization,content-type")
        .fetch()
        .await
}

#[tokio::test]
async fn a_preflight_needs_no_key_and_is_free() {
    let (gateway, upstream, _) = setup(Store::Sqlite, CONFIG).await;
    for (method, path) in [("POST", "/things"), ("GET", "/_paystile/v1/account")] {
        let answer = preflight(&gateway, ORIGIN, method, path).await;
        assert!((200..300).contains(&answer.status), "{answer:?}");
        assert_eq!(answer.header("access-control-allow-origin"), Some(ORIGIN));
        assert!(answer.header_list("access-control-allow-methods").contains(&method.to_lowercase()));
        assert!(answer.header_list("access-control-allow-headers").contains(&"authorization".into()));
    }
    assert_eq!((upstream.hits(), gateway.list("/v1/usage").await.len()), (0, 0));
}

#[tokio::test]
async fn a_page_can_read_receipts_and_refusals() {
    let (gateway, upstream, funded) = setup(Store::Sqlite, CONFIG).await;
    upstream.always(Reply::whole(200, &["Access-Control-Allow-Origin: *", "Vary: Accept"], ""));
    let broke = gateway.customer(0).await;
    for (request, status) in [
        (gateway.request(&funded, Method::POST, "/things"), 200),
        (gateway.request(&broke, Method::POST, "/things"), 402),
        (gateway.request(&broke, Method::GET, "/_paystile/v1/account"), 200),
        (gateway.anonymous(Method::POST, "/things"), 401),
        (gateway.anonymous(Method::POST, "/nothing"), 404),
    ] {
        let answer = request.header("origin", ORIGIN).fetch().await;
        assert_eq!((answer.status, answer.header("access-control-allow-origin")), (status, Some(ORIGIN)));
        assert!(answer.header_list("vary").contains(&"origin".into()), "{answer:?}");
        let exposed = answer.header_list("access-control-expose-headers");
        for name in
            ["transaction-id", "credits-charged", "credits-remaining", "credits-pending", "duration-ms"]
        {
            assert!(exposed.contains(&format!("x-{name}")), "{name} is not in {exposed:?}");
        }
    }
}

#[tokio::test]
async fn other_origins_are_not_let_in() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, CONFIG).await;
    for origin in ["https://app.example.com.example.org", "http://app.example.com", "null"] {
        let call = gateway.request(&customer, Method::POST, "/things").header("origin", origin).fetch().await;
        for answer in [preflight(&gateway, origin, "POST", "/things").await, call] {
            assert_eq!(answer.header("access-control-allow-origin"), None, "{origin}");
        }
    }
}

#[tokio::test]
async fn an_options_call_that_is_no_preflight_is_charged() {
    let config = format!("server.cors_origins = [{ORIGIN:?}]");
    let (gateway, _upstream, customer) = setup(Store::Sqlite, &config).await;
    let answer = gateway.request(&customer, Method::OPTIONS, "/").header("origin", ORIGIN).fetch().await;
    assert_eq!(answer.receipt(), (200, 10, 90));
}

#[tokio::test]
async fn listed_headers_are_exposed_beside_the_receipt() {
    let config = format!("server.cors_expose_headers = ['X-Request-Id', 'Link']\n{CONFIG}");
    let (gateway, _upstream, customer) = setup(Store::Sqlite, &config).await;
    let answer = gateway.request(&customer, Method::POST, "/things").header("origin", ORIGIN).fetch().await;
    let exposed = answer.header_list("access-control-expose-headers");
    for name in ["x-request-id", "link", "x-credits-charged"] {
        assert!(exposed.contains(&name.to_owned()), "{name} is not in {exposed:?}");
    }
}
