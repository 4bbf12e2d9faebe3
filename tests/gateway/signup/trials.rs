//! What a confirmation makes, and that a mailbox gets one trial.

use jiff::{SignedDuration, Timestamp};

use super::*;

on_each_store!(
    the_account_and_its_trial_exist_once_the_address_is_confirmed,
    an_erased_mailbox_gets_an_account_but_no_second_trial,
    an_erased_mailbox_gets_no_second_account_on_a_plan_with_an_allowance,
    a_contact_address_is_no_user,
    an_invitation_counts_only_once_it_is_accepted,
);

async fn the_account_and_its_trial_exist_once_the_address_is_confirmed(store: Store) {
    let (gateway, _upstream) = start(store, "").await;
    let browser = Browser::stranger(&gateway);
    assert_eq!(ask_to_sign_up(&browser, OWNER).await.status, 303);
    let mail = only_mail(&gateway).await;
    assert_eq!(mail.to(), OWNER);
    assert!(mail.body.contains(&format!("{PUBLIC_URL}/_paystile/confirm?ticket=")), "{mail:?}");
    assert_eq!(gateway.list("/v1/customers").await.len(), 0);

    let reader = Reader::stranger(&gateway);
    let button = reader.open(&format!("confirm?ticket={}", mail.ticket("confirm"))).await.form("/confirm");
    let welcome = reader.send(&button).await;
    let [account] = gateway.list("/v1/customers").await.try_into().unwrap();
    assert_fields(&account, json!({"name": "Kiosks", "email": OWNER, "plan": "trial", "balance": 30}));
    let customer = newest_key(&gateway, &text(&account["id"]), &welcome.answer).await;
    welcome.assert_shows(200, &["curl ", &customer.key, PUBLIC_URL]);
    assert_eq!(reader.send(&button).await.secret(), welcome.secret());
    reader.open("keys").await.assert_shows(200, &["Kiosks", "Sign out"]);
    assert_eq!(gateway.get(&customer, "/").await.receipt(), (200, 10, 20));

    let [trial] = gateway.grants(&customer).await.try_into().unwrap();
    let lasts = text(&trial["expires_at"]).parse::<Timestamp>().unwrap().duration_since(Timestamp::now());
    assert!((lasts - SignedDuration::from_hours(30 * 24)).abs() < SignedDuration::from_hours(1), "{trial}");
    let [owner] = gateway.list(&customer.path("/users")).await.try_into().unwrap();
    assert_fields(&owner, json!({"email": OWNER, "role": "owner"}));
    assert_eq!(column(&gateway.list(&customer.path("/keys")).await, "can_manage"), [false]);
    gateway.verify().await.success();
}

/// The first node's folder must get the mail of all.
async fn race_twenty_confirmations(nodes: &[&Gateway]) {
    let browsers = Vec::from_iter(nodes.iter().cycle().take(20).map(|node| Browser::stranger(node)));
    for (number, browser) in browsers.iter().enumerate() {
        let spelling = match number % 4 {
            0 => format!("owner+{number}@example.com"),
            1 => format!("Owner+{number}@Example.com"),
            2 if number < 12 => "OWNER@EXAMPLE.COM".to_owned(),
            _ => format!("oWNER+a+{number}@example.COM"),
        };
        assert_eq!(ask_to_sign_up(browser, &spelling).await.status, 303);
    }
    let mails = mails(nodes[0]).await;
    assert_eq!(mails.len(), 20);

    let pages = join_all(browsers.iter().zip(&mails).map(|(browser, mail)| confirm(browser, mail))).await;
    let (winners, losers): (Vec<_>, Vec<_>) = pages.iter().partition(|page| page.status == 200);
    assert_eq!(winners.len(), 1);
    for loser in losers {
        assert_eq!((loser.status, loser.header("set-cookie")), (409, None), "{loser:?}");
    }
    for node in nodes {
        assert_eq!(column(&node.list("/v1/customers").await, "balance"), [30]);
        assert_eq!(column(&node.list("/v1/grants").await, "credits"), [30]);
    }
    for table in ["users", "keys"] {
        assert_eq!(nodes[0].database.count(table).await, 1, "{table}");
    }
    nodes[0].verify().await.success();
}

#[tokio::test]
async fn twenty_racing_confirmations_make_one_customer_and_one_trial() {
    let (gateway, _upstream) = start(Store::Sqlite, "").await;
    race_twenty_confirmations(&[&gateway]).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn twenty_racing_confirmations_on_two_nodes_make_one_customer_and_one_trial() {
    let (first, upstream) = start(Store::Postgres, "").await;
    let folder = format!("mail.folder = {:?}", first.directory().join("mail").to_str().unwrap());
    let second = Gateway::builder(&upstream.url).config(CONFIG).config(&folder);
    race_twenty_confirmations(&[&first, &second.start_on(first.database.clone()).await]).await;
}

async fn an_erased_mailbox_gets_an_account_but_no_second_trial(store: Store) {
    let (gateway, _upstream) = start(store, "").await;
    let (browser, first) = sign_up(&gateway, OWNER).await;
    assert_eq!(gateway.admin_delete(&first.path("")).await.status, 204);
    assert!(!is_signed_in(&browser).await);

    let (_, second) = sign_up(&gateway, "Owner+again@example.com").await;
    assert_ne!(second.id, first.id);
    assert_eq!((gateway.balance(&second).await, gateway.grants(&second).await.len()), (0, 0));
    assert_eq!(gateway.get(&second, "/").await.status, 402);
    gateway.verify().await.success();
}

async fn an_erased_mailbox_gets_no_second_account_on_a_plan_with_an_allowance(store: Store) {
    let (gateway, _upstream) = start(store, "plans.trial.allowance = { credits = 70, every = 'day' }").await;
    let (_, first) = sign_up(&gateway, OWNER).await;
    assert_eq!(gateway.admin_delete(&first.path("")).await.status, 204);

    let browser = Browser::stranger(&gateway);
    assert_eq!(ask_to_sign_up(&browser, "Owner+again@example.com").await.status, 303);
    let refused = confirm(&browser, &only_mail(&gateway).await).await;
    assert!(refused.status == 409 && refused.text().contains("has had its trial"), "{refused:?}");
    assert_eq!(gateway.list("/v1/customers").await.len(), 0);
}

async fn a_contact_address_is_no_user(store: Store) {
    let (gateway, _upstream) = start(store, "").await;
    let known = gateway.customer_from(json!({"name": "Acme", "email": OWNER, "credits": 500})).await;
    assert_eq!(Browser::stranger(&gateway).submit("sign-in", &[("email", OWNER)]).await.status, 303);
    assert_no_mail(&gateway).await;

    let (browser, own) = sign_up(&gateway, OWNER).await;
    assert_eq!((gateway.balance(&own).await, gateway.balance(&known).await), (30, 500));
    assert!(!browser.get("").await.text().contains("Acme"));
    assert_eq!(gateway.list(&known.path("/users")).await.len(), 0);
}

async fn an_invitation_counts_only_once_it_is_accepted(store: Store) {
    let (gateway, _upstream) = start(store, "").await;
    let inviter = gateway.customer(100).await;
    invite(&gateway, &inviter, OWNER, "owner").await;
    let (_, own) = sign_up(&gateway, OWNER).await;
    assert_eq!(gateway.balance(&own).await, 30);
    let browser = Browser::stranger(&gateway);
    browser.submit("sign-in", &[("email", OWNER)]).await;
    let mail = only_mail(&gateway).await;
    assert!(mail.tickets("sign-in").len() == 1 && !mail.body.contains("Acme"), "{mail:?}");
    assert_eq!(column(&gateway.list(&inviter.path("/users")).await, "accepted_at"), [Value::Null]);

    join(&gateway, &inviter, DEVELOPER, "developer").await;
    ask_to_sign_up(&browser, DEVELOPER).await;
    let mail = only_mail(&gateway).await;
    assert_eq!((mail.tickets("sign-in").len(), mail.tickets("confirm").len()), (1, 0));
}

#[tokio::test]
async fn the_pricing_page_shows_anybody_the_plans_prices_and_the_packs() {
    let config = format!("plans.trial.prices.any = 7531\n{}", crate::payments::STRIPE);
    let (gateway, _upstream) = start(Store::Sqlite, &config).await;
    let page = Browser::stranger(&gateway).get("pricing").await;
    for part in ["7,531", "$5", "/_paystile/signup"] {
        assert!(page.status == 200 && page.text().contains(part), "{part} in {}", page.text());
    }
    // A payment from here would belong to nobody.
    assert!(!page.text().contains("buy.example"));
}

#[tokio::test]
async fn without_the_section_nobody_signs_up() {
    let mail =
        "server.public_url = 'https://api.example.com'\nmail = { from = 'api@example.com', folder = 'mail' }";
    let (gateway, _upstream, _) = setup(Store::Sqlite, mail).await;
    let browser = Browser::stranger(&gateway);
    for page in
        [browser.get("pricing").await, browser.get("signup").await, ask_to_sign_up(&browser, OWNER).await]
    {
        assert_eq!(page.status, 404);
    }
    assert!(!browser.get("").await.text().contains("/_paystile/signup"));
    assert_no_mail(&gateway).await;
}
