//! Finds the routes that the program has, so that none can be left out of the table.

use std::collections::BTreeSet;

use super::*;

const CONSOLE: &str = include_str!("../../../src/web/console/mod.rs");

/// Each is a method and a path, such as `GET /v1/usage/{id}`.
pub async fn routes(gateway: &Gateway) -> BTreeSet<String> {
    let description = gateway.admin_get("/openapi.json").await.json(200);
    let mut routes = BTreeSet::from(["GET /openapi.json".to_owned()]);
    for (path, methods) in description["paths"].as_object().unwrap() {
        routes.extend(
            methods.as_object().unwrap().keys().map(|method| format!("{} {path}", method.to_uppercase())),
        );
    }
    for route in of_console() {
        assert!(routes.insert(route.clone()), "found {route} twice: is a page's path not written out?");
    }
    routes
}

/// Each call such as `get(..)` belongs to the last path before it.
fn of_console() -> Vec<String> {
    let mut routes = Vec::new();
    for piece in CONSOLE.split("\"/") {
        let path = piece.split('"').next().unwrap();
        let calls = piece.split('(').filter_map(|before| before.rsplit([' ', '.', ':']).next());
        let methods = calls.filter(|call| ["get", "post", "put", "patch", "delete", "any"].contains(call));
        routes.extend(methods.map(|method| format!("{} /{path}", method.to_uppercase())));
    }
    routes
}
