//! `/v1/upstreams`, the breaker switch and `paystile upstream`.

use crate::support::*;

#[tokio::test]
async fn an_upstream_with_no_breaker_stays_closed_but_can_be_forced_open() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, "").await;
    upstream.always(Reply::status(500));
    // More failures than a breaker with default settings would stand.
    for _ in 0..101 {
        assert_eq!(gateway.get(&customer, "/").await.status, 500);
    }
    assert_eq!(gateway.admin_get("/v1/upstreams").await.json(200).get("next_cursor"), Some(&Value::Null));
    let status = gateway.upstream_status().await;
    assert_eq!(status["in_flight"], 0);
    assert_fields(&status["breaker"], json!({"state": "closed", "failure_rate": null}));

    assert_eq!(gateway.switch_breaker("forced_open").await.json(200)["breaker"]["state"], "forced_open");
    gateway.assert_turned_away(&gateway.get(&customer, "/").await, 503, "circuit_open").await;
    assert_eq!(gateway.metric("paystile_breaker_state", &[("state", "forced_open")]).await, 1);
    gateway.switch_breaker("closed").await.json(200);
    assert_eq!((gateway.get(&customer, "/").await.status, upstream.hits()), (500, 102));
}

#[tokio::test]
async fn forced_open_outlasts_the_wait_but_not_a_restart() {
    let config = r#"
        [upstreams.api.circuit_breaker]
        wait_duration_in_open_state = "1ms"
        automatic_transition_from_open_to_half_open_enabled = true"#;
    let (mut gateway, upstream, customer) = setup(Store::Sqlite, config).await;
    gateway.switch_breaker("forced_open").await.json(200);
    sleep(millis(50)).await;
    gateway.get(&customer, "/").await.assert_problem(503, "circuit_open");
    assert_eq!((gateway.breaker_state().await, upstream.hits()), ("forced_open".into(), 0));
    gateway.restart().await;
    assert_eq!(gateway.get(&customer, "/").await.status, 200);
}

#[tokio::test]
async fn closing_by_hand_forgets_the_failures() {
    let config = "upstreams.api.circuit_breaker = { minimum_number_of_calls = 2, wait_duration_in_open_state = '10m' }";
    let (gateway, upstream, customer) = setup(Store::Sqlite, config).await;
    upstream.always(Reply::status(500));
    for _ in 0..2 {
        for state in ["closed", "open"] {
            assert_eq!(gateway.get(&customer, "/").await.status, 500);
            assert_eq!(gateway.breaker_state().await, state);
        }
        gateway.switch_breaker("closed").await.json(200);
    }
}

#[tokio::test]
async fn the_switch_names_what_is_wrong() {
    let (gateway, _upstream, _) = setup(Store::Sqlite, "").await;
    for body in [json!({"state": "open"}), json!({"state": "half_open"}), json!({"state": 1}), json!({})] {
        gateway.admin_post("/v1/upstreams/api/breaker", body).await.assert_invalid("state");
    }
    let unknown = gateway.admin_post("/v1/upstreams/other/breaker", json!({"state": "forced_open"})).await;
    unknown.assert_problem(404, "not_found");
    assert_eq!(gateway.breaker_state().await, "closed");
}

#[tokio::test]
async fn the_command_lists_opens_and_closes() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    for (command, state, status) in [("open", "forced_open", 503), ("close", "closed", 200)] {
        let printed = gateway.cli(&["upstream", command, "api"]).await.success();
        let words: Vec<_> = printed.split_whitespace().collect();
        assert_eq!(words, ["NAME", "BREAKER", "FAILURE_RATE", "IN_FLIGHT", "api", state, "-", "0"]);
        assert_eq!(gateway.cli(&["upstream", "list"]).await.success(), printed);
        assert_eq!(gateway.get(&customer, "/").await.status, status);
    }
    let listed = gateway.cli(&["upstream", "list", "--json"]).await.json();
    assert_eq!(listed, gateway.admin_get("/v1/upstreams").await.json(200));
    gateway.cli(&["upstream", "open", "other"]).await.assert_failure(&["not_found"]);
}
