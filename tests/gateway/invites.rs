//! Invite codes.

use std::collections::HashSet;

use crate::support::*;

on_each_store!(
    of_racing_requests_for_one_code_exactly_one_wins,
    auto_picks_free_codes,
    a_code_can_change_hands
);

async fn create(gateway: &Gateway, code: impl Into<Value>) -> Answer {
    let body = json!({"name": "Invited", "invite_code": code.into(), "credits": 5});
    gateway.admin_post("/v1/customers", body).await
}

async fn of_racing_requests_for_one_code_exactly_one_wins(store: Store) {
    let (gateway, _upstream, _) = setup(store, "").await;
    let answers = join_all((0..50).map(|_| create(&gateway, "1234"))).await;
    let (winners, losers): (Vec<_>, Vec<_>) = answers.iter().partition(|answer| answer.status == 201);
    assert_eq!(winners.len(), 1);
    for loser in losers {
        loser.assert_problem(409, "invite_code_taken");
    }
    assert_eq!(gateway.list("/v1/customers?q=Invited").await, [winners[0].json(201)]);
    assert_eq!(column(&gateway.list("/v1/grants").await, "credits"), [5, 100]);
    gateway.verify().await.success();
}

async fn auto_picks_free_codes(store: Store) {
    let (gateway, _upstream, _) = setup(store, "").await;
    let answers = join_all((0..50).map(|_| create(&gateway, "auto"))).await;
    let codes: HashSet<_> = answers.iter().map(|answer| text(&answer.json(201)["invite_code"])).collect();
    assert_eq!(codes.len(), 50);
    assert!(
        codes.iter().all(|code| code.len() == 4 && code.bytes().all(|byte| byte.is_ascii_digit())),
        "{codes:?}"
    );
}

async fn a_code_can_change_hands(store: Store) {
    let (gateway, _upstream, second) = setup(store, "").await;
    let code = json!({"invite_code": "0042"});
    let first = gateway.customer_from(json!({"name": "First", "invite_code": " 0042 "})).await;
    gateway.admin_patch(&second.path(""), code.clone()).await.assert_problem(409, "invite_code_taken");
    gateway.admin_patch(&first.path(""), code.clone()).await.json(200);
    gateway.admin_patch(&first.path(""), json!({"invite_code": null})).await.json(200);
    assert_fields(&gateway.admin_patch(&second.path(""), code.clone()).await.json(200), code);
}

#[tokio::test]
async fn anything_but_the_right_number_of_ascii_digits_is_400() {
    let (gateway, _upstream, _) = setup(Store::Sqlite, "invites.digits = 5").await;
    for code in ["", "1234", "123456", "12a45", "12 45", "-1234", "+1234", "１２３４５", "١٢٣٤٥", "1234\0"]
    {
        create(&gateway, code).await.assert_invalid("invite_code");
    }
    create(&gateway, 12345).await.assert_invalid("invite_code");
    assert_eq!(gateway.list("/v1/customers").await.len(), 1);
    assert_eq!(create(&gateway, " 00042 ").await.json(201)["invite_code"], "00042");
}
