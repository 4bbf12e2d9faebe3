//! Mailed links: who gets one, and what uses it up.

use super::*;

on_each_store!(
    a_known_address_gets_the_same_answer_and_a_link_at_its_stored_spelling,
    one_address_signs_in_to_each_of_its_customers,
    opening_a_link_never_uses_it_up,
);

async fn a_known_address_gets_the_same_answer_and_a_link_at_its_stored_spelling(store: Store) {
    const TYPED: &str = "OWNER+other@example.com";
    let (gateway, _upstream) = start(store, "").await;
    let browser = Browser::stranger(&gateway);
    let reader = Reader::stranger(&gateway);
    let ask = async || {
        let sign_up = reader.open("signup").await.button("Sign up").with("name", "Kiosks");
        let mut pages = Vec::new();
        for form in [sign_up, reader.open("").await.button("Mail me a link")] {
            let mut page = reader.send(&form.with("email", TYPED)).await;
            page.assert_shows(200, &["Check your mail.", TYPED]);
            page.answer.headers.remove("date");
            pages.push((page.words(), page.address, page.answer.headers));
        }
        pages
    };
    let while_unknown = ask().await;
    assert_eq!(only_mail(&gateway).await.to(), TYPED);

    sign_up(&gateway, "Owner+api@example.com").await;
    assert_eq!(ask().await, while_unknown);
    let mails = mails(&gateway).await;
    assert_eq!(Vec::from_iter(mails.iter().map(Mail::to)), ["Owner+api@example.com"; 2]);
    for mail in mails {
        assert!(is_signed_in(&browser.clone().sign_in("ticket", &mail.ticket("sign-in")).await).await);
    }
    assert_eq!(gateway.list("/v1/customers").await.len(), 1);
}

async fn one_address_signs_in_to_each_of_its_customers(store: Store) {
    let (gateway, _upstream) = start(store, "").await;
    sign_up(&gateway, OWNER).await;
    let (acme, farms) = (gateway.customer(100).await, gateway.customer_from(json!({"name": "Farms"})).await);
    join(&gateway, &acme, OWNER, "developer").await;
    // Another spelling may be another person.
    join(&gateway, &farms, "owner+farms@example.com", "owner").await;

    Browser::stranger(&gateway).submit("sign-in", &[("email", OWNER)]).await;
    let mut reached = Vec::new();
    for mail in mails(&gateway).await {
        for ticket in mail.tickets("sign-in") {
            let home = Browser::stranger(&gateway).sign_in("ticket", &ticket).await.get("").await;
            let names = ["Kiosks", "Acme", "Farms"].into_iter().filter(|name| home.text().contains(name));
            reached.extend(names.map(|name| format!("{name} by {}", mail.to())));
        }
    }
    reached.sort();
    assert_eq!(
        reached,
        ["Acme by owner@example.com", "Farms by owner+farms@example.com", "Kiosks by owner@example.com"]
    );
}

async fn opening_a_link_never_uses_it_up(store: Store) {
    let (gateway, _upstream) = start(store, "").await;
    let (browser, customer) = (Browser::stranger(&gateway), gateway.customer(100).await);
    ask_to_sign_up(&browser, OWNER).await;
    let confirmation = only_mail(&gateway).await;
    let (_, invitation) = invite(&gateway, &customer, DEVELOPER, "developer").await;

    for (page, mail, status) in [("confirm", confirmation, 200), ("sign-in", invitation, 303)] {
        let accepted = async || gateway.database.count("users WHERE accepted_at IS NOT NULL").await;
        let (form, before) = (format!("ticket={}", mail.ticket(page)), accepted().await);
        for method in [Method::HEAD, Method::GET, Method::GET] {
            let opened = gateway.anonymous(method, &format!("/_paystile/{page}?{form}")).fetch().await;
            assert_eq!((opened.status, opened.header("set-cookie")), (200, None), "{page}");
        }
        assert_eq!(accepted().await, before, "{page}");

        let presses = join_all((0..5).map(|_| browser.post(page, &form))).await;
        let mut statuses = Vec::from_iter(presses.iter().map(|answer| answer.status));
        statuses.sort_unstable();
        assert_eq!((statuses, accepted().await), (vec![status, 401, 401, 401, 401], before + 1), "{page}");
        assert_eq!(browser.get(&format!("{page}?{form}")).await.status, 401, "{page}");
    }
}

#[tokio::test]
async fn a_link_works_only_on_its_own_page_and_until_it_expires() {
    let (gateway, _upstream) = start(Store::Sqlite, "").await;
    let (browser, customer) = (Browser::stranger(&gateway), gateway.customer(100).await);
    ask_to_sign_up(&browser, OWNER).await;
    let confirmation = only_mail(&gateway).await.ticket("confirm");
    let invitation = invite(&gateway, &customer, DEVELOPER, "developer").await.1.ticket("sign-in");
    let press = async |page, ticket: &str| browser.submit(page, &[("ticket", ticket)]).await.status;
    assert_eq!((press("sign-in", &confirmation).await, press("confirm", &invitation).await), (401, 401));

    gateway.database.execute("UPDATE signups SET expires_at = 1; UPDATE sign_ins SET expires_at = 1").await;
    assert_eq!((press("confirm", &confirmation).await, press("sign-in", &invitation).await), (401, 401));
}

#[tokio::test]
async fn signing_out_ends_a_copy_of_the_cookie_too() {
    let (gateway, _upstream) = start(Store::Sqlite, "").await;
    let (browser, _) = sign_up(&gateway, OWNER).await;
    assert!(is_signed_in(&browser).await);
    assert_eq!(browser.post("sign-out", "").await.status, 303);
    assert!(!is_signed_in(&browser).await);
}

#[tokio::test]
async fn the_host_of_a_request_never_reaches_a_link() {
    let (gateway, _upstream) = start(Store::Sqlite, "").await;
    let browser = Browser::stranger(&gateway).with_header("Host", "other.example");
    ask_to_sign_up(&browser.with_header("X-Forwarded-Host", "other.example"), OWNER).await;
    let mail = only_mail(&gateway).await;
    assert!(mail.body.contains(PUBLIC_URL) && !mail.body.contains("other.example"), "{mail:?}");
}

#[tokio::test]
async fn a_user_who_was_invited_before_mail_was_set_up_can_ask_for_a_link() {
    let (mut gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    gateway.admin_post(&customer.path("/users"), json!({"email": OWNER})).await.json(201);
    gateway.reconfigure(&format!("{CONFIG}\n{FOLDER}"));
    crate::reload::hang_up(&mut gateway.process, "reloaded").await;
    // Adding [mail] needs a restart, and [signup] waits for it.
    assert_eq!(Browser::stranger(&gateway).get("signup").await.status, 404);

    gateway.restart().await;
    let browser = Browser::stranger(&gateway);
    browser.submit("sign-in", &[("email", OWNER)]).await;
    assert!(
        is_signed_in(&browser.sign_in("ticket", &only_mail(&gateway).await.ticket("sign-in")).await).await
    );
}
