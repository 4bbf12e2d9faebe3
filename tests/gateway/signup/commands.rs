//! `paystile user` and `paystile mail`.

use super::mail::{failed_mail, start_with_server};
use super::*;

#[tokio::test]
async fn users_are_invited_listed_and_removed() {
    let (gateway, _upstream) = start(Store::Sqlite, "").await;
    let customer = gateway.customer(100).await;
    let invite = ["user", "invite", &customer.id, OWNER, "--role", "owner", "--language", "ko", "--json"];
    let user = gateway.cli(&invite).await.json();
    assert_fields(&user, json!({"email": OWNER, "role": "owner", "language": "ko", "accepted_at": null}));
    let (id, invitation) = (text(&user["id"]), only_mail(&gateway).await);
    assert!(is_korean(&invitation.body), "{invitation:?}");
    gateway.cli(&["user", "invite", &customer.id, "nobody"]).await.assert_failure(&["email"]);
    gateway.cli(&["user", "invite", &customer.id, DEVELOPER]).await.success();
    let listed = gateway.cli(&["user", "list", &customer.id]).await.success();
    assert!([&id, OWNER, DEVELOPER].iter().all(|part| listed.contains(part)), "{listed}");

    let owner = Browser::stranger(&gateway).sign_in("ticket", &invitation.ticket("sign-in")).await;
    let key = newest_key(&gateway, &customer.id, &owner.post("keys", "").await).await;
    gateway.cli(&["user", "remove", &id, "--revoke-keys"]).await.success();
    assert_eq!((gateway.get(&key, "/").await.status, gateway.get(&customer, "/").await.status), (401, 200));
    assert_eq!(column(&gateway.list(&customer.path("/users")).await, "role"), ["developer"]);
    gateway.cli(&["user", "remove", &id]).await.assert_failure(&["404"]);
}

#[tokio::test]
async fn a_key_is_made_and_changed_with_can_manage() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    let key = gateway.cli(&["key", "create", &customer.id, "--can-manage", "false", "--json"]).await.json();
    let changed =
        gateway.cli(&["key", "update", &text(&key["id"]), "--can-manage", "true", "--json"]).await.json();
    assert_eq!(column(&[key, changed], "can_manage"), [false, true]);
}

#[tokio::test]
async fn mail_that_waits_is_listed_and_sent_again() {
    let (upstream, server) = (Upstream::start().await, DeadPort::refusing());
    let gateway = start_with_server(Store::Sqlite, &upstream, &server.url).await;
    ask_to_sign_up(&Browser::stranger(&gateway), OWNER).await;
    let id = text(&failed_mail(&gateway).await["id"]);
    let listed = gateway.cli(&["mail", "list"]).await.success();
    assert!(
        listed.contains(&id) && listed.contains("mail.confirmation") && !listed.contains("pst_"),
        "{listed}"
    );
    assert_eq!(gateway.cli(&["mail", "resend", &id, "--json"]).await.json()["id"], id);
    gateway.cli(&["mail", "resend", "dlv_00000000000000ff"]).await.assert_failure(&["no such mail"]);
}
