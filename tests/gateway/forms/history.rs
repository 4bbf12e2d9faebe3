//! The History on a customer's page.

use super::*;
use crate::payments::{STRIPE, event, send, with};

on_each_store!(
    the_pages_have_everything_once_and_in_order,
    entries_of_one_moment_are_not_lost_between_pages,
    each_day_of_calls_is_listed_once,
);

/// The rows of each page.
async fn history(reader: &Reader, customer: &Customer) -> Vec<Vec<String>> {
    let (mut pages, mut next) = (Vec::new(), Some(page_of(customer)));
    while let Some(address) = next {
        let page = reader.open(&address).await;
        pages.push(page.rows("History"));
        assert!(pages.len() < 20, "the pages never end");
        // Other lists on the page have a link of the same name.
        let (_, card) = page.html().split_once("<h2>History</h2>").unwrap();
        let body = card.split("</section>").next().unwrap().into();
        next = Page { address, answer: Answer { body, ..page.answer } }.link("Older");
    }
    pages
}

/// Asserts that the rows have these texts, one each.
#[track_caller]
fn assert_rows(rows: &[String], expected: &[String]) {
    let is_same =
        rows.len() == expected.len() && rows.iter().zip(expected).all(|(row, text)| row.contains(text));
    assert!(is_same, "{rows:#?} is not {expected:#?}");
}

async fn the_pages_have_everything_once_and_in_order(store: Store) {
    let (gateway, _upstream, other) = setup(store, STRIPE).await;
    let customer = gateway.customer_from(json!({"name": "Hanbit", "credit_limit": 100})).await;
    let mut expected = ["Created a customer", "Created a key", "Charged credits"].map(str::to_owned).to_vec();
    // The order is known only of things that have a millisecond each.
    let post = async |rest, body| {
        sleep(millis(2)).await;
        gateway.admin_post(&customer.path(rest), body).await.json(201);
    };
    post("/charges", json!({"credits": 100, "reference": "debt"})).await;
    for number in 10..30 {
        post("/repayments", json!({"credits": 1, "reference": format!("INV-{number}")})).await;
        post("/grants", json!({"credits": number})).await;
        post("/keys", json!({"name": format!("key-{number}")})).await;
        expected.extend([
            format!("INV-{number}"),
            format!("Credits granted: {number} "),
            format!("key-{number}"),
        ]);
        gateway.grant(&other, 7).await;
    }
    let console = Reader::console(&gateway).await;
    let pages = history(&console, &customer).await;
    let (days, rows): (Vec<_>, Vec<_>) = pages.concat().into_iter().partition(|row| row.contains("Calls:"));
    expected.reverse();
    assert_rows(&rows, &expected);
    assert!(pages.len() >= 3 && days.len() == 1, "{pages:#?}");
}

async fn entries_of_one_moment_are_not_lost_between_pages(store: Store) {
    let (gateway, _upstream, _) = setup(store, "").await;
    let customer = gateway.customer(0).await;
    for credits in 100..160 {
        gateway.grant(&customer, credits).await;
    }
    // Four to a millisecond, as when a script grants in parallel.
    gateway.database.execute("UPDATE grants SET created_at = 1700000000000 + credits / 4").await;
    let mut rows = history(&Reader::console(&gateway).await, &customer).await.concat();
    rows.retain(|row| row.contains("Credits granted"));
    rows.sort();
    assert_rows(&rows, &Vec::from_iter((100..160).map(|credits| format!("Credits granted: {credits} "))));
}

async fn each_day_of_calls_is_listed_once(store: Store) {
    let (gateway, _upstream, customer) = setup(store, "").await;
    gateway.row(&gateway.get(&customer, "/").await).await;
    let earlier_days =
        "WITH RECURSIVE ages (age) AS (SELECT 1 UNION ALL SELECT age + 1 FROM ages WHERE age < 59)
        INSERT INTO usage_daily (day, customer_id, route, calls, errors, duration_ms, charged)
        SELECT day - age, customer_id, route, 1 + age, 0, 0, 0 FROM usage_daily, ages WHERE calls = 1";
    gateway.database.execute(earlier_days).await;
    let mut rows = history(&Reader::console(&gateway).await, &customer).await.concat();
    rows.retain(|row| row.contains("Calls:"));
    assert_rows(&rows, &Vec::from_iter((1..=60).map(|calls| format!("Calls: {calls} "))));
}

#[tokio::test]
async fn it_has_payments_and_refunds_and_changes_only_for_those_who_read_the_audit_log() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, STRIPE).await;
    let refund = format!("/v1/usage/{}/refund", gateway.get(&customer, "/").await.transaction_id());
    assert!(gateway.admin_post(&refund, json!({"credits": 4, "reason": "Slow"})).await.status < 300);
    send(&gateway, &with(event("cs_1", &customer.id), "amount_total", json!(1234))).await;
    let viewer =
        gateway.admin_post("/v1/operators", json!({"name": "Desk", "role": "viewer"})).await.json(201);

    for (token, sees_changes) in [(ADMIN_TOKEN, true), (&text(&viewer["token"]), false)] {
        let rows = history(&Reader::operator(&gateway, token).await, &customer).await.concat();
        let count = |text| rows.iter().filter(|row| row.contains(text)).count();
        let facts =
            ["Calls: 1 ", "Credits granted: 4 Refund · Slow", "Payment 12.34 USD Granted", "granted: 500"];
        assert_eq!(facts.map(count), [1; 4], "{rows:#?}");
        assert_eq!(
            ["Created a key", "Refunded a call"].map(count),
            [usize::from(sees_changes), 1],
            "{rows:#?}"
        );
    }
}
