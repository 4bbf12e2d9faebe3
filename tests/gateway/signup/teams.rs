//! What owners, developers and keys may do in the portal.

use super::*;

on_each_store!(
    an_owner_manages_users_and_every_key,
    a_developer_manages_only_the_keys_that_it_made,
    a_rotated_key_can_only_be_revoked,
    removing_a_user_ends_their_session_and_can_revoke_their_keys,
    the_last_owner_stays_even_when_two_remove_each_other,
);

const INVITATION: &str = "email=other@example.com&role=owner";

async fn make_key(gateway: &Gateway, browser: &Browser, customer: &Customer, form: &str) -> Customer {
    newest_key(gateway, &customer.id, &browser.post("keys", form).await).await
}

async fn stored_key(gateway: &Gateway, holder: &Customer) -> Value {
    let keys = gateway.list(&holder.path("/keys")).await;
    keys.into_iter().find(|key| key["id"] == holder.key_id).unwrap()
}

/// Edits, rotates and revokes the key. Returns the three statuses.
async fn manage(browser: &Browser, holder: &Customer) -> [u16; 3] {
    let post =
        async |action, form| browser.post(&format!("keys/{}/{action}", holder.key_id), form).await.status;
    [post("edit", "name=Edited").await, post("rotate", "").await, post("revoke", "").await]
}

async fn assert_manages(gateway: &Gateway, browser: &Browser, holder: &Customer) {
    assert!(browser.get("keys").await.text().contains(&format!("{}/revoke", holder.key_id)));
    assert_eq!(manage(browser, holder).await, [303, 200, 303]);
    let key = stored_key(gateway, holder).await;
    assert!(key["name"] == "Edited" && key["revoked_at"].is_string(), "{key}");
}

async fn assert_cannot_manage(gateway: &Gateway, browser: &Browser, holder: &Customer) {
    let before = gateway.list(&holder.path("/keys")).await;
    assert!(!browser.get("keys").await.text().contains(&format!("keys/{}/", holder.key_id)));
    assert_eq!(browser.get(&format!("keys/{}/edit", holder.key_id)).await.status, 403);
    assert_eq!(manage(browser, holder).await, [403; 3]);
    assert_eq!(gateway.list(&holder.path("/keys")).await, before);
}

async fn assert_is_no_owner(gateway: &Gateway, browser: &Browser, customer: &Customer) {
    let users = gateway.list(&customer.path("/users")).await;
    assert_eq!(browser.post("team", INVITATION).await.status, 403);
    for user in &users {
        assert_eq!(browser.post(&format!("users/{}/remove", text(&user["id"])), "").await.status, 403);
    }
    assert_eq!(gateway.list(&customer.path("/users")).await, users);

    let managing = async || gateway.database.count("keys WHERE can_manage = 1").await;
    let before = managing().await;
    assert!(!browser.get("keys").await.text().contains(r#"name="can_manage""#));
    assert_eq!(browser.post("keys", "can_manage=on").await.status, 403);
    assert_eq!(managing().await, before);
}

async fn an_owner_manages_users_and_every_key(store: Store) {
    let (gateway, _upstream) = start(store, "").await;
    let (owner, customer) = sign_up(&gateway, OWNER).await;
    assert_eq!(owner.submit("team", &[("email", DEVELOPER), ("role", "developer")]).await.status, 303);
    let invitation = only_mail(&gateway).await;
    assert!(invitation.to() == DEVELOPER && invitation.body.contains("Kiosks"), "{invitation:?}");
    let developer = Browser::stranger(&gateway).sign_in("ticket", &invitation.ticket("sign-in")).await;
    assert!(owner.get("team").await.text().contains(DEVELOPER));
    assert_eq!(
        owner.submit("team", &[("email", "DEVELOPER@example.com"), ("role", "owner")]).await.status,
        409
    );

    for (form, can_manage) in [("", false), ("can_manage=on", true)] {
        let key = make_key(&gateway, &owner, &customer, form).await;
        assert_eq!(stored_key(&gateway, &key).await["can_manage"], can_manage);
    }
    let by_operator = gateway.new_key(&customer.id).await;
    assert_eq!(stored_key(&gateway, &by_operator).await["can_manage"], true);
    for key in [make_key(&gateway, &developer, &customer, "").await, by_operator] {
        assert_manages(&gateway, &owner, &key).await;
    }
    for (form, can_manage) in [("can_manage=on", true), ("", false)] {
        assert_eq!(owner.post(&format!("keys/{}/edit", customer.key_id), form).await.status, 303);
        assert_eq!(stored_key(&gateway, &customer).await["can_manage"], can_manage);
    }
}

async fn a_developer_manages_only_the_keys_that_it_made(store: Store) {
    let (gateway, _upstream) = start(store, "").await;
    let (_, customer) = sign_up(&gateway, OWNER).await;
    let (_, developer) = join(&gateway, &customer, DEVELOPER, "developer").await;
    let (_, colleague) = join(&gateway, &customer, "colleague@example.com", "developer").await;
    assert_is_no_owner(&gateway, &developer, &customer).await;
    for key in [&make_key(&gateway, &colleague, &customer, "").await, &customer] {
        assert_cannot_manage(&gateway, &developer, key).await;
    }
    let own = make_key(&gateway, &developer, &customer, "").await;
    assert_eq!(developer.post(&format!("keys/{}/edit", own.key_id), "can_manage=on").await.status, 403);
    assert_manages(&gateway, &developer, &own).await;
}

#[tokio::test]
async fn a_developer_cannot_edit_its_key_once_it_can_manage() {
    let (gateway, _upstream) = start(Store::Sqlite, "").await;
    let (owner, customer) = sign_up(&gateway, OWNER).await;
    let (_, developer) = join(&gateway, &customer, DEVELOPER, "developer").await;
    let own = make_key(&gateway, &developer, &customer, "").await;
    let edit = format!("keys/{}/edit", own.key_id);
    assert_eq!(owner.post(&edit, "can_manage=on&cap=10").await.status, 303);

    assert!(!developer.get("keys").await.text().contains(&edit));
    assert_eq!(manage(&developer, &own).await, [403, 200, 303]);
    assert_fields(&stored_key(&gateway, &own).await, json!({"can_manage": true, "cap": 10}));
}

async fn a_rotated_key_can_only_be_revoked(store: Store) {
    let (gateway, _upstream) = start(store, "").await;
    let (owner, customer) = sign_up(&gateway, OWNER).await;
    for by_owner in [true, false] {
        let old = gateway.new_key(&customer.id).await;
        let browser = if by_owner { owner.clone() } else { Browser::portal(&gateway, &old.key).await };
        let rotated = owner.post(&format!("keys/{}/rotate", old.key_id), "").await;
        let next = newest_key(&gateway, &customer.id, &rotated).await;

        let page = browser.get("keys").await;
        let offers = |action| page.text().contains(&format!("keys/{}/{action}", old.key_id));
        assert_eq!(["edit", "rotate", "revoke"].map(offers), [false, false, true]);
        assert_eq!(manage(&browser, &old).await, [403, 403, 303]);
        assert_eq!((gateway.get(&old, "/").await.status, gateway.get(&next, "/").await.status), (401, 200));
    }
}

#[tokio::test]
async fn a_managing_key_manages_other_keys_but_no_users() {
    let (gateway, _upstream) = start(Store::Sqlite, "").await;
    let (_, customer) = sign_up(&gateway, OWNER).await;
    let browser = Browser::portal(&gateway, &gateway.new_key(&customer.id).await.key).await;
    assert_is_no_owner(&gateway, &browser, &customer).await;
    let made = make_key(&gateway, &browser, &customer, "").await;
    assert_eq!(stored_key(&gateway, &made).await["can_manage"], false);
    assert_manages(&gateway, &browser, &customer).await;
}

#[tokio::test]
async fn a_key_that_does_not_manage_makes_no_key_and_keeps_its_limits() {
    let (gateway, _upstream) = start(Store::Sqlite, "").await;
    let (_, customer) = sign_up(&gateway, OWNER).await;
    for limits in [json!({"can_manage": false}), json!({"can_manage": true, "cap": 10})] {
        let own = gateway.limited_key(&customer, limits.clone()).await;
        let browser = Browser::portal(&gateway, &own.key).await;
        assert_is_no_owner(&gateway, &browser, &customer).await;
        assert_cannot_manage(&gateway, &browser, &customer).await;
        assert_eq!(browser.post("keys", "").await.status, 403);

        let rotated = browser.post(&format!("keys/{}/rotate", own.key_id), "").await;
        let next = newest_key(&gateway, &customer.id, &rotated).await;
        for key in [&own, &next] {
            assert_eq!(browser.post(&format!("keys/{}/edit", key.key_id), "cap=999").await.status, 403);
            assert_fields(&stored_key(&gateway, key).await, limits.clone());
        }
    }
}

#[tokio::test]
async fn a_session_loses_its_rights_with_its_key() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    let (browser, other) =
        (Browser::portal(&gateway, &customer.key).await, gateway.new_key(&customer.id).await);
    gateway
        .admin_patch(&format!("/v1/keys/{}", customer.key_id), json!({"can_manage": false}))
        .await
        .json(200);
    assert_cannot_manage(&gateway, &browser, &other).await;
}

#[tokio::test]
async fn an_owner_reaches_no_user_or_key_of_another_customer() {
    let (gateway, _upstream) = start(Store::Sqlite, "").await;
    let ((owner, _), other) = (sign_up(&gateway, OWNER).await, gateway.customer(100).await);
    let (id, developer) = join(&gateway, &other, DEVELOPER, "developer").await;
    for path in [format!("users/{id}/remove"), format!("keys/{}/edit", other.key_id)] {
        assert_eq!((owner.get(&path).await.status, owner.post(&path, "").await.status), (404, 404), "{path}");
    }
    assert!(is_signed_in(&developer).await && !owner.get("team").await.text().contains(DEVELOPER));
}

async fn removing_a_user_ends_their_session_and_can_revoke_their_keys(store: Store) {
    let (gateway, _upstream) = start(store, "signup.credits = 1000").await;
    let (owner, customer) = sign_up(&gateway, OWNER).await;
    for (by_owner, revoke_keys) in [(true, false), (true, true), (false, false), (false, true)] {
        let (id, developer) = join(&gateway, &customer, DEVELOPER, "developer").await;
        let key = make_key(&gateway, &developer, &customer, "").await;
        assert_eq!(gateway.get(&key, "/").await.status, 200);
        Browser::stranger(&gateway).submit("sign-in", &[("email", DEVELOPER)]).await;
        let unused = only_mail(&gateway).await.ticket("sign-in");

        if by_owner {
            let path = format!("users/{id}/remove");
            assert!(owner.get(&path).await.text().contains(r#"name="revoke_keys""#));
            assert_eq!(owner.post(&path, if revoke_keys { "revoke_keys=on" } else { "" }).await.status, 303);
        } else {
            let removal = gateway.admin(Method::DELETE, &format!("/v1/users/{id}"));
            let removal = if revoke_keys { removal.json(&json!({"revoke_keys": true})) } else { removal };
            assert_eq!(removal.fetch().await.status, 204);
        }
        assert!(!is_signed_in(&developer).await);
        assert_eq!(developer.submit("sign-in", &[("ticket", &unused)]).await.status, 401);
        assert_eq!(gateway.get(&key, "/").await.status, if revoke_keys { 401 } else { 200 });
    }
    assert_eq!(gateway.get(&customer, "/").await.status, 200);
}

async fn the_last_owner_stays_even_when_two_remove_each_other(store: Store) {
    let (gateway, _upstream) = start(store, "").await;
    let customer = gateway.customer(100).await;
    let remove =
        async |browser: &Browser, id: &str| browser.post(&format!("users/{id}/remove"), "").await.status;
    let (first_id, first) = join(&gateway, &customer, OWNER, "owner").await;
    let (second_id, invitation) = invite(&gateway, &customer, "second@example.com", "owner").await;
    assert_eq!(remove(&first, &first_id).await, 409);

    let second = Browser::stranger(&gateway).sign_in("ticket", &invitation.ticket("sign-in")).await;
    tokio::join!(remove(&first, &second_id), remove(&second, &first_id));
    let [last] = gateway.list(&customer.path("/users")).await.try_into().unwrap();
    assert_ne!(is_signed_in(&first).await, is_signed_in(&second).await);
    // The operator may.
    assert_eq!(gateway.admin_delete(&format!("/v1/users/{}", text(&last["id"]))).await.status, 204);
}
