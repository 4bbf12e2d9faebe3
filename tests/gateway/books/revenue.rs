//! Amounts on grants, the currency, partial refunds and top-ups.

use super::*;

on_each_store!(
    a_grant_earns_its_amount_as_it_is_spent,
    the_currency_cannot_change_once_money_is_booked,
    a_part_of_a_call_is_refunded_once_and_changes_no_money,
    an_upgrade_tops_the_allowance_up_once,
);

async fn a_grant_earns_its_amount_as_it_is_spent(store: Store) {
    let (mut gateway, _upstream, gifted) = setup(store, WON).await;
    let customer = gateway.customer(0).await;
    let (grants, sale) = (customer.path("/grants"), json!({"credits": 30, "amount": 100, "reference": "a"}));
    assert_fields(
        &gateway.admin_post(&grants, sale.clone()).await.json(201),
        json!({"amount": 100, "unearned": 100}),
    );
    gateway.admin_post(&grants, sale).await.json(200);
    let other = json!({"credits": 30, "amount": 101, "reference": "a"});
    gateway.admin_post(&grants, other).await.assert_problem(409, "reference_conflict");
    for earned in [33, 66, 100] {
        calls(&gateway, &customer, "/", 1).await;
        gateway.restart().await;
        assert_fields(&statement(&gateway, &customer).await["money"], json!({"sold": 100, "earned": earned}));
    }

    let unused = gateway.admin_post(&grants, json!({"credits": 40, "amount": 50})).await.json(201);
    calls(&gateway, &customer, "/", 1).await;
    calls(&gateway, &gifted, "/", 1).await;
    assert_eq!(gateway.admin_delete(&format!("/v1/grants/{}", text(&unused["id"]))).await.status, 204);
    let money = json!({"opening": 0, "sold": 150, "earned": 112, "expired": 38, "returned": 0, "closing": 0});
    assert_eq!(statement(&gateway, &customer).await["money"], money);
    let total = gateway.admin_get(&format!("/v1/statements/total?{ALWAYS}")).await.json(200);
    assert_fields(&total, json!({"charged": 50, "expired": 30, "closing": 90, "money": money}));
    assert_eq!(by_route(&gateway).await[0]["earned"], 112);

    let made = text(&unused["created_at"]);
    for (period, count) in
        [(format!("from={made}"), 1), (format!("to={made}"), 2), ("to=2001-01-01".into(), 0)]
    {
        assert_eq!(gateway.list(&format!("/v1/grants?{period}")).await.len(), count, "{period}");
    }
    gateway.verify().await.success();
}

async fn the_currency_cannot_change_once_money_is_booked(store: Store) {
    let (mut gateway, _upstream, customer) = setup(store, "").await;
    let (grants, sale) = (customer.path("/grants"), json!({"credits": 1, "amount": 5}));
    gateway.admin_post(&grants, sale.clone()).await.assert_invalid("amount");
    for currency in ["USD", "KRW"] {
        gateway.reconfigure(&format!("books.currency = '{currency}'"));
        gateway.restart().await;
    }
    let too_much = json!({"credits": 1, "amount": 10_000_000_000_001_u64});
    gateway.admin_post(&grants, too_much).await.assert_invalid("amount");
    gateway.admin_post(&grants, sale).await.json(201);

    gateway.reconfigure("books.currency = 'USD'");
    gateway.process.signal(rustix::process::Signal::HUP);
    gateway.process.watch("a refusal", |process| process.stderr().find("money is booked in KRW")).await;
    gateway.stop().await;
    run(&mut gateway.command(&["serve"])).await.assert_failure(&["money is booked in KRW", "books.currency"]);

    let file = gateway.directory().join("paystile.toml");
    let mut config: toml::Table = std::fs::read_to_string(&file).unwrap().parse().unwrap();
    config.remove("books").unwrap();
    std::fs::write(file, config.to_string()).unwrap();
    run(&mut gateway.command(&["serve"])).await.assert_failure(&["money is booked in KRW"]);
}

#[tokio::test]
async fn a_bad_setting_is_named() {
    let route = "[[routes]]\npath = '/'\nprice = 1\n";
    let model = format!("{route}metered = {{ format = 'openai', input = 1, output = 1, max = 9 }}\n");
    for (config, named) in [
        ("books.currency = 'WON'".to_owned(), "ISO 4217"),
        ("books = { currency = 'USD', credit_value = 0.5 }".to_owned(), "in quotes"),
        ("books.credit_value = '0.5'".to_owned(), "books.currency"),
        ("books.time_zone = 'Seoul'".to_owned(), "IANA"),
        (format!("{route}cost = {{ input = 1, output = 1 }}"), "cost"),
        (format!("{model}cost = {{ input = 1 }}"), "output"),
    ] {
        let directory = tempfile::TempDir::new().unwrap();
        let config = format!("upstreams.api.url = 'http://127.0.0.1:3000'\n{config}");
        std::fs::write(directory.path().join("paystile.toml"), config).unwrap();
        run(paystile(directory.path()).arg("check")).await.assert_failure(&[named]);
    }
}

async fn a_part_of_a_call_is_refunded_once_and_changes_no_money(store: Store) {
    let (gateway, _upstream, _) = setup(store, WON).await;
    let customer = gateway.customer(0).await;
    gateway.admin_post(&customer.path("/grants"), json!({"credits": 20, "amount": 10})).await.json(201);
    let call = gateway.get(&customer, "/").await;
    for credits in [0, 11] {
        refund(&gateway, &call, json!({"credits": credits})).await.assert_invalid("credits");
    }
    refund(&gateway, &call, json!({"expires_at": "2001-01-01T00:00:00Z"})).await.assert_invalid("expires_at");

    let part = refund(&gateway, &call, json!({"credits": 4, "expires_at": FAR_FUTURE})).await.json(201);
    assert_fields(&part, json!({"credits": 4, "refunded": 4, "repaid": 0, "balance": 14, "amount": null}));
    assert!(part["expires_at"].is_string());
    refund(&gateway, &call, json!({"credits": 6})).await.assert_problem(409, "already_refunded");
    assert_fields(&gateway.row(&call).await, json!({"charged": 10, "refunded": 4}));
    assert_fields(&by_route(&gateway).await[0], json!({"credits": 10, "refunded": 4, "earned": 5}));
    assert_fields(&statement(&gateway, &customer).await["money"], json!({"earned": 5, "closing": 5}));
    gateway.verify().await.success();
}

async fn an_upgrade_tops_the_allowance_up_once(store: Store) {
    let plans = r#"
        plans.small.allowance = { credits = 100, every = "month" }
        plans.later.allowance = { credits = 300, every = "month" }
        plans.large.allowance = { credits = 500, every = "month", on_upgrade = "top_up" }
        plans.huge.allowance = { credits = 800, every = "month", on_upgrade = "top_up" }
    "#;
    let (gateway, _upstream, _) = setup(store, plans).await;
    let customer = gateway.customer_from(json!({"name": "Acme", "plan": "small"})).await;
    calls(&gateway, &customer, "/", 1).await;
    for (plan, balance) in
        [("later", 90), ("large", 490), ("small", 490), ("large", 490), ("huge", 790), ("large", 790)]
    {
        let changed = gateway.admin_patch(&customer.path(""), json!({"plan": plan})).await.json(200);
        assert_eq!(changed["balance"], balance, "{plan}");
    }
    let grants = gateway.grants(&customer).await;
    assert_eq!(column(&grants, "credits"), [300, 400, 100]);
    assert!(grants.iter().all(|grant| grant["expires_at"] == grants[0]["expires_at"]));
    gateway.verify().await.success();
}
