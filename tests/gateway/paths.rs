//! Which route a request takes, and what the upstream sees of its path.

use crate::support::*;

#[tokio::test]
async fn the_most_specific_route_wins_whatever_the_order() {
    let mut routes = [
        r#"{ name = "rest", path = "/{*rest}", price = 1 }"#,
        r#"{ name = "device", path = "/devices/{id}", price = 1 }"#,
        r#"{ name = "get-device", method = "GET", path = "/devices/{id}", price = 1 }"#,
        r#"{ name = "mine", path = "/devices/mine", price = 1 }"#,
        r#"{ name = "files", path = "/files/{*rest}", price = 1 }"#,
        r#"{ name = "json", path = "/files/{name}.json", price = 1 }"#,
        r#"{ name = "cancel", method = "POST", path = "/v1/{name}:cancel", price = 1 }"#,
    ];
    for _ in 0..2 {
        routes.reverse();
        let (gateway, upstream, customer) =
            setup(Store::Sqlite, &format!("routes = [{}]", routes.join(","))).await;
        upstream.always(Reply::whole(200, &[], ""));
        for (method, path, route) in [
            (Method::GET, "/devices/mine", "mine"),
            (Method::GET, "/devices/7", "get-device"),
            (Method::HEAD, "/devices/7", "get-device"),
            (Method::PUT, "/devices/7", "device"),
            (Method::GET, "/devices/7/logs", "rest"),
            (Method::GET, "/files/a.json", "json"),
            (Method::GET, "/files/a/b.json", "files"),
            (Method::GET, "/files/", "files"),
            (Method::POST, "/v1/job:cancel", "cancel"),
            (Method::GET, "/v1/job:cancel", "rest"),
            (Method::GET, "/", "rest"),
        ] {
            let answer = gateway.request(&customer, method.clone(), path).fetch().await;
            assert_eq!(gateway.row(&answer).await["route"], route, "{method} {path}");
            assert_eq!(upstream.last_request().method, method.as_str());
        }
    }
}

#[tokio::test]
async fn an_unmatched_path_gets_404_and_an_unmatched_method_405() {
    let config = r#"routes = [
        { name = "read", method = "GET", path = "/thing", price = 10 },
        { name = "write", method = "PUT", path = "/thing", price = 10 },
    ]"#;
    let (gateway, upstream, customer) = setup(Store::Sqlite, config).await;
    gateway.get(&customer, "/other").await.assert_problem(404, "not_found");
    gateway.anonymous(Method::GET, "/other").fetch().await.assert_problem(404, "not_found");

    let answer = gateway.request(&customer, Method::DELETE, "/thing").fetch().await;
    answer.assert_problem(405, "method_not_allowed");
    let mut allowed = answer.header_list("allow");
    allowed.sort();
    assert_eq!(allowed, ["get", "head", "put"]);
    assert_eq!((upstream.hits(), gateway.balance(&customer).await), (0, 100));
}

#[tokio::test]
async fn no_spelling_of_a_path_avoids_its_price_or_its_limits() {
    let config = r#"
        plans.pro = {}
        routes = [
            { name = "free", path = "/{*rest}", price = 0 },
            { name = "paid", path = "/paid", price = 10 },
            { name = "mixed-case", path = "/getReport/{id}", price = 10 },
            { name = "slashed", path = "/reports/", price = 10 },
            { name = "pro-only", path = "/pro", price = 0, plans = ["pro"] },
            { name = "docs", path = "/docs/{*rest}", public = true },
            { name = "keyed", path = "/docs/internal", price = 0 },
        ]"#;
    let (gateway, upstream, customer) = setup(Store::Sqlite, config).await;
    let dearer =
        "//paid /%70aid /paid/ /PAID /paid;a=1 /%50AID/ /paid%2F /paid// /;a/paid /getreport/7 /reports";
    let restricted = "/PRO /pro/ /docs/Internal /docs//internal";
    let unsafe_to_read =
        r"/x/../paid /./paid /x/%2e%2e/paid /x/..;a/paid /x%2F..%2Fpaid /x\paid /x%5Cpaid /x/..";
    let undecodable = "/%zz /%f /%ff";
    for path in [dearer, restricted, unsafe_to_read, undecodable].join(" ").split(' ') {
        let answer = gateway.raw(&customer).await.call(&format!("GET {path}"), &[]).await;
        assert_eq!(answer.status, 400, "{path}: {answer:?}");
        answer.assert_problem(400, "invalid_path");
    }
    assert_eq!(upstream.hits(), 0);

    for (target, charged) in
        [("/paid?a=1", 10), ("http://gateway.test/paid", 10), ("/getReport/7", 10), ("/Else/", 0)]
    {
        let answer = gateway.raw(&customer).await.call(&format!("GET {target}"), &[]).await;
        assert_eq!((answer.status, answer.number("x-credits-charged")), (200, charged), "{target}");
    }
}

#[tokio::test]
async fn a_valid_path_is_forwarded_byte_for_byte_under_the_base_path() {
    let upstream = Upstream::start().await;
    let config = r#"routes = [{ name = "files", path = "/files/{*rest}", price = 10 }]"#;
    for (base, prefix) in [("", ""), ("/api/v2", "/api/v2"), ("/api/", "/api")] {
        let gateway = Gateway::builder(&format!("{}{base}", upstream.url)).config(config).start().await;
        let customer = gateway.customer(100).await;
        for target in [
            "/files/a%2Fb",
            "/files/a//b",
            "/files/A%2fb;v=1/",
            "/files/%ED%95%9C..txt",
            "/files/100%25",
            "/files/a?q=%zz&q=/../+b&&",
            "/files/a?",
        ] {
            let answer = gateway.raw(&customer).await.call(&format!("GET {target}"), &[]).await;
            assert_eq!((answer.status, answer.number("x-credits-charged")), (200, 10), "{target}");
            assert_eq!(upstream.last_request().target, format!("{prefix}{target}"));
            assert_eq!(gateway.row(&answer).await["path"], target.split('?').next().unwrap());
        }
    }
}

#[tokio::test]
async fn the_gateways_own_paths_are_never_forwarded() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, "").await;
    for path in ["/_paystile/unknown", "/_paystile/v1/customers"] {
        gateway.get(&customer, path).await.assert_problem(404, "not_found");
    }
    assert_eq!((upstream.hits(), gateway.balance(&customer).await), (0, 100));
}
