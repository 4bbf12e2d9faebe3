//! A refused form comes back with what was typed, and says what is wrong in the page's words.

use super::*;

#[tokio::test]
async fn a_refusal_names_the_field_by_its_label_and_keeps_what_was_typed() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    for (reader, list) in key_pages(&gateway, &customer).await {
        let page = reader.open(&list).await;
        let form = page.button("Create key").with("name", "Staging").with("expires_at", "2001-01-01");
        let refused = reader.send(&form).await;
        refused.assert_shows(400, &[]);
        refused.assert_lacks(&["expires_at", "`"]);
        assert_eq!(
            refused.words().matches("Last day (UTC)").count(),
            page.words().matches("Last day (UTC)").count() + 1
        );
        assert_eq!(
            (&refused.address, refused.invalid_fields()),
            (&page.address, vec!["expires_at".to_owned()])
        );
        assert_eq!(reader.open(&refused.address).await.answer.status, 200);

        let corrected = reader.send(&refused.button("Create key").with("expires_at", "2999-01-01")).await;
        assert_eq!(corrected.notice().unwrap(), "The key “Staging” was created.");
    }
    assert_eq!(keys(&gateway, &customer).await.len(), 3);
}

#[tokio::test]
async fn a_refusal_in_korean_says_what_to_type() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    let portal = Reader::portal(&gateway, &customer.key).await;
    let form = portal.open("keys?lang=ko").await.form("/keys");
    for (field, value, advice) in [
        ("expires_at", "2001-01-01", "오늘 이후의 날짜를 입력하세요."),
        ("cap", "-1", "0 이상의 정수를 입력하세요."),
        ("cap_every", "day", "사용 한도도 입력하세요."),
    ] {
        let refused = portal.send(&form.with(field, value)).await;
        refused.assert_shows(400, &[advice]);
        assert_eq!(refused.invalid_fields(), [field]);
    }
}

#[tokio::test]
async fn a_period_that_ends_before_it_starts_is_an_error() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    let (console, portal) = (Reader::console(&gateway).await, Reader::portal(&gateway, &customer.key).await);
    let paths = ["usage", "usage.csv", "usage/refund", "statements", "statements.csv", "audit"];
    let of_portal = ["usage", "usage.csv"].map(|path| (&portal, path));
    for (reader, path) in paths.map(|path| (&console, path)).into_iter().chain(of_portal) {
        let page = reader.open(&format!("{path}?from=2020-02-01&to=2020-01-01")).await;
        assert_eq!((page.answer.status, page.invalid_fields().len()), (400, 1), "{path}: {}", page.words());
        let one_day = reader.open(&format!("{path}?from=2020-02-01&to=2020-02-01")).await;
        assert_eq!(one_day.answer.status, 200, "{path}: {}", one_day.words());
    }
}
