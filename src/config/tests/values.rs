use std::time::Duration;

use paystile_engine::{Database, Durability};

use super::*;
use crate::routing::Timeouts;

const FULL: &str = r#"[server]
listen = "[::]:80"
admin_listen = "localhost:81"
database = "sqlite:data/books.db"
database_connections = 2
workers = 3
durability = "power"
public_url = "https://api.example.com/"
key_headers = ["X-Key"]
cors_origins = ["*", "https://App.example.com:443/"]
max_request_body = "2MiB"
drain_timeout = "90d"

[upstreams.web]
url = "https://[::1]/base/"
headers = { Authorization = "Bearer ${SECRET}", X-Raw = "$${SECRET} ${NESTED} $5" }
forward_key = true
timeout = { connect = "500ms", read = "10m" }

[upstreams.api]
url = "http://example.com:3000"
headers = { Host = "inner.example.com" }

[[routes]]
name = "read"
method = "get"
path = "/devices/{id}"
upstream = "web"
price = 1_000
charge_on = ["2xx", 404]
plans = ["pro"]
log_query = ["tenant"]
timeout = { call = "1.5s" }

[[routes]]
path = "/docs/{*rest}"
upstream = "api"
public = true
sandbox = false

[plans.pro]
title = """
Pro"""
prices = { read = 3 }

[invites]
digits = 6
"#;

#[test]
fn an_empty_file_gives_the_defaults() {
    let Config { server, plans, invite_digits, .. } = parse("").unwrap();
    assert_eq!(format!("{} {}", server.listen, server.admin_listen), "127.0.0.1:8080 127.0.0.1:8081");
    assert_eq!(server.database, Database::Sqlite("etc/paystile.db".into()));
    assert_eq!(server.token_file, Path::new("etc/paystile.token"));
    assert_eq!(server.key_headers, ["authorization", "x-api-key"]);
    assert_eq!((server.max_request_body, server.drain_timeout.as_secs()), (104_857_600, 30));
    assert_eq!((plans["default"].title.as_str(), invite_digits), ("default", 4));
}

#[test]
fn server_keys_are_read() {
    let server = parse(FULL).unwrap().server;
    assert_eq!(format!("{} {}", server.listen, server.admin_listen), "[::]:80 127.0.0.1:81");
    assert_eq!(server.database, Database::Sqlite("etc/data/books.db".into()));
    assert_eq!((server.database_connections, server.workers, server.durability), (2, 3, Durability::Power));
    assert_eq!(server.public_url.unwrap(), "https://api.example.com");
    assert_eq!(server.key_headers, ["x-key"]);
    assert_eq!(server.cors_origins, ["*", "https://app.example.com"]);
    assert_eq!((server.max_request_body, server.drain_timeout.as_secs()), (2_097_152, 7_776_000));
}

#[test]
fn upstream_keys_are_read() {
    let [web, api] = &parse(FULL).unwrap().upstreams[..] else { panic!("two upstreams") };
    assert_eq!(
        (web.servers[0].tls, &*web.servers[0].host, web.servers[0].port, &*web.base_path),
        (true, "::1", 443, "/base")
    );
    assert_eq!(
        (api.servers[0].tls, &*api.servers[0].host, api.servers[0].port, &*api.base_path),
        (false, "example.com", 3000, "")
    );
    assert_eq!([&web.servers[0].authority, &api.servers[0].authority], ["[::1]", "inner.example.com"]);
    assert_eq!(web.headers["authorization"], "Bearer hunter2");
    assert_eq!(web.headers["x-raw"], "${SECRET} ${SECRET} $5");
    assert!(web.forward_key && !api.forward_key && api.headers.is_empty());
}

#[test]
fn routes_and_plans_are_read() {
    let config = parse(FULL).unwrap();
    let [read, docs] = config.routes.all() else { panic!("two routes") };
    assert_eq!(read.method, Some(http::Method::GET));
    assert_eq!((read.plan_price("default").fixed.get(), read.plan_price("pro").fixed.get()), (1000, 3));
    assert!(read.allows("pro") && !read.allows("default") && docs.allows("default"));
    assert!(read.price.charge_on.covers(404) && !read.price.charge_on.covers(400));
    assert_eq!(read.log_query, ["tenant"]);
    let Timeouts { connect, read: silence, call, stream, .. } = read.timeout;
    assert_eq!([connect, silence, call, stream], [500, 600_000, 1500, 3_600_000].map(Duration::from_millis));
    assert_eq!((docs.index, docs.upstream, docs.public, docs.sandbox), (1, 1, true, false));
    assert_eq!((&*config.plans["pro"].title, config.plans.len(), config.invite_digits), ("Pro", 2, 6));
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let read = |text: &str| {
        let config = parse(text).unwrap();
        format!("{:?}", (&config.server, &config.upstreams, config.routes.all(), &config.plans))
    };
    assert_eq!(read(&format!("\u{feff}{}", FULL.replace('\n', "\r\n"))), read(FULL));
}

#[test]
fn debug_output_holds_no_secret() {
    let text = FULL.replace("sqlite:data/books.db", "postgres://paystile:${SECRET}@db/books");
    assert!(!format!("{:?}", parse(&text).unwrap()).contains(SECRET));
}

#[test]
fn a_derived_name_never_takes_a_written_one() {
    let config = parse(
        r#"upstreams.a.url = "http://a"
        routes = [
            { method = "GET", path = "/Devices/{id}", price = 1 },
            { path = "/a", price = 1 },
            { path = "/b", price = 1, name = "any-a" },
        ]"#,
    );
    let names: Vec<_> = config.unwrap().routes.all().iter().map(|route| route.name.clone()).collect();
    assert_eq!(names, ["get-devices-id", "any-a-2", "any-a"]);
}

#[test]
fn a_ca_file_is_found_beside_the_config_and_checked() {
    let directory = tempfile::tempdir().unwrap();
    let load = |pem: &str| {
        std::fs::write(directory.path().join("ca.pem"), pem).unwrap();
        let text = "[upstreams.a]\nurl = 'https://a'\nca_file = 'ca.pem'";
        Config::parse(text, &directory.path().join(DEFAULT_FILE)).map_err(|error| error.message)
    };
    let certificate = rcgen::generate_simple_self_signed(["a".to_owned()]).unwrap().cert;
    let saved = format!("\u{feff}{}", certificate.pem().replace('\n', "\r\n"));
    assert_eq!(load(&saved).unwrap().upstreams[0].authorities.certificates(), [certificate.der().clone()]);
    assert!(load("text").unwrap_err().ends_with("holds no PEM certificate"));
    let damaged = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
    assert!(load(damaged).unwrap_err().ends_with("holds a damaged certificate"));
}

#[test]
fn the_admin_address_is_found_without_the_gateways_secrets() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "[server]\nadmin_listen = '127.0.0.1:9'\ndatabase = '${PAYSTILE_UNSET}'").unwrap();
    assert_eq!(Server::load_admin_listen(file.path()).unwrap().unwrap().port(), 9);
    assert!(Config::load(file.path()).is_err());
}

#[test]
fn the_documented_example_is_valid() {
    let page = include_str!("../../../docs/config.md");
    let example = page.split("```toml").nth(1).unwrap().split("```").next().unwrap();
    assert_eq!(parse(&example.replace("DEVICES_TOKEN", "SECRET")).unwrap().routes.all().len(), 3);
}
