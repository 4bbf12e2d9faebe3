//! What the portal tells a customer of prices, credits and mistakes.

use super::*;

#[tokio::test]
async fn the_korean_portal_has_no_codes_or_plan_names() {
    let config = "plans.pro_v2.title = '프로'
        stripe.webhook_secret = 'whsec_for_tests'
        stripe.packs = [{ payment_link_id = 'plink_1', url = 'https://buy.example/a', credits = 10000 }]";
    let (gateway, _upstream, _) = setup(Store::Sqlite, config).await;
    for (plan, title) in [("default", "기본"), ("pro_v2", "프로")] {
        let customer = gateway.customer_from(json!({"name": "한빛", "plan": plan, "credits": 10})).await;
        let calls = [gateway.get(&customer, "/").await, gateway.get(&customer, "/").await];
        let [served, refused] = calls.map(|call| format!("usage/{}", call.transaction_id()));
        let portal = Reader::portal(&gateway, &customer.key).await;
        portal.open("?lang=ko").await.assert_shows(200, &[title, "10,000"]);
        for path in ["", "prices", "keys", "usage", &served, &refused] {
            let page = portal.open(path).await;
            page.assert_shows(200, &[]);
            page.assert_lacks(&["credits", "default", "Standard", "pro_v2", "Opening", "refused"]);
        }
    }
}

#[tokio::test]
async fn a_mistyped_address_gives_a_browser_a_page_and_a_program_a_problem() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    for reader in [Reader::stranger(&gateway), Reader::portal(&gateway, &customer.key).await] {
        reader
            .open("kyes")
            .await
            .assert_shows(404, &["There is nothing at this address.", "Back to the start"]);
        reader.open("kyes?lang=ko").await.assert_shows(404, &["찾을 수 없습니다."]);
    }
    for path in ["/_paystile/kyes", "/_paystile/v1/nothing"] {
        gateway.get(&customer, path).await.assert_problem(404, "not_found");
    }
}

#[tokio::test]
async fn prices_name_their_units_and_the_fallback() {
    let config = r#"routes = [{ name = "speak", path = "/speak", price = 1, metered = { max = 500, fallback = 50, units = [
        { name = "characters", json = "/characters", credits = 1, per = 100 },
        { json = "/usage/total_tokens", credits = 3, per = 1000 },
    ] } }]"#;
    let (gateway, _upstream, customer) = setup(Store::Sqlite, config).await;
    let page = Reader::portal(&gateway, &customer.key).await.open("prices").await;
    page.assert_shows(
        200,
        &["characters", "3 per 1,000", "tokens", "at most 500", "50 if the response has no counts"],
    );
    page.assert_lacks(&["/usage/total_tokens"]);
}

#[tokio::test]
async fn without_packs_the_link_of_a_402_says_whom_to_ask() {
    for (config, whom) in [
        ("", "ask whoever gave you this account"),
        ("brand.support_email = 'help@example.com'", "write to help@example.com"),
    ] {
        let (gateway, _upstream, _) = setup(Store::Sqlite, config).await;
        let customer = gateway.customer(0).await;
        let link = text(
            &gateway.get(&customer, "/").await.assert_problem(402, "insufficient_credits")["top_up_url"],
        );
        let page = Reader::portal(&gateway, &customer.key)
            .await
            .open(&link[link.find("/_paystile").unwrap()..])
            .await;
        page.assert_shows(200, &[whom, &customer.id]);
    }
}

#[tokio::test]
async fn a_plans_page_may_load_its_images() {
    let config = "plans.pro.page = '![A map](https://images.example.com/map.png)'";
    let (gateway, _upstream, _) = setup(Store::Sqlite, config).await;
    gateway.customer_from(json!({"name": "Acme", "plan": "pro", "invite_code": "0042"})).await;
    let page = Reader::stranger(&gateway).open("join?code=0042").await;
    assert!(page.html().contains(r#"<img src="https://images.example.com/map.png""#), "{}", page.html());
    let mut rules = page.answer.header("content-security-policy").unwrap().split("; ");
    assert!(rules.any(|rule| rule.starts_with("img-src ") && rule.contains(" https:")));
}
