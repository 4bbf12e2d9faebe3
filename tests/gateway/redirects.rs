//! The upstream's address in response headers, and what a redirect costs.

use crate::support::*;

on_each_store!(
    the_upstreams_address_becomes_the_gateways,
    only_a_redirect_that_does_no_work_is_free,
    a_keyed_call_can_follow_its_redirect,
    rewriting_follows_the_config,
);

const ROUTES: &str = r#"routes = [
    { path = "/{*rest}", price = 10 },
    { path = "/listed", price = 10, charge_on = ["2xx", "3xx"] },
    { path = "/files/{name}", public = true },
]"#;

async fn start(store: Store, config: &str) -> (Gateway, Upstream, Customer) {
    let upstream = Upstream::start().await;
    let builder = Gateway::builder(&format!("{}/inner", upstream.url));
    let gateway = builder.store(store).config(ROUTES).config(config).start().await;
    let customer = gateway.customer(1000).await;
    (gateway, upstream, customer)
}

async fn the_upstreams_address_becomes_the_gateways(store: Store) {
    let (gateway, upstream, customer) = start(store, "").await;
    let fill = |text: &str| {
        text.replace("UP", upstream.url.trim_start_matches("http://"))
            .replace("GW", &gateway.listen.to_string())
    };
    for (name, sent, expected) in [
        ("location", "http://UP/inner/items/?a=1#b", "http://GW/items/?a=1#b"),
        ("location", "HTTPS://UP/inner", "http://GW"),
        ("location", "//UP/inner/a", "http://GW/a"),
        ("location", "http://GW/inner/a", "http://GW/a"),
        ("location", "http://UP/outside", "http://GW/outside"),
        ("location", "/inner?a=/inner", "/?a=/inner"),
        ("location", "/inner//other.example", "/.//other.example"),
        ("location", "/innermost", "/innermost"),
        ("location", "http://UP.other.example/inner/a", "http://UP.other.example/inner/a"),
        ("location", "https://other.example/inner/a", "https://other.example/inner/a"),
        ("content-location", "/inner/a", "/a"),
        ("operation-location", "http://UP/inner/jobs/1", "http://GW/jobs/1"),
        (
            "link",
            "<http://UP/inner/2>; rel=next, </inner/9>; rel=last",
            "<http://GW/2>; rel=next, </9>; rel=last",
        ),
        ("refresh", "5; url=/inner/a", "5; url=/a"),
        (
            "set-cookie",
            "a=/inner; Domain=127.0.0.1; path=/inner; Secure",
            "a=/inner; Domain=127.0.0.1; Path=/; Secure",
        ),
    ] {
        upstream.always(Reply::whole(201, &[&format!("{name}: {}", fill(sent))], ""));
        assert_eq!(gateway.get(&customer, "/items").await.header(name), Some(&*fill(expected)), "{sent}");
    }
    upstream.always(Reply::whole(200, &["Set-Cookie: a=1; Domain=127.0.0.1"], ""));
    assert_eq!(gateway.raw(&customer).await.call("GET /", &[]).await.header("set-cookie"), Some("a=1"));
}

async fn only_a_redirect_that_does_no_work_is_free(store: Store) {
    let (gateway, upstream, customer) = start(store, "").await;
    let (back, outside) = (format!("{}/inner/items/", upstream.url), format!("{}/outside", upstream.url));
    for (path, status, location, body_length, charged) in [
        ("/items", 307, &*back, 0, 0),
        ("/items", 301, "/inner/items/", 200, 0),
        ("/items", 308, "items/", 0, 0),
        ("/items", 302, &back, 0, 10),
        ("/items", 303, &back, 0, 10),
        ("/listed", 307, &back, 0, 10),
        ("/items", 307, &back, 20_000, 10),
        ("/items", 307, &outside, 0, 10),
        ("/items", 307, "https://other.example/result", 0, 10),
        ("/items", 307, "//other.example/result", 0, 10),
        ("/items", 307, "/inner/files/result", 0, 10),
    ] {
        upstream.always(Reply::whole(status, &[&format!("Location: {location}")], vec![b'x'; body_length]));
        let answer = gateway.get(&customer, path).await;
        let outcome = if charged == 0 { "not_charged" } else { "served" };
        assert_fields(
            &gateway.row(&answer).await,
            json!({"status": status, "outcome": outcome, "charged": charged}),
        );
    }
}

async fn a_keyed_call_can_follow_its_redirect(store: Store) {
    let (gateway, upstream, customer) = start(store, "").await;
    let send = |path| gateway.request(&customer, Method::POST, path).header("Idempotency-Key", "k").fetch();
    upstream.once(Reply::whole(307, &["Location: /inner/items/"], ""));
    assert_eq!(send("/items").await.receipt(), (307, 0, 1000));
    assert_eq!(send("/items/").await.receipt(), (200, 10, 990));
}

async fn rewriting_follows_the_config(store: Store) {
    let (mut gateway, upstream, customer) =
        start(store, "server.public_url = 'https://api.example/v2'").await;
    let location = format!("{}/inner/items/", upstream.url);
    upstream.always(Reply::whole(307, &[&format!("Location: {location}"), "Content-Location: /inner/a"], ""));
    let answer = gateway.get(&customer, "/items").await;
    assert_eq!(answer.header("location"), Some("https://api.example/v2/items/"));
    assert_eq!((answer.header("content-location"), answer.receipt()), (Some("/v2/a"), (307, 0, 1000)));

    gateway.reconfigure("upstreams.api.rewrite_locations = false");
    gateway.restart().await;
    let answer = gateway.get(&customer, "/items").await;
    assert_eq!((answer.header("location"), answer.receipt()), (Some(&*location), (307, 10, 990)));
}

#[tokio::test]
async fn a_caller_cannot_name_another_site_as_the_gateway() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, "").await;
    upstream.always(Reply::whole(307, &["Location: https://files.example.com/signed?sig=1"], ""));
    let answer =
        gateway.request(&customer, Method::GET, "/").header("Host", "files.example.com").fetch().await;
    assert_eq!(answer.receipt(), (307, 10, 90));
}
