//! The lists of calls and grants, their figures and their downloads.

use super::*;

on_each_store!(a_refund_and_a_grant_that_was_taken_back_show_in_their_lists);

const ROUTES: &str =
    "routes = [{ name = 'a', path = '/a', price = 10 }, { name = 'b', path = '/b', price = 7 }]";
const BYTE_ORDER_MARK: char = '\u{feff}';

async fn both_areas(gateway: &Gateway, customer: &Customer) -> [Reader; 2] {
    key_pages(gateway, customer).await.map(|(reader, _)| reader)
}

#[tokio::test]
async fn a_rare_error_is_counted_in_the_table_of_days() {
    let (gateway, upstream, _) = setup(Store::Sqlite, "").await;
    let customer = gateway.customer(20_000).await;
    upstream.once(Reply::status(500));
    for _ in 0..105 {
        join_all((0..20).map(|_| gateway.get(&customer, "/"))).await;
    }
    for reader in both_areas(&gateway, &customer).await {
        let page = reader.open("").await;
        page.assert_shows(200, &["Calls Error rate Mean latency Credits Refunded", "Total 2,100 <0.1% (1)"]);
        assert_eq!(page.rows("All figures by day").iter().filter(|day| day.contains("% (1)")).count(), 1);
    }
}

#[tokio::test]
async fn an_export_has_the_rows_that_the_form_describes_and_is_named_for_its_period() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, ROUTES).await;
    gateway.get(&customer, "/a").await;
    let wanted = gateway.get(&customer, "/b").await;
    let periods = [("2020-01-01T00:00", "2999-02-01T00:00"), ("2020-01-01", "2999-01-31")];
    for (reader, (from, to)) in both_areas(&gateway, &customer).await.iter().zip(periods) {
        let form = reader.open("usage?route=a").await.button("Export CSV");
        let file = reader.send(&form.with("route", "b").with("from", from).with("to", to)).await.answer;
        let rows = Vec::from_iter(file.text().lines().skip(1));
        assert!(matches!(rows[..], [row] if row.contains(wanted.transaction_id())), "{file:?}");
        let name = r#"attachment; filename="usage-2020-01-01-to-2999-01-31.csv""#;
        assert_eq!(file.header("content-disposition"), Some(name));
    }
}

#[tokio::test]
async fn a_download_has_one_byte_order_mark_before_what_the_api_gives() {
    let (gateway, _upstream, _) = setup(Store::Sqlite, "").await;
    let customer = gateway.customer_from(json!({"name": "한빛 키오스크", "credits": 100})).await;
    gateway.get(&customer, "/").await;
    let [console, portal] = both_areas(&gateway, &customer).await;
    let statements = "statements.csv?from=2020-01-01&to=2020-01-31";
    for path in ["usage.csv", statements, "statements.csv"] {
        let of_api = gateway.admin_get(&format!("/v1/{path}")).await;
        assert!(!of_api.text().contains(BYTE_ORDER_MARK), "{path}");
        assert_eq!(console.open(path).await.html(), format!("{BYTE_ORDER_MARK}{}", of_api.text()));
    }
    assert!(console.open("statements.csv").await.html().contains("한빛 키오스크"));
    let name = r#"attachment; filename="statements-2020-01-01-to-2020-01-31.csv""#;
    assert_eq!(console.open(statements).await.answer.header("content-disposition"), Some(name));
    assert_eq!(portal.open("usage.csv").await.html().rfind(BYTE_ORDER_MARK), Some(0));
}

#[tokio::test]
async fn a_filter_keeps_a_route_that_was_renamed() {
    let (mut gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    gateway.get(&customer, "/old").await;
    gateway.reconfigure(ROUTES);
    crate::reload::hang_up(&mut gateway.process, "reloaded").await;
    gateway.get(&customer, "/a").await;
    for reader in both_areas(&gateway, &customer).await {
        let form = reader.open("usage?route=any").await.button("Filter");
        let rows = reader.send(&form).await.rows("Calls");
        assert!(
            form.value("route") == "any" && matches!(&rows[..], [row] if row.contains("/old")),
            "{rows:?}"
        );
    }
}

async fn a_refund_and_a_grant_that_was_taken_back_show_in_their_lists(store: Store) {
    let (gateway, _upstream, customer) = setup(store, "").await;
    let call = format!("/console/usage/{}", gateway.get(&customer, "/").await.transaction_id());
    let [console, portal] = both_areas(&gateway, &customer).await;
    let form = console.open(&call).await.button("Refund").with("credits", "4").with("reason", "Slow");
    let refunded = console.confirm(&form).await;
    refunded.assert_shows(200, &["4 of 10 refunded on", "Reason: Slow"]);
    let grant = console.open(&refunded.link("See the refund's grant").unwrap()).await;
    assert_eq!(grant.link("Refund"), Some(call));

    let mistake = text(&gateway.grant(&customer, 30).await["id"]);
    let form = console.open(&format!("grants/{mistake}")).await.button("Take back");
    let own = console.send(&form.with("reason", "Wrong customer")).await;
    assert_eq!(own.notice().unwrap(), "Credits taken back from “Acme”: 30.");
    let rows = own.rows("Grants");
    assert!(rows[0].contains("Taken back: Wrong customer") && rows[1].contains("Slow"), "{rows:?}");
    let stored = gateway.grants(&customer).await.into_iter().find(|grant| grant["id"] == mistake).unwrap();
    assert!(
        stored["withdrawn_at"].is_string() && stored["withdrawal_reason"] == "Wrong customer",
        "{stored}"
    );

    for reader in [&console, &portal] {
        assert!(reader.open("usage").await.rows("Calls")[0].contains("4 refunded"));
    }
    let home = portal.open("").await;
    home.assert_shows(200, &["Taken back"]);
    home.assert_lacks(&["Wrong customer", "Slow"]);
}
