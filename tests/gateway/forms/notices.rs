//! What the page after a form says, and for how long.

use super::*;

#[tokio::test]
async fn a_notice_names_its_subject_and_shows_once() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    let console = Reader::console(&gateway).await;
    let (own, overview) = (console.open(&page_of(&customer)).await, console.open("").await);
    let suspended = console.confirm(&own.button("Suspend")).await;
    let active = console.send(&suspended.button("Reactivate")).await;
    let open = console.confirm(&overview.button("Force open")).await;
    let closed = console.send(&open.button("Close")).await;
    for (page, address, notice) in [
        (suspended, &own.address, "“Acme” was suspended."),
        (active, &own.address, "“Acme” was reactivated."),
        (open, &overview.address, "The breaker of “api” was forced open"),
        (closed, &overview.address, "The breaker of “api” was closed"),
    ] {
        assert_eq!(&page.address, address);
        assert!(page.notice().unwrap().starts_with(notice), "{}", page.words());
        assert_eq!(page.answer.header("cache-control"), Some("no-store"));
        assert_eq!(console.open(address).await.notice(), None);
    }
    assert_eq!(console.open(&format!("{}?done=suspended", own.address)).await.notice(), None);
}

#[tokio::test]
async fn a_new_key_survives_a_reload_and_another_language_until_the_reader_leaves() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    for (reader, list) in key_pages(&gateway, &customer).await {
        let made = reader.send(&reader.open(&list).await.button("Create key")).await;
        let key = made.secret().unwrap();
        assert!(!made.address.contains('?'), "{}", made.address);
        reader.open("assets/style.css").await;
        assert_eq!(reader.open(&made.address).await.secret().unwrap(), key);
        let korean = reader.open(&made.link("한국어").unwrap()).await;
        assert!(korean.html().contains(r#"<html lang="ko">"#) && korean.secret().unwrap() == key);

        assert!(!reader.open("usage").await.html().contains(&key));
        assert!(!reader.open(&made.address).await.html().contains(&key));
    }
}

#[tokio::test]
async fn revoking_asks_first() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    for (reader, list) in key_pages(&gateway, &customer).await {
        let key = gateway.limited_key(&customer, json!({"name": "Staging"})).await;
        let form = reader.open(&list).await.form(&format!("{}/revoke", key.key_id));
        let asked = reader.send(&form).await;
        asked.assert_shows(200, &["Stop the key “Staging” from working"]);
        reader.open(&asked.link("Cancel").unwrap()).await.assert_lacks(&["Yes, go ahead"]);
        assert_eq!(gateway.get(&key, "/").await.status, 200);

        assert_eq!(reader.confirm(&form).await.notice().unwrap(), "The key “Staging” was revoked.");
        assert_eq!(gateway.get(&key, "/").await.status, 401);
    }
}

#[tokio::test]
async fn a_last_day_is_shown_as_it_was_typed() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, "books.time_zone = 'Asia/Seoul'").await;
    let console = Reader::console(&gateway).await;
    let own = console.open(&page_of(&customer)).await;
    for (form, table) in
        [(own.button("Grant").with("credits", "5"), "Grants"), (own.button("Create key"), "Keys")]
    {
        let page = console.send(&form.with("expires_at", "2999-01-31")).await;
        assert!(page.rows(table)[0].contains("End of 2999-01-31"), "{:?}", page.rows(table));
        page.assert_lacks(&["2999-02-01"]);
    }
    let edit = console.open(&format!("keys/{}/edit", text(&keys(&gateway, &customer).await[0]["id"]))).await;
    assert_eq!(edit.button("Save").value("expires_at"), "2999-01-31");
}
