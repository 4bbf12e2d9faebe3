//! Money, debts and refunds on the pages.

use jiff::{Timestamp, ToSpan};

use crate::forms::{Reader, words};
use crate::pages::Browser;
use crate::support::*;

on_each_store!(revenue_and_debts_reach_the_overview_and_statements, a_previewed_refund_is_made_once);

const BOOKS: &str = r#"
books = { currency = "USD", credit_value = "0.01", time_zone = "Asia/Seoul" }
routes = [
  { name = "a", path = "/a", price = 10, cost = 3 },
  { name = "b", path = "/b", price = 7 },
  { name = "ask", path = "/ask", price = 0, metered = { format = "openai", per = 10000, input = 3, output = 15, max = 90 } },
]"#;

#[track_caller]
fn assert_shows(page: &Answer, status: u16, phrases: &[&str]) {
    let text = words(page.text());
    assert_eq!(page.status, status, "{text}");
    for phrase in phrases {
        assert!(text.contains(phrase), "no {phrase:?} in {text}");
    }
}

/// What follows `start`, up to the end of its attribute.
fn attribute(page: &Answer, start: &str) -> String {
    page.text().split_once(start).unwrap().1.split('"').next().unwrap().replace("&amp;", "&")
}

async fn revenue_and_debts_reach_the_overview_and_statements(store: Store) {
    let (gateway, _upstream, _) = setup(store, BOOKS).await;
    let console = Browser::console(&gateway).await;
    let customer = gateway.customer_from(json!({"name": "Hanbit"})).await;
    let own = format!("customers/{}", customer.id);
    let post = async |rest: &str, form: &str| console.post(&format!("{own}/{rest}"), form).await;
    assert_shows(&post("grants", "credits=20&amount=0.001").await, 400, &["at most 2 decimals"]);
    assert_eq!(post("grants", "credits=20&amount=1,200.50").await.status, 303);
    assert_eq!(post("edit", "name=Hanbit&credit_limit=-1").await.status, 400);
    assert_eq!(post("edit", "name=Hanbit&credit_limit=500").await.status, 303);
    for _ in 0..5 {
        assert_eq!(gateway.get(&customer, "/a").await.status, 200);
    }
    assert_shows(
        &post("repayments", "credits=31&reference=INV-1").await,
        409,
        &["more than the customer owes"],
    );
    for _ in 0..2 {
        assert_eq!(post("repayments", "credits=10&amount=2&reference=INV-1").await.status, 303);
    }

    let shown =
        ["Owed 20 ($0.20)", "Credit limit 500 ($5.00)", "KST INV-1 10 $2.00", "Manual 20 0 $1,200.50"];
    assert_shows(&console.get(&own).await, 200, &shown);
    let shown = [
        "Revenue $1,202.50 Cost $0.15 Margin $1,202.35",
        "a 5 50 0 $1,200.50 $0.15 $1,200.35",
        "Repayments, subscriptions and other routes 0 0 0 $2.00",
        "Hanbit 20 ($0.20) Total 20",
        "Day (Asia/Seoul)",
    ];
    assert_shows(&console.get("").await, 200, &shown);
    // The first two customers move to the second page, and stay in the total.
    join_all((0..25).map(|_| gateway.customer(1))).await;
    let statements = console.get("statements?from=2001-01-01").await;
    let totals = [
        "Total $0.00 $1,202.50 $1,202.50 $0.00 $0.00 $0.00",
        "Total 0 145 0 0 0 30 50 0 125 0",
        "Total 30 10 20",
    ];
    assert_shows(&statements, 200, &totals);
    assert!(!statements.text().contains("Hanbit"));
    let last = Timestamp::now().in_tz("Asia/Seoul").unwrap().date().first_of_month().yesterday().unwrap();
    assert_eq!(
        attribute(&statements, r#"class="button" href="/console/statements?from="#),
        format!("{}&to={last}", last.first_of_month())
    );

    let portal = Browser::portal(&gateway, &customer.key).await;
    let (home, prices) = (portal.get("").await, portal.get("prices").await);
    assert_shows(&home, 200, &["Credit limit 500 $5.00", "You owe 20 $0.20"]);
    assert_shows(&prices, 200, &["$0.10 (10 credits)", "$3.00 per million input tokens", "at most $0.90"]);
    for page in [home, prices] {
        assert!(["Cost", "Margin", "$0.15", "$0.03", "UTC"].iter().all(|word| !page.text().contains(word)));
    }
    assert_shows(&portal.get("prices?lang=ko").await, 200, &["입력 토큰 100만 개당 $3.00"]);
}

async fn a_previewed_refund_is_made_once(store: Store) {
    let (gateway, _upstream, customer) = setup(store, BOOKS).await;
    let (console, other) = (Reader::console(&gateway).await, gateway.customer(100).await);
    for (caller, path) in [(&customer, "/a"), (&customer, "/a"), (&customer, "/b"), (&other, "/a")] {
        gateway.get(caller, path).await;
    }
    let now = Timestamp::now().in_tz("Asia/Seoul").unwrap();
    let [early, from, to] =
        [-20, -10, 10].map(|minutes| (&now + minutes.minutes()).strftime("%FT%H:%M").to_string());
    let earlier = console.open(&format!("usage/refund?from={early}&to={from}")).await;
    earlier.assert_shows(200, &["Calls 0", "None of these calls"]);
    assert!(!console.open(&format!("usage?from={from}")).await.html().contains("usage/refund"));
    console.open(&format!("usage/refund?from={from}")).await.assert_shows(400, &["both a start and an end"]);
    let by_date = console.open("usage?from=2030-01-01&to=2030-01-31").await;
    assert_eq!(by_date.button("Filter").value("to"), "2030-02-01T00:00");

    let search = console.open(&format!("usage?route=a&from={from}&to={to}")).await;
    let preview = console.send(&search.button("Refund these calls…")).await;
    preview.assert_shows(200, &["Calls 3 Customers 2 Credits 30 $0.30", "Route a"]);
    assert_eq!(gateway.balance(&customer).await, 73);
    // This call is within the filter, but was not in the preview.
    sleep(millis(5)).await;
    gateway.get(&customer, "/a").await;

    let form = preview.button("Refund them all").with("reason", "Outage");
    let (copy, done) =
        (console.copy_at(&gateway), "The calls were refunded. Calls: 3. Customers: 2. Credits: 30.");
    for page in join_all([console.send(&form), copy.send(&form)]).await {
        page.assert_shows(200, &[done]);
    }
    console.send(&form).await.assert_shows(200, &["already been sent", done]);
    assert_eq!((gateway.balance(&customer).await, gateway.balance(&other).await), (83, 100));
    assert_eq!(column(&gateway.list("/v1/grants?kind=refund").await, "reason"), ["Outage", "Outage"]);
}

#[tokio::test]
async fn a_part_of_a_call_is_refunded_until_the_end_of_a_day_in_the_books_zone() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, BOOKS).await;
    let console = Reader::console(&gateway).await;
    let call = format!("usage/{}", gateway.get(&customer, "/a").await.transaction_id());
    let first = console.open(&call).await.button("Refund");
    let refused = console.confirm(&first.with("credits", "11").with("reason", "Slow")).await;
    let form = refused.button("Refund");
    assert_eq!((refused.answer.status, form.value("reason")), (400, "Slow"));
    let refunded = console.confirm(&form.with("credits", "4").with("expires_at", "2999-01-31")).await;
    refunded.assert_shows(200, &["4 of 10 refunded on", "Refunded 4 ($0.04)"]);
    console.confirm(&first.with("credits", "4")).await.assert_shows(409, &["Nothing was changed."]);
    assert_fields(
        &gateway.list("/v1/grants?kind=refund").await[0],
        json!({"credits": 4, "reason": "Slow", "expires_at": "2999-01-31T15:00:00.000Z"}),
    );
}

#[tokio::test]
async fn without_books_the_pages_have_no_money() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    let (console, own) = (Browser::console(&gateway).await, format!("customers/{}", customer.id));
    for path in ["", "statements", &own] {
        let page = console.get(path).await;
        assert_shows(&page, 200, &["(UTC)"]);
        assert!(
            ["Revenue", "Money", "Paid", "Owed"].iter().all(|word| !page.text().contains(word)),
            "{path}"
        );
    }
    assert_shows(
        &console.post(&format!("{own}/grants"), "credits=1&amount=1").await,
        400,
        &["books.currency"],
    );
}
