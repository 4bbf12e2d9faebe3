//! Key limits, expiry, refunds and statements from the command line.

use crate::support::*;

async fn cli(gateway: &Gateway, line: &str) -> Output {
    gateway.cli(&line.split(' ').collect::<Vec<_>>()).await
}

/// Its lines, with one space between cells.
async fn table(gateway: &Gateway, line: &str) -> Vec<String> {
    let table = cli(gateway, line).await.success();
    table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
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
    let lines = table(&gateway, &command).await;
    let header = "CUSTOMER_ID NAME EXTERNAL_ID FROM TO OPENING MANUAL ALLOWANCE PAYMENT REFUND CHARGED EXPIRED CLOSING FORGIVEN \
        BORROWED REPAID OWED MONEY.OPENING MONEY.SOLD MONEY.EARNED MONEY.EXPIRED MONEY.RETURNED MONEY.CLOSING";
    assert_eq!(
        lines,
        [
            header,
            &format!(
                "{} Acme - 2001-01-01 2998-12-31 0 125 0 0 10 10 15 110 0 0 0 0 0 0 0 0 0 0",
                customer.id
            )
        ]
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

#[tokio::test]
async fn an_invoiced_customer_pays_and_the_statements_have_a_total() {
    let config = r#"books = { currency = "KRW", time_zone = "Asia/Seoul" }
        routes = [{ name = "a", path = "/a", price = 10, cost = 3 }]"#;
    let (gateway, _upstream, _) = setup(Store::Sqlite, config).await;
    let created = cli(&gateway, "customer create Hanbit --credit-limit 5 --json").await.json();
    assert_eq!(created["credit_limit"], 5);
    let customer = gateway.new_key(&text(&created["id"])).await;
    let id = &customer.id;
    cli(&gateway, &format!("customer update {id} --credit-limit 50")).await.success();
    let fraction = cli(&gateway, &format!("credit grant {id} 10 --amount 12.50")).await;
    assert!(fraction.code == Some(2) && fraction.stderr.contains("smallest unit"), "{}", fraction.stderr);
    cli(&gateway, &format!("credit grant {id} 10 --amount 1250")).await.success();
    for _ in 0..3 {
        assert_eq!(gateway.get(&customer, "/a").await.status, 200);
    }
    cli(&gateway, &format!("credit repay {id} 21 --reference INV-1")).await.assert_failure(&["409"]);
    for _ in 0..2 {
        let repay = format!("credit repay {id} 15 --amount 700 --reference INV-1 --json");
        assert_eq!(cli(&gateway, &repay).await.json()["owed"], 5);
    }
    let repayments = table(&gateway, &format!("credit repayments {id}")).await;
    assert!(repayments.len() == 2 && repayments[1].contains("INV-1 15 700"), "{repayments:?}");
    assert!(table(&gateway, "credit list --from 2001-01-01").await[1].ends_with(" 1250"));
    assert_eq!(cli(&gateway, "credit list --to 2001-01-01 --json").await.json()["items"], json!([]));
    assert_eq!(
        table(&gateway, "usage summary --group-by route --route a").await,
        ["GROUP CALLS ERRORS CREDITS REFUNDED FORGIVEN COST EARNED", "a 3 0 30 0 0 9 1250"]
    );

    let lines = table(&gateway, "statement --from 2001-01-01 --to 2998-12-31 --limit 1").await;
    assert_eq!(
        lines[2..],
        ["total - - 2001-01-01 2998-12-31 0 110 0 0 0 30 0 100 0 20 15 5 0 1950 1950 0 0 0"]
    );
    let last =
        jiff::Timestamp::now().in_tz("Asia/Seoul").unwrap().date().first_of_month().yesterday().unwrap();
    assert_fields(
        &cli(&gateway, "statement --last-month --json").await.json()["items"][0],
        json!({"from": last.first_of_month().to_string(), "to": last.to_string(), "charged": 0}),
    );
    assert_eq!(cli(&gateway, "statement --last-month --to 2030-01-01").await.code, Some(2));
}

#[tokio::test]
async fn a_part_of_one_call_and_then_all_the_others_are_refunded() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    let calls = join_all((0..3).map(|_| gateway.get(&customer, "/"))).await;
    let part =
        format!("usage refund {} --credits 4 --expires-at {FAR_FUTURE} --json", calls[0].transaction_id());
    assert_fields(&cli(&gateway, &part).await.json(), json!({"refunded": 4, "expires_at": FAR_FUTURE}));

    let all = "usage refund-all --from 2001-01-01 --to 2998-12-31 --status 2xx --min-duration-ms 0";
    for incomplete in [all, "usage refund-all --from 2001-01-01 --reference outage"] {
        assert_eq!(cli(&gateway, incomplete).await.code, Some(2), "{incomplete}");
    }
    let mistaken = cli(&gateway, &format!("{all} --reason Outage --dry-run")).await;
    assert!(mistaken.stderr.contains("--refund-reason"), "{}", mistaken.stderr);
    let for_real = "--reference outage --refund-reason Outage";
    for (flags, balance) in [("--dry-run", 74), (for_real, 94), (for_real, 94)] {
        assert_eq!(
            table(&gateway, &format!("{all} {flags}")).await,
            ["calls 2", "customers 1", "credits 20"]
        );
        assert_eq!(gateway.balance(&customer).await, balance);
    }
    assert_eq!(gateway.list("/v1/grants?kind=refund").await[0]["reason"], "Outage");
}
