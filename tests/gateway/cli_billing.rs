//! Key limits, expiry, refunds and statements from the command line.

use crate::support::*;

async fn cli(gateway: &Gateway, line: &str) -> Output {
    gateway.cli(&line.split(' ').collect::<Vec<_>>()).await
}

#[tokio::test]
async fn a_key_is_limited_and_rotated() {
    let routes =
        r#"routes = [{ name = "a", path = "/a", price = 10 }, { name = "b", path = "/b", price = 1 }]"#;
    let (gateway, _upstream, Customer { id, .. }) = setup(Store::Sqlite, routes).await;
    let create = format!("key create {id} --route a --route b --cap 30 --expires-at {FAR_FUTURE} --json");
    let mut key = cli(&gateway, &create).await.json();
    for (flags, old_status) in [(" --grace 1h", 200), (" --grace 3600", 200), ("", 401)] {
        assert_fields(&key, json!({"routes": ["a", "b"], "cap": 30, "expires_at": FAR_FUTURE}));
        let old = Customer::holding(&key);
        key = cli(&gateway, &format!("key rotate {}{flags} --json", old.key_id)).await.json();
        assert_eq!(gateway.get(&old, "/a").await.status, old_status, "{flags}");
    }
    assert_eq!(key["spent"], 20);
    cli(&gateway, &format!("key create {id} --route c")).await.assert_failure(&["routes", "\"c\""]);
    cli(&gateway, &format!("key rotate {} --grace soon", text(&key["id"]))).await.assert_failure(&["grace"]);
}

#[tokio::test]
async fn a_month_is_corrected_and_closed() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    let grant = format!("credit grant {} 25 --expires-at {FAR_FUTURE} --json", customer.id);
    let grant = cli(&gateway, &grant).await.json();
    assert_eq!(grant["expires_at"], FAR_FUTURE);
    let refund = format!("usage refund {} --reason slow", gateway.get(&customer, "/").await.transaction_id());
    cli(&gateway, &format!("credit expire {}", text(&grant["id"]))).await.success();
    let refunded = cli(&gateway, &format!("{refund} --json")).await.json();
    assert_fields(&refunded, json!({"kind": "refund", "reason": "slow", "balance": 110}));
    cli(&gateway, &refund).await.assert_failure(&["already_refunded"]);

    gateway.customer(1).await;
    let command = format!("statement --customer {} --from 2001-01-01 --to 2998-12-31", customer.id);
    let query = format!("?customer={}&from=2001-01-01&to=2998-12-31", customer.id);
    let table = cli(&gateway, &command).await.success();
    let lines: Vec<String> =
        table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    let header = "CUSTOMER_ID NAME EXTERNAL_ID FROM TO OPENING MANUAL ALLOWANCE PAYMENT REFUND CHARGED EXPIRED CLOSING FORGIVEN";
    assert_eq!(
        lines,
        [header, &format!("{} Acme - 2001-01-01 2998-12-31 0 125 0 0 10 10 15 110 0", customer.id)]
    );
    assert_eq!(
        cli(&gateway, &format!("{command} --json")).await.json(),
        gateway.admin_get(&format!("/v1/statements{query}")).await.json(200)
    );
    assert_eq!(
        cli(&gateway, &format!("{command} --csv")).await.success(),
        gateway.admin_get(&format!("/v1/statements.csv{query}")).await.text()
    );
    assert_eq!(cli(&gateway, "statement --csv --json").await.code, Some(2));
}
