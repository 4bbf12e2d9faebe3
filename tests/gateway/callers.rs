//! How callers reach the gateway: TLS, HTTP/2, proxies in front, and protocols that it does not carry.

use reqwest::{Certificate, Client, ClientBuilder, Version};

use crate::reload::hang_up;
use crate::support::*;

const TLS: &str = r#"server.tls = { cert = "cert.pem", key = "key.pem" }"#;

fn certificate() -> (String, String) {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    (made.cert.pem(), made.signing_key.serialize_pem())
}

fn trusting(cert: &str) -> ClientBuilder {
    Client::builder().no_proxy().tls_certs_only([Certificate::from_pem(cert.as_bytes()).unwrap()])
}

#[tokio::test]
async fn tls_serves_both_versions_and_takes_a_new_certificate_on_reload() {
    let (upstream, (cert, key)) = (Upstream::start().await, certificate());
    upstream.echo();
    let builder = Gateway::builder(&upstream.url).file("cert.pem", &cert).file("key.pem", &key);
    let mut gateway = builder.config(TLS).start().await;
    let (customer, url) = (gateway.customer(100).await, format!("https://{}/a?b", gateway.listen));
    for (client, version) in
        [(trusting(&cert).http1_only(), Version::HTTP_11), (trusting(&cert), Version::HTTP_2)]
    {
        let request = client.build().unwrap().put(&url).bearer_auth(&customer.key).body(vec![7; 300_000]);
        let answer =
            request.header("Cookie", "a=1").header("Cookie", "paystile_portal=x; b=2").send().await.unwrap();
        assert_eq!((answer.status().as_u16(), answer.version()), (200, version));
        assert_eq!(answer.bytes().await.unwrap(), vec![7; 300_000]);
        let sent = upstream.last_request();
        assert_eq!((sent.target.as_str(), sent.header("x-forwarded-proto")), ("/a?b", Some("https")));
        assert_eq!(
            (sent.header("cookie"), sent.header("x-forwarded-host")),
            (Some("a=1; b=2"), Some(&*gateway.listen.to_string()))
        );
    }
    assert_eq!(gateway.balance(&customer).await, 80);

    let (new_cert, new_key) = certificate();
    std::fs::write(gateway.directory().join("cert.pem"), &new_cert).unwrap();
    hang_up(&mut gateway.process, "server.tls.key").await;
    std::fs::write(gateway.directory().join("key.pem"), new_key).unwrap();
    hang_up(&mut gateway.process, "reloaded").await;
    assert!(trusting(&cert).build().unwrap().get(&url).send().await.is_err());
    trusting(&new_cert).build().unwrap().get(&url).fetch().await.assert_problem(401, "missing_key");
}

#[tokio::test]
async fn on_http_2_one_call_hangs_up_or_breaks_without_the_others() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, "").await;
    let client = Client::builder().no_proxy().http2_prior_knowledge().build().unwrap();
    let call = || client.get(format!("http://{}/", gateway.listen)).bearer_auth(&customer.key);
    upstream.once(Reply::events().event("1").stall());
    drop(Stream::open(call()).await);
    assert_eq!(gateway.final_row(&customer).await["charged"], 10);
    let gate = Gate::default();
    upstream.once(Reply::events().event("1").wait(&gate).close());
    let broken = Stream::open(call()).await;
    gate.open();
    assert!(broken.finish().await.is_err());
    assert_eq!(call().fetch().await.receipt(), (200, 10, 80));
}

#[tokio::test]
async fn only_a_trusted_proxy_says_who_is_calling() {
    for (trusted, client_ip, chain, scheme) in [
        (r#"["10.0.0.0/8"]"#, "127.0.0.1", "127.0.0.1", "http"),
        (r#"["127.0.0.1"]"#, "10.1.1.1", "10.1.1.1, 127.0.0.1", "https"),
        (r#"["127.0.0.1", "10.0.0.0/8"]"#, "203.0.113.7", "203.0.113.7, 10.1.1.1, 127.0.0.1", "https"),
    ] {
        let (gateway, upstream, customer) =
            setup(Store::Sqlite, &format!("server.trusted_proxies = {trusted}")).await;
        let request = gateway.request(&customer, Method::GET, "/").header("X-Forwarded-Proto", "https");
        let answer =
            request.header("X-Forwarded-For", "198.51.100.1, 203.0.113.7:5000, 10.1.1.1").fetch().await;
        let sent = upstream.last_request();
        assert_eq!(gateway.row(&answer).await["client_ip"], client_ip);
        assert_eq!(
            (sent.header("x-forwarded-for"), sent.header("x-forwarded-proto")),
            (Some(chain), Some(scheme))
        );
    }
}

#[tokio::test]
async fn websocket_and_grpc_are_refused_by_name_where_they_cannot_be_carried() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, "").await;
    for (name, value, word) in
        [("Upgrade", "WebSocket", "WebSocket"), ("Content-Type", "Application/GRPC+proto", "gRPC")]
    {
        let answer = gateway.request(&customer, Method::POST, "/").header(name, value).fetch().await;
        assert!(text(&answer.assert_problem(400, "invalid_request")["detail"]).contains(word));
    }
    assert_eq!((upstream.hits(), gateway.balance(&customer).await), (0, 100));
}
