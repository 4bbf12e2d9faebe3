//! What a mail may hold, and what happens when it cannot be sent.

use std::fs;

use tokio::net::TcpListener;

use super::*;

on_each_store!(mail_that_fails_needs_attention_and_can_be_sent_again);

pub async fn start_with_server(store: Store, upstream: &Upstream, address: &str) -> Gateway {
    let smtp = format!("mail.smtp = 'smtp://{}'", address.trim_start_matches("http://"));
    Gateway::builder(&upstream.url).store(store).config(CONFIG).config(&smtp).start().await
}

pub async fn failed_mail(gateway: &Gateway) -> Value {
    let find =
        async || gateway.list("/v1/mail-deliveries").await.into_iter().find(|mail| mail["failures"] != 0);
    wait_for("a mail to fail", find).await
}

#[tokio::test]
async fn what_a_user_typed_stays_text() {
    const NAME: &str = "<b>{ $link }</b>\", other@example.com =?utf-8?q?=0D=0ABcc:_x?=";
    let (gateway, _upstream) = start(Store::Sqlite, "").await;
    let browser = Browser::stranger(&gateway);
    browser.submit("signup", &[("name", NAME), ("email", OWNER)]).await;
    let confirmation = only_mail(&gateway).await;
    // Anybody can send this mail to anybody, so it has none of their words.
    assert!(!format!("{confirmation:?}").contains("other@"), "{confirmation:?}");
    let button = browser.get(&format!("confirm?ticket={}", confirmation.ticket("confirm"))).await;
    let owner = browser.clone().with_session(&confirm(&browser, &confirmation).await);
    for page in [button, owner.get("").await] {
        assert!(
            page.text().contains("&lt;b&gt;{ $link }") && !page.text().contains("<b>{"),
            "{}",
            page.text()
        );
    }

    owner.submit("team", &[("email", DEVELOPER), ("role", "developer")]).await;
    let invitation = only_mail(&gateway).await;
    browser.submit("sign-in", &[("email", OWNER)]).await;
    let names = |mail: &Mail| Vec::from_iter(mail.headers.iter().map(|header| header.0.clone()));
    for (mail, reader) in [(invitation, DEVELOPER), (only_mail(&gateway).await, OWNER)] {
        assert_eq!((mail.to(), names(&mail)), (reader, names(&confirmation)));
        assert!(mail.header("content-type").starts_with("text/plain"), "{mail:?}");
        assert!(!mail.header("subject").contains("=?utf-8?q?=0D"), "{mail:?}");
        assert!(mail.body.contains(NAME) && mail.tickets("sign-in").len() == 1, "{mail:?}");
    }
}

#[tokio::test]
async fn a_mail_server_that_never_answers_delays_nothing_else() {
    let (upstream, server) = (Upstream::start().await, TcpListener::bind("127.0.0.1:0").await.unwrap());
    let gateway =
        start_with_server(Store::Sqlite, &upstream, &server.local_addr().unwrap().to_string()).await;
    let browser = Browser::stranger(&gateway);
    assert_eq!(ask_to_sign_up(&browser, OWNER).await.status, 303);
    let _ungreeted = within_patience("the gateway to connect", server.accept()).await.unwrap();

    assert_eq!(ask_to_sign_up(&browser, DEVELOPER).await.status, 303);
    let customer = gateway.customer_from(json!({"name": "Acme", "email": OWNER, "credits": 10})).await;
    gateway.admin_post(&customer.path("/users"), json!({"email": DEVELOPER})).await.json(201);
    assert_eq!(gateway.get(&customer, "/").await.receipt(), (200, 10, 0));
    assert_eq!(gateway.admin_get("/readyz").await.status, 200);
    // All that was done before the first attempt had ended.
    assert_eq!(column(&gateway.list("/v1/mail-deliveries").await, "failures"), [0; 4]);
}

async fn mail_that_fails_needs_attention_and_can_be_sent_again(store: Store) {
    let (upstream, server) = (Upstream::start().await, DeadPort::refusing());
    let mut gateway = start_with_server(store, &upstream, &server.url).await;
    assert_eq!(ask_to_sign_up(&Browser::stranger(&gateway), OWNER).await.status, 303);
    let failed = failed_mail(&gateway).await;
    assert_fields(&failed, json!({"type": "mail.confirmation", "status": "failing", "customer_id": null}));
    let (id, error) = (text(&failed["id"]), text(&failed["last_error"]));
    assert!(error.to_lowercase().contains("refused"), "{error}");
    assert!(gateway.metric("paystile_mail_attempts_total", &[("result", "failed")]).await > 0);

    let console = Browser::console(&gateway).await;
    let attention = console.get("attention").await;
    assert!(attention.text().contains(&format!("/console/attention/mail/{id}")), "{}", attention.text());
    assert_eq!(console.post(&format!("attention/mail/{id}"), "").await.status, 303);
    let resend = format!("/v1/mail-deliveries/{id}/resend");
    let mut shown = vec![attention, gateway.admin(Method::POST, &resend).fetch().await];
    for path in ["/v1/mail-deliveries", "/v1/webhook-deliveries", "/v1/audit"] {
        shown.push(gateway.admin_get(path).await);
    }
    for answer in shown {
        assert!(answer.status < 300 && !answer.text().contains("pst_"), "{answer:?}");
    }
    assert!(!gateway.process.stderr().contains("pst_"));
    // The webhooks' routes do not reach mail.
    let as_webhook = gateway.admin(Method::POST, &resend.replace("mail", "webhook")).fetch().await;
    as_webhook.assert_problem(404, "not_found");

    gateway.stop().await;
    let repaired = Gateway::builder(&upstream.url).config(CONFIG).config(FOLDER);
    let gateway = repaired.start_on(gateway.database.clone()).await;
    // It is gone already if it was due.
    assert!(matches!(gateway.admin(Method::POST, &resend).fetch().await.status, 202 | 404));
    assert_eq!(confirm(&Browser::stranger(&gateway), &only_mail(&gateway).await).await.status, 200);
    assert_eq!(gateway.metric("paystile_mail_attempts_total", &[("result", "sent")]).await, 1);
    gateway.admin(Method::POST, &resend).fetch().await.assert_problem(404, "not_found");
}

#[tokio::test]
async fn a_link_that_was_sent_is_in_no_answer_log_or_file_of_the_database() {
    let (gateway, _upstream) = start(Store::Sqlite, "").await;
    let (browser, customer) = (Browser::stranger(&gateway), gateway.customer(100).await);
    let mut shown = vec![ask_to_sign_up(&browser, OWNER).await.body];
    let confirmation = only_mail(&gateway).await.ticket("confirm");
    shown.push(gateway.admin_post(&customer.path("/users"), json!({"email": DEVELOPER})).await.body);
    let invitation = only_mail(&gateway).await.ticket("sign-in");
    assert_eq!(browser.get(&format!("confirm?ticket={confirmation}")).await.status, 200);
    assert_eq!(browser.get(&format!("sign-in?ticket={invitation}")).await.status, 200);

    for path in [customer.path("/users").as_str(), "/v1/audit", "/v1/usage"] {
        shown.push(gateway.admin_get(path).await.json(200).to_string().into());
    }
    shown.push(Browser::console(&gateway).await.get(&format!("customers/{}", customer.id)).await.body);
    shown.extend([gateway.process.stdout().into(), gateway.process.stderr().into()]);
    shown.extend(["", "-wal"].map(|suffix| fs::read(gateway.database.file(suffix)).unwrap()));
    for (place, bytes) in shown.iter().enumerate() {
        let text = String::from_utf8_lossy(bytes);
        assert!(!text.contains(&confirmation) && !text.contains(&invitation), "in place {place}");
    }
}
