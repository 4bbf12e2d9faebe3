//! Values from a request that its usage row keeps, and searching and summing by them.

use crate::pages::Browser;
use crate::support::*;
use crate::usage_reports::{records, summary};

on_each_store!(
    usage_is_found_and_summed_by_label,
    any_text_is_kept_within_its_bounds,
    labels_survive_a_crash,
);

const ROUTES: &str = r#"routes = [
    { name = "chat", path = "/chat", price = 10, labels = { user = { json = "/user" }, "app.team-0" = { json = "/team" } } },
]"#;

async fn chat(gateway: &Gateway, customer: &Customer, body: Value) -> Answer {
    gateway.request(customer, Method::POST, "/chat").json(&body).fetch().await
}

async fn usage_is_found_and_summed_by_label(store: Store) {
    let (gateway, upstream, customer) = setup(store, ROUTES).await;
    let other = gateway.customer(100).await;
    upstream.once(Reply::status(500));
    let mut rows = Vec::new();
    for (holder, body) in [
        (&customer, json!({"user": "a", "team": "red"})),
        (&customer, json!({"user": "a"})),
        (&customer, json!({"user": "B", "team": "red"})),
        (&customer, json!({})),
        (&other, json!({"user": "a"})),
    ] {
        rows.push(gateway.row(&chat(&gateway, holder, body).await).await);
    }
    assert_eq!(
        (&rows[0]["labels"], &rows[3]["labels"]),
        (&json!({"user": "a", "app.team-0": "red"}), &Value::Null)
    );
    let these = |numbers: &[usize]| Vec::from_iter(numbers.iter().map(|&number| rows[number].clone()));
    for (filter, found) in [
        ("label.user=a", these(&[4, 1, 0])),
        ("label.user=a&label.app.team-0=red", these(&[0])),
        ("label.user=a&status=200", these(&[4, 1])),
        ("label.user=b", these(&[])),
        ("label.0=a", these(&[])),
    ] {
        assert_eq!(gateway.pages(&format!("/v1/usage?{filter}"), 2).await.concat(), found, "{filter}");
    }
    assert_eq!(gateway.get(&other, "/_paystile/v1/usage?label.user=a").await.items(), these(&[4]));
    let printed =
        gateway.cli(&["usage", "list", "--label", "user=a", "--label", "app.team-0=red", "--json"]).await;
    assert_eq!(printed.json()["items"], json!(these(&[0])));
    let exported = records(&gateway.admin_get("/v1/usage.csv?label.user=B").await);
    assert_eq!(
        Vec::from_iter(exported.iter().map(|row| row["labels"].parse::<Value>().unwrap())),
        [rows[2]["labels"].clone()]
    );

    let by_user = [("B".into(), [1, 0, 10]), ("a".into(), [3, 1, 20])];
    assert_eq!(summary(&gateway, "group_by=label.user").await, by_user.into());
    let own = format!("group_by=label.user&route=chat&customer={}", other.id);
    assert_eq!(summary(&gateway, &own).await, [("a".into(), [1, 0, 10])].into());
    assert_eq!(summary(&gateway, "group_by=label.app.team-0").await, [("red".into(), [2, 1, 10])].into());
    assert_eq!(
        column(&gateway.pages("/v1/usage/summary?group_by=label.user", 1).await.concat(), "group"),
        ["B", "a"]
    );
}

async fn any_text_is_kept_within_its_bounds(store: Store) {
    let (gateway, _upstream, customer) = setup(store, ROUTES).await;
    let portal = Browser::portal(&gateway, &customer.key).await;
    for (given, kept) in [("한".repeat(200), "한".repeat(128)), ("<b>\"'\\\0%".into(), "<b>\"'\\%".into())]
    {
        let row = gateway.row(&chat(&gateway, &customer, json!({"user": given})).await).await;
        assert_eq!(row["labels"], json!({"user": kept}));
        let page = portal.get(&format!("usage/{}", text(&row["id"]))).await;
        assert!(page.text().contains("label.user") && !page.text().contains("<b>\""), "{page:?}");
        let search = gateway.admin(Method::GET, "/v1/usage").query(&[("label.user", &kept)]);
        assert_eq!(search.fetch().await.items(), [row]);
    }
    assert_eq!(gateway.pages("/v1/usage/summary?group_by=label.user", 1).await.concat().len(), 2);
}

async fn labels_survive_a_crash(store: Store) {
    let (mut gateway, upstream, customer) = setup(store, ROUTES).await;
    chat(&gateway, &customer, json!({"user": "served"})).await.json(200);
    upstream.once(Reply::silence());
    let running = gateway.request(&customer, Method::POST, "/chat").header("Idempotency-Key", "k");
    let _caller = tokio::spawn(running.json(&json!({"user": "unknown"})).send());
    upstream.wait_for_hits(2).await;
    gateway.restart().await;
    eventually("the recovery", async || gateway.rows(&customer).await.len() == 2).await;
    for row in gateway.rows(&customer).await {
        assert_eq!(row["labels"], json!({"user": row["outcome"]}));
    }
}

#[tokio::test]
async fn a_filter_names_each_label_once_and_at_most_four() {
    let (gateway, _upstream, _) = setup(Store::Sqlite, "").await;
    gateway.admin_get("/v1/usage?label.a=1&label.a=2").await.assert_invalid("label.a");
    let four = "/v1/usage?label.a=1&label.b=1&label.c=1&label.d=1";
    assert!(gateway.list(four).await.is_empty());
    gateway.admin_get(&format!("{four}&label.e=1")).await.assert_invalid("label.e");
}
