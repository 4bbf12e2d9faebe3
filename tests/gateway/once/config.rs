//! What `paystile check` says of `idempotency`, `status_check` and `undo`.

use std::fs;

use tempfile::TempDir;

use super::*;

/// `settings` start on line 5, in the route's table.
async fn check(settings: &str) -> Output {
    let directory = TempDir::new().unwrap();
    let config = format!(
        "[upstreams.api]\nurl = 'http://127.0.0.1:3000'\n[[routes]]\npath = '/d/{{id}}'\n{settings}\n"
    );
    fs::write(directory.path().join("paystile.toml"), config).unwrap();
    run(paystile(directory.path()).arg("check")).await
}

#[tokio::test]
async fn an_impossible_setting_is_an_error_that_says_why() {
    check(&format!("price = 1\nidempotency = 'optional'\n{CHECK}\n{UNDO}")).await.success();
    for (setting, key, why) in [
        ("idempotency = 'always'", "idempotency", "required"),
        ("status_check = { every = '1s' }", "status_check", "path"),
        ("status_check = { path = '/c/{id}' }", "status_check.path", "{idempotency_key}"),
        ("status_check = { path = '/c/{other}/{idempotency_key}' }", "status_check.path", "{other}"),
        ("status_check = { path = '/c/{idempotency_key' }", "status_check.path", "not closed"),
        ("status_check = { path = 'c/{idempotency_key}' }", "status_check.path", "starts with"),
        ("status_check = { path = '/{idempotency_key}', every = '0s' }", "every", "zero"),
        ("status_check = { path = '/{idempotency_key}', give_up_after = '0s' }", "give_up_after", "zero"),
        ("status_check = { path = '/{idempotency_key}', method = 'POST' }", "method", "unknown"),
        ("undo = { method = 'DELETE' }", "undo", "path"),
        ("undo = { path = '/a b/{idempotency_key}' }", "undo.path", "spaces"),
        ("undo = { path = '/{idempotency_key}', method = 'GET POST' }", "undo.method", "GET"),
    ] {
        check(&format!("{setting}\nprice = 1")).await.assert_failure(&["paystile.toml:5", key, why]);
    }
}

#[tokio::test]
async fn a_public_route_has_no_keys_to_keep() {
    for setting in ["idempotency = 'required'", CHECK, UNDO] {
        check(&format!("{setting}\npublic = true")).await.assert_failure(&["paystile.toml:5", "public"]);
    }
}
