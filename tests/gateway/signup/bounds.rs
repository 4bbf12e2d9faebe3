//! How much a stranger can have stored or sent before an address is confirmed.

use super::*;

on_each_store!(
    an_ip_address_gets_its_sign_ups_a_day_even_in_a_race,
    an_address_gets_five_links_an_hour,
    a_mailbox_gets_thirty_links_a_day,
    the_gateway_takes_ten_thousand_sign_ups_a_day,
);

const LET_TIME_PASS: &str = "UPDATE counters SET expires_at = 1";

fn from_address(gateway: &Gateway, address: &str) -> Browser {
    Browser::stranger(gateway).with_header("X-Forwarded-For", address)
}

async fn an_ip_address_gets_its_sign_ups_a_day_even_in_a_race(store: Store) {
    let (mut gateway, _upstream) = start(store, "signup.per_address = 3").await;
    // One subscriber has a whole /64.
    let ask = async |gateway: &Gateway, network: u8, host: u8| {
        let browser = from_address(gateway, &format!("2001:db8:{network}::{host}"));
        ask_to_sign_up(&browser, &format!("owner-{network}-{host}@example.com")).await
    };
    let pages = join_all((0..8).map(|host| ask(&gateway, 1, host))).await;
    let mut statuses = Vec::from_iter(pages.iter().map(|page| page.status));
    statuses.sort_unstable();
    assert_eq!(statuses, [303, 303, 303, 429, 429, 429, 429, 429]);
    assert_eq!((mails(&gateway).await.len(), gateway.database.count("signups").await), (3, 3));

    gateway.restart().await;
    assert_eq!((ask(&gateway, 1, 9).await.status, ask(&gateway, 2, 9).await.status), (429, 303));
    gateway.database.execute(LET_TIME_PASS).await;
    assert_eq!(ask(&gateway, 1, 9).await.status, 303);
}

#[tokio::test]
async fn a_forwarded_address_counts_only_from_a_trusted_proxy() {
    let (gateway, _upstream) =
        start(Store::Sqlite, "signup.per_address = 1\nserver.trusted_proxies = []").await;
    for (address, status) in [("192.0.2.1", 303), ("192.0.2.2", 429)] {
        assert_eq!(ask_to_sign_up(&from_address(&gateway, address), OWNER).await.status, status);
    }
}

async fn an_address_gets_five_links_an_hour(store: Store) {
    let (gateway, _upstream) = start(store, "").await;
    for host in 0..8 {
        let browser = from_address(&gateway, &format!("192.0.2.{host}"));
        assert_eq!(ask_to_sign_up(&browser, [OWNER, "OWNER@example.com"][host % 2]).await.status, 303);
    }
    let (browser, sent) = (Browser::stranger(&gateway), mails(&gateway).await);
    assert_eq!((sent.len(), gateway.database.count("signups").await), (5, 5));
    // Whoever used the limit up has left the owner links that work.
    assert_eq!(confirm(&browser, &sent[0]).await.status, 200);

    gateway.database.execute(LET_TIME_PASS).await;
    for _ in 0..8 {
        assert_eq!(browser.submit("sign-in", &[("email", OWNER)]).await.status, 303);
    }
    assert_eq!(mails(&gateway).await.len(), 5);
}

async fn a_mailbox_gets_thirty_links_a_day(store: Store) {
    let (gateway, _upstream) = start(store, "").await;
    for tag in 0..33 {
        let browser = from_address(&gateway, &format!("192.0.2.{tag}"));
        assert_eq!(ask_to_sign_up(&browser, &format!("owner+{tag}@example.com")).await.status, 303);
    }
    assert_eq!((mails(&gateway).await.len(), gateway.database.count("signups").await), (30, 30));
}

async fn the_gateway_takes_ten_thousand_sign_ups_a_day(store: Store) {
    let (gateway, _upstream) = start(store, "").await;
    let ask = async |host: u8| {
        let browser = from_address(&gateway, &format!("192.0.2.{host}"));
        ask_to_sign_up(&browser, &format!("owner-{host}@example.com")).await.status
    };
    assert_eq!((ask(1).await, ask(2).await), (303, 303));
    // Only the count of all sign-ups has reached two.
    gateway.database.execute("UPDATE counters SET uses = 9999 WHERE uses = 2").await;
    assert_eq!(ask(3).await, 303);
    let counters = gateway.database.count("counters").await;
    assert_eq!(ask(4).await, 429);
    assert_eq!((mails(&gateway).await.len(), gateway.database.count("counters").await), (3, counters));
}

#[tokio::test]
async fn a_refused_form_or_an_unknown_address_starts_and_sends_nothing() {
    let (gateway, _upstream) = start(Store::Sqlite, "").await;
    let browser = Browser::stranger(&gateway);
    let reader = Reader::stranger(&gateway);
    let form = reader.open("signup").await.button("Sign up");
    let (long_name, long_address) = ("n".repeat(201), format!("{}@example.com", "o".repeat(65)));
    for (name, email) in [
        ("", OWNER),
        (&long_name, OWNER),
        ("Kiosks\r\nBcc: other@example.com", OWNER),
        ("Kiosks", ""),
        ("Kiosks", &long_address),
        ("Kiosks", "owner@example.com, other@example.com"),
        ("Kiosks", "owner@example.com\r\nBcc: other@example.com"),
        ("Kiosks", "Owner <owner@example.com>"),
    ] {
        let page = reader.send(&form.with("name", name).with("email", email)).await;
        assert_eq!((page.answer.status, page.invalid_fields().len()), (400, 1), "{name:?} {email:?}");
    }
    let elsewhere = browser.clone().with_header("Origin", "https://other.example");
    assert_eq!(ask_to_sign_up(&elsewhere, OWNER).await.status, 403);
    assert_eq!(browser.submit("sign-in", &[("email", OWNER)]).await.status, 303);

    assert_no_mail(&gateway).await;
    for table in ["signups", "counters", "audit"] {
        assert_eq!(gateway.database.count(table).await, 0, "{table}");
    }
}

#[tokio::test]
async fn what_has_expired_is_deleted() {
    let (mut gateway, _upstream) = start(Store::Sqlite, "").await;
    ask_to_sign_up(&Browser::stranger(&gateway), OWNER).await;
    only_mail(&gateway).await;
    gateway.database.execute(&format!("UPDATE signups SET expires_at = 1; {LET_TIME_PASS}")).await;
    gateway.restart().await;
    for table in ["signups", "counters"] {
        eventually("the rows to go", async || gateway.database.count(table).await == 0).await;
    }
}

#[tokio::test]
async fn customers_send_a_mailbox_ten_invitations_a_day() {
    let (gateway, _upstream) = start(Store::Sqlite, "").await;
    let (owner, customer) = sign_up(&gateway, OWNER).await;
    for tag in 0..11 {
        let email = format!("developer+{tag}@example.com");
        let page = owner.submit("team", &[("email", &email), ("role", "developer")]).await;
        assert_eq!(page.status, if tag < 10 { 303 } else { 429 }, "{tag}");
        assert_eq!(mails(&gateway).await.len(), usize::from(tag < 10), "{tag}");
        if tag < 10 {
            let id = text(&gateway.list(&customer.path("/users")).await[0]["id"]);
            assert_eq!(gateway.admin_delete(&format!("/v1/users/{id}")).await.status, 204);
        }
    }
    assert_eq!(gateway.list(&customer.path("/users")).await.len(), 1);
}
