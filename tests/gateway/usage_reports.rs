//! The usage log as CSV, and its summary.

use std::collections::BTreeMap;

use crate::support::*;

on_each_store!(
    the_export_has_every_row_and_field,
    the_summary_adds_up_by_route_customer_and_day,
    the_summary_adds_up_by_key,
    usage_is_found_by_its_reason,
);

pub fn records(export: &Answer) -> Vec<BTreeMap<String, String>> {
    assert_eq!(export.status, 200, "{export:?}");
    assert!(export.header("content-type").unwrap().starts_with("text/csv"), "{export:?}");
    csv::Reader::from_reader(&export.body[..]).deserialize().map(Result::unwrap).collect()
}

fn as_record(row: &Value) -> BTreeMap<String, String> {
    let cell = |value: &Value| match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    row.as_object().unwrap().iter().map(|(field, value)| (field.clone(), cell(value))).collect()
}

async fn the_export_has_every_row_and_field(store: Store) {
    let (gateway, upstream, other) = setup(store, "").await;
    let empty = gateway.admin_get("/v1/usage.csv").await;
    assert!(records(&empty).is_empty() && empty.text().contains("customer_id"), "{empty:?}");

    // More rows than the longest page holds.
    let customer = gateway.customer(100_000).await;
    for _ in 0..22 {
        join_all((0..50).map(|_| gateway.get(&customer, "/a,b"))).await;
    }
    upstream.always(Reply::status(500));
    let failed = gateway.get(&other, "/").await;

    let rows = gateway.list("/v1/usage").await;
    let exported = records(&gateway.admin_get("/v1/usage.csv").await);
    assert_eq!((rows.len(), exported.len()), (1101, 1101));
    for (record, row) in exported.iter().zip(&rows) {
        assert_eq!(record, &as_record(row));
    }
    let filtered = records(&gateway.admin_get("/v1/usage.csv?status=5xx").await);
    assert_eq!(filtered, [as_record(&gateway.row(&failed).await)]);
}

#[tokio::test]
async fn text_that_a_spreadsheet_would_run_stays_text() {
    let config = r#"routes = [{ name = "any", path = "/", price = 10, log_query = ["=x", "@x", "-x"] }]"#;
    let (gateway, _upstream, customer) = setup(Store::Sqlite, config).await;
    for request in ["GET /?@x=SUM(A1)", "-A1 /?-x=1,2", "+A1 /"] {
        gateway.raw(&customer).await.call(request, &[]).await.json(200);
    }
    for export in
        [gateway.admin_get("/v1/usage.csv").await, gateway.get(&customer, "/_paystile/v1/usage.csv").await]
    {
        let records = records(&export);
        let cells: Vec<_> =
            records.iter().map(|row| (row["method"].as_str(), row["query"].as_str())).collect();
        assert_eq!(cells, [("'+A1", ""), ("'-A1", "'-x=1,2"), ("GET", "'@x=SUM(A1)")]);
    }
}

pub async fn summary(gateway: &Gateway, query: &str) -> BTreeMap<String, [u64; 3]> {
    let items = gateway.admin_get(&format!("/v1/usage/summary?{query}")).await.items();
    let figures = |item: &Value| ["calls", "errors", "credits"].map(|field| item[field].as_u64().unwrap());
    items.iter().map(|item| (text(&item["group"]), figures(item))).collect()
}

async fn the_summary_adds_up_by_route_customer_and_day(store: Store) {
    let config = r#"routes = [{ name = "cheap", path = "/cheap", price = 1 }, { name = "dear", path = "/dear", price = 10 }]"#;
    let (gateway, upstream, ann) = setup(store, config).await;
    let bob = gateway.customer(5).await;
    assert_eq!(summary(&gateway, "group_by=day").await, BTreeMap::new());
    for (customer, path, reply) in [
        (&ann, "/dear", Reply::ok()),
        (&ann, "/dear", Reply::status(404)),
        (&ann, "/dear", Reply::status(500)),
        (&ann, "/cheap", Reply::status(429)),
        (&bob, "/cheap", Reply::ok()),
        (&bob, "/cheap", Reply::reset()),
        (&bob, "/dear", Reply::ok()),
    ] {
        upstream.always(reply);
        gateway.get(customer, path).await;
    }
    let by_route = [("cheap".into(), [3, 1, 1]), ("dear".into(), [4, 1, 20])];
    assert_eq!(summary(&gateway, "group_by=route").await, by_route.into());
    let by_customer = [(ann.id, [4, 1, 20]), (bob.id, [3, 1, 1])];
    assert_eq!(summary(&gateway, "group_by=customer").await, by_customer.into());

    // Worked out from the rows, as the test may run across midnight.
    let mut by_day = BTreeMap::<String, [u64; 3]>::new();
    for row in gateway.list("/v1/usage").await {
        let [calls, errors, credits] = by_day.entry(text(&row["time"])[..10].to_owned()).or_default();
        *calls += 1;
        *errors += u64::from(row["outcome"] == "upstream_error");
        *credits += row["charged"].as_u64().unwrap();
    }
    assert_eq!(summary(&gateway, "group_by=day").await, by_day);
}

async fn the_summary_adds_up_by_key(store: Store) {
    let config = r#"routes = [{ name = "cheap", path = "/cheap", price = 1 }, { name = "dear", path = "/dear", price = 10 }]"#;
    let (gateway, upstream, first) = setup(store, config).await;
    let (second, other) = (gateway.new_key(&first.id).await, gateway.customer(100).await);
    upstream.once(Reply::status(500));
    for (holder, path) in
        [(&first, "/dear"), (&first, "/dear"), (&first, "/cheap"), (&second, "/cheap"), (&other, "/dear")]
    {
        gateway.get(holder, path).await;
    }
    gateway.admin_post(&first.path("/charges"), json!({"credits": 7, "reference": "no key"})).await.json(201);

    let line = |holder: &Customer, figures| (holder.key_id.clone(), figures);
    let (own, others) = (format!("customer={}", first.id), line(&other, [1, 0, 10]));
    for (filter, lines) in [
        (String::new(), vec![line(&first, [3, 1, 11]), line(&second, [1, 0, 1]), others.clone()]),
        ("route=dear".into(), vec![line(&first, [2, 1, 10]), others]),
        (format!("{own}&route=cheap"), vec![line(&first, [1, 0, 1]), line(&second, [1, 0, 1])]),
        (own, vec![line(&first, [3, 1, 11]), line(&second, [1, 0, 1])]),
        ("to=2001-01-01".into(), vec![]),
    ] {
        let found = summary(&gateway, &format!("group_by=key&{filter}")).await;
        assert_eq!(found, BTreeMap::from_iter(lines), "{filter}");
    }
    let paged = gateway.pages("/v1/usage/summary?group_by=key", 1).await.concat();
    assert_eq!(column(&paged, "group"), [other.key_id, second.key_id, first.key_id]);
    let printed = gateway.cli(&["usage", "summary", "--group-by", "key", "--json"]).await.json();
    assert_eq!(printed["items"], json!(paged));
}

async fn usage_is_found_by_its_reason(store: Store) {
    let (gateway, _upstream, customer) = setup(store, "").await;
    let poor = gateway.customer(0).await;
    gateway.get(&customer, "/").await.json(200);
    let refused = [gateway.row(&gateway.get(&poor, "/").await).await];

    assert_eq!(gateway.list("/v1/usage?reason=insufficient_credits").await, refused);
    assert!(gateway.list("/v1/usage?reason=rate_limited").await.is_empty());
    let own = "/_paystile/v1/usage?reason=insufficient_credits";
    assert_eq!(gateway.get(&poor, own).await.items(), refused);
    assert!(gateway.get(&customer, own).await.items().is_empty());
    let printed = gateway.cli(&["usage", "list", "--reason", "insufficient_credits", "--json"]).await.json();
    assert_eq!(printed["items"], json!(refused));
}
