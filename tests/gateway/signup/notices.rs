//! Mail about a balance or a payment.

use super::*;
use crate::payments::{STRIPE, event, send};

on_each_store!(each_owner_hears_of_the_balance_and_a_payment_in_their_language);

const KOREAN_OWNER: &str = "korean-owner@example.com";

/// The English owner's body and the Korean owner's. Nobody else may have got one.
async fn to_both_owners(gateway: &Gateway) -> [String; 2] {
    let mut mails = mails(gateway).await;
    mails.sort_by_key(|mail| mail.to() != OWNER);
    let readers = Vec::from_iter(mails.iter().map(|mail| (mail.to(), is_korean(&mail.body))));
    assert_eq!(readers, [(OWNER, false), (KOREAN_OWNER, true)]);
    for mail in &mails {
        assert!(mail.body.contains("Kiosks") && !mail.body.contains("ticket="), "{mail:?}");
    }
    [0, 1].map(|reader| mails[reader].body.clone())
}

async fn each_owner_hears_of_the_balance_and_a_payment_in_their_language(store: Store) {
    let (gateway, _upstream) = start(store, STRIPE).await;
    let korean = Browser::stranger(&gateway).with_header("Accept-Language", "ko");
    let (_, customer) = sign_up_with(korean, &gateway, KOREAN_OWNER).await;
    join(&gateway, &customer, OWNER, "owner").await;
    join(&gateway, &customer, DEVELOPER, "developer").await;
    invite(&gateway, &customer, "invited@example.com", "owner").await;

    assert_eq!(gateway.get(&customer, "/").await.receipt(), (200, 10, 20));
    assert_no_mail(&gateway).await;
    assert_eq!(gateway.get(&customer, "/").await.receipt(), (200, 10, 10));
    let low = to_both_owners(&gateway).await;
    assert!(low[0].contains("Credits left: 10.") && low[1].contains("10개 남았습니다"), "{low:?}");

    assert_eq!(gateway.get(&customer, "/").await.receipt(), (200, 10, 0));
    let empty = to_both_owners(&gateway).await;
    assert!(empty[0].contains("no credits left") && empty[1].contains("남은 크레딧이 없어"), "{empty:?}");
    let buy_link = format!("https://buy.example/a?locale=ko&client_reference_id={}", customer.id);
    assert!(low.iter().chain(&empty).all(|body| body.contains(&buy_link)), "{low:?} {empty:?}");
    assert_eq!(gateway.get(&customer, "/").await.status, 402);
    assert_no_mail(&gateway).await;

    for result in ["granted", "repeated"] {
        assert_eq!(send(&gateway, &event("cs_1", &customer.id)).await, result);
    }
    let paid = to_both_owners(&gateway).await;
    assert!(paid.iter().all(|body| body.contains("500") && body.contains("5.00")), "{paid:?}");
}

#[tokio::test]
async fn a_customer_with_no_owner_is_told_at_its_contact_address_five_times_a_day() {
    let (gateway, _upstream) = start(Store::Sqlite, "mail.language = 'ko'").await;
    let without_address = gateway.customer(10).await;
    assert_eq!(gateway.get(&without_address, "/").await.receipt(), (200, 10, 0));
    let customer = gateway.customer_from(json!({"name": "Acme", "email": "accounts@example.com"})).await;
    for _ in 0..7 {
        gateway.grant(&customer, 10).await;
        assert_eq!(gateway.get(&customer, "/").await.receipt(), (200, 10, 0));
    }
    let mails = mails(&gateway).await;
    let readers = Vec::from_iter(mails.iter().map(|mail| (mail.to(), is_korean(&mail.body))));
    assert_eq!(readers, [("accounts@example.com", true); 5]);
}

#[tokio::test]
async fn links_and_invitations_come_in_the_readers_language() {
    let (gateway, _upstream) = start(Store::Sqlite, "").await;
    let customer = gateway.customer(100).await;
    for (language, in_korean) in [("ko", true), ("en", false)] {
        let browser = Browser::stranger(&gateway).with_header("Accept-Language", language);
        let email = format!("{language}@example.com");
        ask_to_sign_up(&browser, &email).await;
        gateway
            .admin_post(&customer.path("/users"), json!({"email": email, "language": language}))
            .await
            .json(201);
        browser.submit("sign-in", &[("email", &email)]).await;
        assert_eq!(
            Vec::from_iter(mails(&gateway).await.iter().map(|mail| is_korean(&mail.body))),
            [in_korean; 3]
        );
    }
}
