//! Servers, sockets, heartbeats and telemetry.

use std::time::Duration;

use super::errors::check;
use super::*;

const UPSTREAM: &str = "[upstreams.a]\nurl = 'http://a'\n";

#[test]
fn bad_servers() {
    check(
        "[upstreams.a]\n",
        &[
            ("urls = []", "upstreams.a.urls", "at least one"),
            ("url = 'http://a'\nurls = ['http://b']", "upstreams.a.urls", "not both"),
            ("urls = ['http://a', 'ftp://b']", "upstreams.a.urls[1]", "http or https"),
            ("urls = ['http://a', 'http://u:hunter2@b']", "upstreams.a.urls[1]", "password"),
            ("urls = ['http://a/hunter2', 'http://b']", "upstreams.a.urls[1]", "same path"),
            ("urls = ['http://a', 'http://A:80/']", "upstreams.a.urls[1]", "listed already"),
        ],
    );
    check(
        UPSTREAM,
        &[
            ("health_check = '/health'", "upstreams.a.health_check", "expected a table"),
            ("health_check = {}", "upstreams.a.health_check.path", "missing"),
            ("health_check = { path = 'health' }", "upstreams.a.health_check.path", "\"/health\""),
            ("health_check = { path = '/a b' }", "upstreams.a.health_check.path", "\"/health\""),
            (
                "health_check = { path = '/', every = '0s' }",
                "upstreams.a.health_check.every",
                "longer than zero",
            ),
            ("max_connection_age = '0s'", "upstreams.a.max_connection_age", "longer than zero"),
            ("http2 = 'yes'", "upstreams.a.http2", "found a string"),
        ],
    );
}

#[test]
fn bad_sockets_and_heartbeats() {
    let rate = "websocket = { credits = 5, per = '1m' }";
    check(
        &format!("{UPSTREAM}[[routes]]\npath = '/'\nprice = 10\n"),
        &[
            ("websocket = true", "routes[0].websocket", "expected a table"),
            ("websocket = { credits = 5 }", "routes[0].websocket.per", "length of a period"),
            ("websocket = { per = '1m' }", "routes[0].websocket.credits", "price of a period"),
            ("websocket = { credits = 5, per = '999ms' }", "routes[0].websocket.per", "at least"),
            ("method = 'POST'\nwebsocket = {}", "routes[0].websocket", "GET"),
            ("idempotency = 'required'\nwebsocket = {}", "routes[0].websocket", "cannot be repeated"),
            (
                &format!("metered = {{ max = 14, units = [{{ json = '/n', credits = 1 }}] }}\n{rate}"),
                "routes[0].websocket",
                "metered.max",
            ),
            ("heartbeat = '0s'", "routes[0].heartbeat", "longer than zero"),
        ],
    );
    check(
        &format!("{UPSTREAM}[[routes]]\npath = '/'\npublic = true\n"),
        &[(rate, "routes[0].websocket", "nobody to charge")],
    );
    check(
        &format!("{UPSTREAM}http2 = true\n[[routes]]\npath = '/'\nprice = 1\n"),
        &[(rate, "routes[0].websocket", "HTTP/1.1")],
    );
}

#[test]
fn bad_server_and_telemetry_keys() {
    check(
        UPSTREAM,
        &[
            ("[server]\nkey_query = [1]", "server.key_query[0]", "expected a string"),
            ("[server]\ncors_expose_headers = ['a b']", "server.cors_expose_headers[0]", "header name"),
            ("[server]\ndrain_delay = 5", "server.drain_delay", "\"30s\""),
            ("[telemetry]", "telemetry.otlp_endpoint", "missing"),
            ("[telemetry]\notlp_endpoint = 'collector:4318'", "telemetry.otlp_endpoint", "http or https"),
            (
                "[telemetry]\notlp_endpoint = 'http://c'\nsample_ratio = 1.5",
                "telemetry.sample_ratio",
                "from 0 to 1",
            ),
            (
                "[telemetry]\notlp_endpoint = 'http://c'\nsample_ratio = -1",
                "telemetry.sample_ratio",
                "negative",
            ),
        ],
    );
}

#[test]
fn defaults() {
    let config = parse(&format!("{UPSTREAM}health_check.path = '/up?deep=1'")).unwrap();
    let Upstream { health_check: Some(check), max_connection_age, http2, .. } = &config.upstreams[0] else {
        panic!("no health check")
    };
    assert_eq!((check.path.as_str(), check.every), ("/up?deep=1", Duration::from_secs(5)));
    assert_eq!((*max_connection_age, *http2), (Duration::from_mins(1), false));
    assert_eq!((config.server.drain_delay, config.telemetry), (Duration::ZERO, None));
}

#[test]
fn the_path_for_traces_is_added_once() {
    for endpoint in ["http://c:4318", "http://c:4318/", "http://c:4318/v1/traces"] {
        let config = parse(&format!("{UPSTREAM}[telemetry]\notlp_endpoint = '{endpoint}'")).unwrap();
        let expected = Telemetry { traces_url: "http://c:4318/v1/traces".to_owned(), sample_ratio: 1.0 };
        assert_eq!(config.telemetry, Some(expected));
    }
}
