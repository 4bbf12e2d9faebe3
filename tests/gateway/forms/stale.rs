//! Forms from a page that is out of date.

use super::*;

on_each_store!(two_editors_keep_each_others_changes, a_rotated_key_is_marked_and_can_only_be_revoked);

async fn two_editors_keep_each_others_changes(store: Store) {
    let (gateway, _upstream, customer) = setup(store, "plans.pro = {}").await;
    let (first, second) = (Reader::console(&gateway).await, Reader::console(&gateway).await);
    let stored = async || gateway.admin_get(&customer.path("")).await.json(200);
    let open = async |reader: &Reader, path: &str| reader.open(path).await.button("Save");

    let path = format!("{}/edit", page_of(&customer));
    let (one, other) = (open(&first, &path).await, open(&second, &path).await);
    first.send(&one.with("plan", "pro")).await;
    second.send(&other.with("name", "Initech")).await;
    assert_fields(&stored().await, json!({"name": "Initech", "plan": "pro"}));

    let path = format!("keys/{}/edit", customer.key_id);
    let (one, other) = (open(&first, &path).await, open(&second, &path).await);
    first.send(&one.with("cap", "50")).await;
    second.send(&other.with("name", "Staging")).await;
    assert_fields(&keys(&gateway, &customer).await[0], json!({"name": "Staging", "cap": 50}));
}

#[tokio::test]
async fn the_second_editor_of_one_field_is_warned_and_can_insist() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, "plans.pro = {}").await;
    let console = Reader::console(&gateway).await;
    let stored = async || gateway.admin_get(&customer.path("")).await.json(200);
    let form = console.open(&format!("{}/edit", page_of(&customer))).await.button("Save");
    gateway.admin_patch(&customer.path(""), json!({"name": "Globex", "plan": "pro"})).await.json(200);

    let warned = console.send(&form.with("name", "Initech").with("external_id", "x")).await;
    warned.assert_shows(409, &[UNCHANGED, "to “Globex”"]);
    assert_eq!(warned.invalid_fields(), ["name"]);
    assert_fields(&stored().await, json!({"name": "Globex", "external_id": null}));
    console.send(&warned.button("Save")).await.assert_shows(200, &["were saved"]);
    assert_fields(&stored().await, json!({"name": "Initech", "external_id": "x", "plan": "pro"}));
}

async fn a_rotated_key_is_marked_and_can_only_be_revoked(store: Store) {
    let (gateway, _upstream, customer) = setup(store, "").await;
    for ((reader, list), status) in key_pages(&gateway, &customer).await.into_iter().zip([409, 403]) {
        let old = gateway.new_key(&customer.id).await;
        let [rotate, revoke] = ["rotate", "revoke"].map(|action| format!("{}/{action}", old.key_id));
        let (one_tab, other_tab) = (reader.open(&list).await, reader.open(&list).await);
        let rotated = reader.confirm(&one_tab.form(&rotate)).await;
        assert!(rotated.rows("Keys")[1].contains("Rotated") && !rotated.has_form(&rotate));

        let before = keys(&gateway, &customer).await;
        let refused = reader.confirm(&other_tab.form(&rotate)).await;
        refused.assert_shows(status, &[UNCHANGED, "can only be revoked"]);
        assert_eq!((refused.secret(), keys(&gateway, &customer).await), (None, before));
        reader.confirm(&refused.form(&revoke)).await.assert_shows(200, &["was revoked"]);
        assert_eq!(gateway.get(&old, "/").await.status, 401);
    }
}

#[tokio::test]
async fn a_capped_key_that_has_rotated_itself_can_be_revoked() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    let old = gateway.limited_key(&customer, json!({"cap": 50})).await;
    let portal = Reader::portal(&gateway, &old.key).await;
    let rotated = portal.confirm(&portal.open("keys").await.form(&format!("{}/rotate", old.key_id))).await;
    let revoked = portal.confirm(&rotated.form(&format!("{}/revoke", old.key_id))).await;
    revoked.assert_shows(200, &["was revoked", "Sign out"]);
    assert_eq!(gateway.get(&old, "/").await.status, 401);
    assert_eq!(call_with(&gateway, &rotated.secret().unwrap()).await.status, 200);
}

#[tokio::test]
async fn a_form_after_the_session_has_ended_changes_nothing_and_signing_in_leads_back() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    let readers = key_pages(&gateway, &customer).await;
    for ((reader, list), secret) in readers.iter().zip([ADMIN_TOKEN, &customer.key]) {
        let page = reader.open(list).await;
        let form = reader.send(&page.form("/revoke")).await.button("Yes, go ahead");
        reader.copy_at(&gateway).post(&page.button("Sign out")).await;

        reader.send(&form).await.assert_shows(401, &[UNCHANGED, "Your session had ended."]);
        let back = reader.sign_in(secret).await;
        assert_eq!((&back.address, back.notice()), (&page.address, None));
        assert_eq!(gateway.get(&customer, "/").await.status, 200);
        assert_eq!(reader.sign_in(secret).await.address, reader.home);
    }
}

#[tokio::test]
async fn a_form_from_another_accounts_page_is_refused() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    let other = gateway.customer_from(json!({"name": "Globex"})).await;
    let portal = Reader::portal(&gateway, &customer.key).await;
    let first_tab = portal.open("keys").await;
    first_tab.assert_shows(200, &["Acme"]);
    portal.sign_in(&other.key).await;

    let refused = portal.send(&first_tab.button("Create key").with("name", "For Acme")).await;
    refused.assert_shows(409, &[UNCHANGED, "another account", "Globex"]);
    assert!(!refused.html().contains("Acme"));
    assert_eq!((keys(&gateway, &customer).await.len(), keys(&gateway, &other).await.len()), (1, 1));
}

#[tokio::test]
async fn a_form_about_an_erased_customer_says_so() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    let console = Reader::console(&gateway).await;
    let form = console.open(&page_of(&customer)).await.button("Grant").with("credits", "5");
    assert_eq!(gateway.admin_delete(&customer.path("")).await.status, 204);
    console.send(&form).await.assert_shows(404, &[UNCHANGED, "erased"]);
}

#[tokio::test]
async fn a_sign_in_form_works_again_after_signing_out() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    for (reader, secret) in
        [(Reader::stranger_at_console(&gateway), ADMIN_TOKEN), (Reader::stranger(&gateway), &customer.key)]
    {
        let form = reader.sign_in_form(secret).await;
        reader.send(&reader.send(&form).await.button("Sign out")).await.assert_lacks(&["Sign out"]);
        reader.send(&form).await.assert_shows(200, &["Sign out"]);
    }
}

#[tokio::test]
async fn an_edit_that_changes_no_field_says_so() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    let console = Reader::console(&gateway).await;
    let form = console.open(&format!("{}/edit", page_of(&customer))).await.button("Save");
    console.send(&form.with("credit_limit", "5000")).await.assert_shows(200, &["were saved"]);
    let again = console.send(&form).await;
    again.assert_shows(200, &["the form changed no field"]);
    again.assert_lacks(&["were saved"]);
}

#[tokio::test]
async fn a_form_that_ended_its_own_session_is_not_called_unchanged_when_repeated() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    let portal = Reader::portal(&gateway, &customer.key).await;
    let form = portal.send(&portal.open("keys").await.form("/revoke")).await.button("Yes, go ahead");
    portal.send(&form).await.assert_shows(200, &["was revoked"]);
    let again = portal.send(&form).await;
    again.assert_shows(200, &["had already been sent", "was revoked"]);
    again.assert_lacks(&[UNCHANGED]);
}

#[tokio::test]
async fn a_repeated_refusal_is_marked_as_old_and_its_form_can_be_sent_again() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    let set_id =
        async |id| gateway.admin_patch(&customer.path(""), json!({"external_id": id})).await.json(200);
    let console = Reader::console(&gateway).await;
    let form = console.open("customers/new").await.button("Create customer");
    let form = form.with("name", "Initech").with("external_id", "taken");
    set_id("taken").await;
    console.send(&form).await.assert_lacks(&["was refused then"]);
    set_id("other").await;
    let again = console.send(&form).await;
    again.assert_shows(409, &["was refused then"]);
    console.send(&again.button("Create customer")).await.assert_shows(200, &["was created"]);
}

#[tokio::test]
async fn a_form_that_waits_for_confirmation_shows_what_was_typed() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    let id = gateway.get(&customer, "/").await.header("x-transaction-id").unwrap().to_owned();
    let console = Reader::console(&gateway).await;
    let form = console.open(&format!("usage/{id}")).await.button("Refund");
    let asked = console.send(&form.with("credits", "1").with("reason", "slow")).await.button("Refund");
    assert_eq!((asked.value("credits"), asked.value("reason")), ("1", "slow"));
}
