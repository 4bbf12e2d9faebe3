//! `paystile check`, and how a config file is found and refused.

use std::fs;

use tempfile::TempDir;

use crate::support::*;

const GOOD: &str = r#"[server]
listen = "127.0.0.1:0"
admin_listen = "127.0.0.1:0"
database = "sqlite:books.db"

[upstreams.devices]
url = "http://127.0.0.1:3000"
timeout = { call = "5s" }

[[routes]]
name = "read-device"
method = "GET"
path = "/devices/{id}"
price = 37
"#;

async fn run_with(command: &str, config: &str) -> Output {
    let directory = TempDir::new().unwrap();
    fs::write(directory.path().join("shop.toml"), config).unwrap();
    run(paystile(directory.path()).args([command, "--config", "shop.toml"])).await
}

#[tokio::test]
async fn check_prints_the_routes_however_the_file_was_saved() {
    for config in [GOOD.to_owned(), format!("\u{feff}{}", GOOD.replace('\n', "\r\n"))] {
        let printed = run_with("check", &config).await.success();
        let route = printed.lines().find(|line| line.contains("read-device")).unwrap();
        assert!(["GET", "/devices/{id}", "37"].iter().all(|word| route.contains(word)), "{printed}");
    }
}

#[tokio::test]
async fn a_bad_config_names_its_file_line_and_key() {
    for (good, bad, line, key) in [
        ("admin_listen =", "admin_lisen =", 3, "admin_lisen"),
        (r#""sqlite:books.db""#, r#""mysql://books""#, 4, "database"),
        (r#""sqlite:books.db""#, r#""${PAYSTILE_UNSET}""#, 4, "PAYSTILE_UNSET"),
        ("http://127.0.0.1:3000", "ftp://127.0.0.1", 7, "url"),
        (r#""5s""#, r#""soon""#, 8, "call"),
        ("/devices/{id}", "/devices/{id", 13, "path"),
        ("price = 37", "price = -1", 14, "price"),
        ("price = 37", "price = 0.5", 14, "price"),
        ("price = 37", "price = 37\nprise = 1", 15, "prise"),
        ("price = 37", "price = 37\nupstream = \"other\"", 15, "upstream"),
        ("price = 37", "price = 37\nplans = [\"gold\"]", 15, "plans"),
        ("price = 37", "price = 37\ncharge_on = [\"5xx\"]", 15, "charge_on"),
        ("price = 37", "price = 37\n[plans.pro]\nprices = { other = 1 }", 16, "other"),
        ("price = 37", "price = 37\n[plans.pro]\noverdraft = 'allow'", 16, "overdraft"),
        ("price = 37", "price = 37\n[plans.pro]\nallowance = { credits = 0, every = 'day' }", 16, "credits"),
        ("price = 37", "price = 37\n[plans.pro]\nallowance = { credits = 1, every = 'week' }", 16, "every"),
        (
            "price = 37",
            "price = 37\n[plans.pro.allowance]\ncredits = 1\nevery = 'day'\ntime_zone = 'Seoul'",
            18,
            "time_zone",
        ),
        ("price = 37", "price = 37\n[invites]\ndigits = 3", 16, "digits"),
    ] {
        for command in ["check", "serve"] {
            run_with(command, &GOOD.replace(good, bad))
                .await
                .assert_failure(&[&format!("shop.toml:{line}"), key]);
        }
    }
    run_with("check", &GOOD.replace("[[routes]]", "[[routes]")).await.assert_failure(&["shop.toml:10"]);
}

#[tokio::test]
async fn a_missing_config_is_named() {
    let directory = TempDir::new().unwrap();
    run(paystile(directory.path()).arg("serve")).await.assert_failure(&["paystile.toml"]);
}

#[tokio::test]
async fn relative_paths_start_at_the_config_file() {
    let (home, elsewhere) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let config = home.path().join("shop.toml");
    fs::write(&config, GOOD).unwrap();
    let mut gateway = Process::spawn(paystile(elsewhere.path()).arg("serve").arg("--config").arg(&config));
    gateway.listening().await;
    assert!(home.path().join("books.db").exists());
    assert_eq!(fs::read_dir(&elsewhere).unwrap().count(), 0);
}

#[tokio::test]
async fn a_busy_port_is_named() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    run_with("serve", &GOOD.replacen("127.0.0.1:0", &address, 1)).await.assert_failure(&[&address]);
}
