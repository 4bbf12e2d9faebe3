//! Methods that would show the operator's secrets, or reach dearer work than was priced.

use crate::support::*;

on_each_store!(trace_needs_a_route_that_names_it, a_method_in_disguise_cannot_reach_a_dearer_route);

const ROUTES: &str = r#"routes = [
    { path = "/{*rest}", price = 1 },
    { path = "/open", public = true },
    { method = "TRACE", path = "/echo", price = 2 },
    { method = "DELETE", path = "/dear", price = 50 },
]"#;

async fn trace_needs_a_route_that_names_it(store: Store) {
    let (gateway, upstream, customer) = setup(store, ROUTES).await;
    for request in ["TRACE /", "TRACE /open", "trace /", "TRACK /"] {
        let answer = gateway.raw(&customer).await.call(request, &[]).await;
        answer.assert_problem(405, "method_not_allowed");
        assert_eq!(answer.header("allow"), Some("DELETE, GET, HEAD, OPTIONS, PATCH, POST, PUT"));
    }
    assert_eq!(upstream.hits(), 0);
    assert_eq!(gateway.request(&customer, Method::TRACE, "/echo").fetch().await.receipt(), (200, 2, 98));
}

async fn a_method_in_disguise_cannot_reach_a_dearer_route(store: Store) {
    let (gateway, upstream, customer) = setup(store, ROUTES).await;
    let call = async |request| gateway.raw(&customer).await.call(request, &[]).await;
    call("delete /dear").await.assert_problem(405, "method_not_allowed");
    for request in ["POST /dear?_method=DELETE", "POST /dear?a=1&%5Fmethod=delete", "POST /?_method=TRACE"] {
        call(request).await.assert_invalid("_method");
    }
    assert_eq!(upstream.hits(), 0);
    assert_eq!(call("POST /cheap?_method=DELETE").await.receipt(), (200, 1, 99));
}
