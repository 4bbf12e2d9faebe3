//! Everyday work from the command line.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use tempfile::TempDir;

use crate::support::*;

#[tokio::test]
async fn an_operator_takes_a_customer_from_first_key_to_revocation() {
    let (gateway, _upstream, _) = setup(Store::Sqlite, "[plans.pro]").await;
    let cli =
        async |line: &str| gateway.cli(&line.split(' ').chain(["--json"]).collect::<Vec<_>>()).await.json();

    let made = cli("customer create 한빛 --email ops@example.com --invite-code 0042 --credits 15").await;
    assert_fields(
        &made,
        json!({"name": "한빛", "email": "ops@example.com", "invite_code": "0042", "balance": 15}),
    );
    let id = text(&made["id"]);
    let key = cli(&format!("key create {id} --name laptop")).await;
    let customer = Customer { id: id.clone(), key: text(&key["key"]), key_id: text(&key["id"]) };
    for _ in 0..2 {
        assert_eq!(cli(&format!("credit grant {id} 20 --reference invoice-1")).await["balance"], 35);
    }
    assert_eq!(gateway.get(&customer, "/").await.receipt(), (200, 10, 25));

    cli(&format!("customer update {id} --plan pro")).await;
    let expected = json!({"plan": "pro", "email": "ops@example.com", "balance": 25});
    assert_fields(&cli(&format!("customer show {id}")).await, expected);
    for (line, field, values) in [
        ("customer list 한".to_owned(), "id", json!([id])),
        (format!("key list {id}"), "name", json!(["laptop"])),
        (format!("credit list --customer {id}"), "credits", json!([20, 15])),
    ] {
        assert_eq!(json!(column(cli(&line).await["items"].as_array().unwrap(), field)), values, "{line}");
    }

    cli(&format!("customer suspend {id}")).await;
    gateway.get(&customer, "/").await.assert_problem(403, "customer_suspended");
    cli(&format!("customer activate {id}")).await;
    assert_eq!(gateway.get(&customer, "/").await.status, 200);
    cli(&format!("key revoke {}", customer.key_id)).await;
    gateway.get(&customer, "/").await.assert_problem(401, "invalid_key");
}

#[tokio::test]
async fn usage_commands_show_what_the_api_does() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, "").await;
    let served = gateway.get(&customer, "/").await;
    upstream.always(Reply::status(500));
    let failed = gateway.get(&customer, "/").await;

    let table = gateway.cli(&["usage", "list", "--status", "5xx"]).await.success();
    assert!(table.contains(failed.transaction_id()) && !table.contains(served.transaction_id()), "{table}");
    let shown = gateway.cli(&["usage", "show", served.transaction_id(), "--json"]).await.json();
    assert_eq!(shown, gateway.row(&served).await);
    let export = gateway.cli(&["usage", "export", "--outcome", "served"]).await.success();
    assert_eq!(export, gateway.admin_get("/v1/usage.csv?outcome=served").await.text());
    let summary = gateway.cli(&["usage", "summary", "--group-by", "route", "--json"]).await.json();
    assert_eq!(summary, gateway.admin_get("/v1/usage/summary?group_by=route").await.json(200));
    assert_fields(&summary["items"][0], json!({"group": "any", "calls": 2, "errors": 1, "credits": 10}));
}

#[tokio::test]
async fn a_table_passes_no_control_character_to_the_terminal() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    // U+009B begins an escape sequence, and a caller can put it in a path.
    gateway.raw(&customer).await.call("GET /a\u{9b}2Jb", &[]).await.json(200);
    let table = gateway.cli(&["usage", "list"]).await.success();
    assert!(table.contains("2Jb") && !table.contains('\u{9b}'), "{table:?}");
}

#[tokio::test]
async fn a_failure_exits_1_and_says_why() {
    let (mut gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    gateway.cli(&["customer", "create", "A", "--invite-code", "12"]).await.assert_failure(&["invite_code"]);
    gateway.cli(&["customer", "show", &customer.key_id]).await.assert_failure(&["not_found"]);

    let admin_url = format!("http://{}", gateway.admin_listen);
    let mut wrong_token = gateway.command(&["customer", "list", "--admin-url", &admin_url]);
    run(wrong_token.env("PAYSTILE_ADMIN_TOKEN", "wrong")).await.assert_failure(&["401"]);

    gateway.kill().await;
    let port = DeadPort::refusing();
    let mut nobody_there = gateway.command(&["customer", "list", "--admin-url", &port.url]);
    run(&mut nobody_there).await.assert_failure(&[&port.url, "paystile serve"]);
}

#[tokio::test]
async fn verify_fails_where_there_are_no_books() {
    let directory = TempDir::new().unwrap();
    run(paystile(directory.path()).arg("verify")).await.assert_failure(&["paystile.db"]);
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 0);
}

#[tokio::test]
async fn serve_upstream_needs_no_file_and_no_token() {
    let upstream = Upstream::start().await;
    for (flags, receipt) in [(&[][..], (200, 1, 99)), (&["--price", "3"], (200, 3, 97))] {
        let directory = TempDir::new().unwrap();
        let mut serve = paystile(directory.path());
        serve.args([
            "serve",
            "--upstream",
            &upstream.url,
            "--listen",
            "127.0.0.1:0",
            "--admin-listen",
            "127.0.0.1:0",
        ]);
        let mut gateway = Process::spawn(serve.args(flags));
        let (listen, admin_listen) = gateway.listening().await;
        let cli = async |arguments: &[&str]| {
            let mut command = paystile(directory.path());
            run(command.args(arguments).args(["--json", "--admin-url", &format!("http://{admin_listen}")]))
                .await
                .json()
        };
        let customer = cli(&["customer", "create", "Acme", "--credits", "100"]).await;
        let key = cli(&["key", "create", &text(&customer["id"])]).await;
        let request =
            http_client().delete(format!("http://{listen}/any/path")).bearer_auth(text(&key["key"]));
        assert_eq!(request.fetch().await.receipt(), receipt);
        run(paystile(directory.path()).arg("verify")).await.success();

        let token_file = directory.path().join("paystile.token");
        assert_eq!(token_file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        assert!(!gateway.stderr().contains(fs::read_to_string(token_file).unwrap().trim()));
    }
}
