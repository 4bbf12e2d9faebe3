//! What is stored of the forms that were sent.

use super::*;

on_each_store!(
    no_secret_can_be_read_in_the_database,
    an_account_keeps_its_newest_hundred_forms,
    strangers_keep_a_thousand_forms_together,
    old_forms_are_deleted,
    a_form_that_cannot_be_remembered_does_nothing,
    a_key_is_shown_at_once_if_its_reply_cannot_be_stored,
);

async fn no_secret_can_be_read_in_the_database(store: Store) {
    const MISTYPED: &str = "a-token-with-one-wrong-letter";
    let (gateway, _upstream, customer) = setup(store, "").await;
    let (console, portal) = (Reader::console(&gateway).await, Reader::portal(&gateway, &customer.key).await);
    let stranger = Reader::stranger_at_console(&gateway);
    let refused = stranger.send(&stranger.sign_in_form(MISTYPED).await).await;
    assert!(refused.answer.status == 401 && !refused.html().contains(MISTYPED));

    let own = console.open(&page_of(&customer)).await;
    let mut secrets = vec![ADMIN_TOKEN.to_owned(), MISTYPED.to_owned(), customer.key.clone()];
    for (reader, form) in [
        (&console, own.button("Create key")),
        (&console, own.button("Sign-in link")),
        (&console, console.open("staff").await.button("Create operator").with("name", "Desk")),
        (&portal, portal.open("keys").await.button("Create key")),
    ] {
        let shown = reader.send(&form).await.secret().unwrap();
        secrets.push(shown.rsplit('=').next().unwrap().to_owned());
        // The session, and what the reply's encryption key is made from.
        secrets.extend(reader.cookies.lock().values().cloned());
        secrets.push(form.value("form_id").to_owned());
    }
    let tables = gateway.database.dump().await;
    assert_eq!(gateway.database.count("submissions WHERE reply IS NOT NULL").await, 7);
    let stored = format!("{tables:?} {}", gateway.process.stderr());
    for secret in secrets {
        assert!(!stored.contains(&secret) && !stored.contains(&hex::encode(&secret)), "{secret}");
    }
}

async fn an_account_keeps_its_newest_hundred_forms(store: Store) {
    let (gateway, _upstream, customer) = setup(store, "").await;
    let (console, portal) = (Reader::console(&gateway).await, Reader::portal(&gateway, &customer.key).await);
    let of_portal = portal.open("keys").await.button("Create key");
    portal.send(&of_portal).await;
    let grant = console.open(&page_of(&customer)).await.button("Grant").with("credits", "1");
    let numbered = |number: u32| grant.with("reason", &number.to_string());
    for number in 0..120 {
        assert_eq!(console.post(&numbered(number)).await.status, 303);
    }
    let kept =
        gateway.database.count(&format!("submissions WHERE sender NOT IN ('', '{}')", customer.id)).await;
    assert!((100..=101).contains(&kept), "{kept}");
    console.send(&numbered(21)).await.assert_shows(200, &[SENT_BEFORE]);
    portal.send(&of_portal).await.assert_shows(200, &[SENT_BEFORE]);
    assert_eq!(gateway.balance(&customer).await, 220);
}

async fn strangers_keep_a_thousand_forms_together(store: Store) {
    let (gateway, _upstream, customer) = setup(store, "").await;
    let id = match store {
        Store::Sqlite => "randomblob(32)",
        Store::Postgres => "sha256(number::text::bytea)",
    };
    let earlier = format!(
        "WITH RECURSIVE numbers (number) AS (SELECT 1 UNION ALL SELECT number + 1 FROM numbers WHERE number < 995)
         INSERT INTO submissions (id, sender, expires_at) SELECT {id}, '', {} + number FROM numbers",
        jiff::Timestamp::now().as_millisecond() + 1_800_000
    );
    gateway.database.execute(&earlier).await;
    let stranger = Reader::stranger(&gateway);
    for _ in 0..15 {
        stranger.sign_in(&customer.key).await;
    }
    let kept = gateway.database.count("submissions").await;
    assert!((1000..=1001).contains(&kept), "{kept}");
    assert_eq!(gateway.database.count("submissions WHERE reply IS NOT NULL").await, 15);
}

#[tokio::test]
async fn one_address_has_twenty_refusals_a_minute_stored_and_can_still_sign_in() {
    let (gateway, _upstream, _) = setup(Store::Sqlite, "").await;
    let stranger = Reader::stranger_at_console(&gateway);
    let form = stranger.sign_in_form(ADMIN_TOKEN).await;
    let mistakes = Vec::from_iter((0..30).map(|number| form.with("token", &format!("mistyped-{number}"))));
    let answers = join_all(mistakes.iter().map(|form| stranger.post(form))).await;
    let count = |status| answers.iter().filter(|answer| answer.status == status).count();
    assert_eq!((count(303), count(401), gateway.database.count("submissions").await), (20, 10, 20));
    stranger.cookies.lock().clear();
    stranger.send(&form).await.assert_shows(200, &["Sign out"]);
}

async fn old_forms_are_deleted(store: Store) {
    let (mut gateway, _upstream, customer) = setup(store, "").await;
    key_pages(&gateway, &customer).await;
    assert_eq!(gateway.database.count("submissions").await, 2);
    gateway.database.execute("UPDATE submissions SET expires_at = 1").await;
    gateway.restart().await;
    eventually("the rows to go", async || gateway.database.count("submissions").await == 0).await;
}

async fn a_form_that_cannot_be_remembered_does_nothing(store: Store) {
    let (gateway, _upstream, customer) = setup(store, "").await;
    let console = Reader::console(&gateway).await;
    let form = console.open(&page_of(&customer)).await.button("Grant").with("credits", "5");
    gateway.database.refuse("INSERT", "submissions").await;
    assert_eq!((console.post(&form).await.status, gateway.balance(&customer).await), (503, 100));
    gateway.database.allow("submissions").await;
    console.send(&form).await.assert_lacks(&[SENT_BEFORE]);
    assert_eq!(gateway.balance(&customer).await, 105);
}

async fn a_key_is_shown_at_once_if_its_reply_cannot_be_stored(store: Store) {
    let (gateway, _upstream, customer) = setup(store, "").await;
    let portal = Reader::portal(&gateway, &customer.key).await;
    let form = portal.open("keys").await.button("Create key");
    gateway.database.refuse("UPDATE", "submissions").await;
    let page = Page { answer: portal.post(&form).await, address: form.action };
    assert_eq!(call_with(&gateway, &page.secret().unwrap()).await.status, 200);
}
