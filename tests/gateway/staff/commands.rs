//! `paystile operator` and `paystile audit`

use super::*;

async fn cli_with(gateway: &Gateway, token: &str, arguments: &[&str]) -> Output {
    let mut command = gateway.command(arguments);
    command.args(["--admin-url", &format!("http://{}", gateway.admin_listen)]);
    run(command.env("PAYSTILE_ADMIN_TOKEN", token)).await
}

#[tokio::test]
async fn an_operator_is_created_used_and_removed() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    let shown = gateway.cli(&["operator", "create", "Support desk", "--role", "support"]).await.success();
    let token = shown.split_whitespace().find(|word| word.starts_with("pso_")).unwrap();
    let id = text(&gateway.cli(&["operator", "list", "--json"]).await.json()["items"][0]["id"]);
    let listed = gateway.cli(&["operator", "list"]).await.success();
    assert!(listed.contains(&id) && listed.contains("Support desk") && !listed.contains(token), "{listed}");
    gateway.cli(&["operator", "create", "support DESK", "--role", "admin"]).await.assert_failure(&["name"]);

    let (_, rows) = recorded(&gateway, async {
        cli_with(&gateway, token, &["key", "create", &customer.id]).await.success()
    })
    .await;
    assert_eq!(column(&rows, "actor"), [json!({"kind": "operator", "id": id, "name": "Support desk"})]);
    for refused in [&["operator", "list"][..], &["operator", "remove", &id], &["audit"]] {
        cli_with(&gateway, token, refused).await.assert_failure(&["support", "admin"]);
    }

    gateway.cli(&["operator", "remove", &id]).await.success();
    cli_with(&gateway, token, &["customer", "list"]).await.assert_failure(&["token"]);
    gateway.cli(&["operator", "remove", &id]).await.assert_failure(&["no such operator"]);
}

#[tokio::test]
async fn the_audit_command_shows_and_filters_the_log() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    let finance = Operator::create(&gateway, "finance").await;
    finance
        .send(&gateway, Method::POST, &customer.path("/grants"), json!({"credits": 98765}))
        .await
        .json(201);

    let table = gateway.cli(&["audit"]).await.success();
    let line = table.lines().find(|line| line.contains("grant.create")).unwrap();
    assert!(line.contains(&finance.name) && line.contains(&customer.id) && line.contains("98765"), "{table}");
    for (flag, value, actions) in [
        ("--actor", finance.name.as_str(), &["grant.create"][..]),
        ("--customer", &customer.id, &["grant.create", "key.create", "customer.create"]),
        ("--action", "operator.create", &["operator.create"]),
        ("--from", FAR_FUTURE, &[]),
        ("--to", "2020-01-01", &[]),
    ] {
        let found = gateway.cli(&["audit", flag, value, "--json"]).await.json();
        assert_eq!(column(found["items"].as_array().unwrap(), "action"), actions, "{flag}");
    }
}
