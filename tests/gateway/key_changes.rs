//! Changing a key, and caps that renew. The engine's own tests move a clock through whole periods.

use crate::support::*;

on_each_store!(
    a_change_takes_effect_and_leaves_the_other_fields,
    what_is_spent_stays_spent_until_the_cap_is_cleared,
    a_cap_renews_once_when_its_period_has_ended,
    limits_reach_both_keys_of_a_rotation,
    a_call_that_outlives_its_cap_is_charged,
);

const ROUTES: &str = r#"routes = [{ name = "read", path = "/read", price = 10 }, { name = "write", path = "/write", price = 10 }]"#;

async fn change(gateway: &Gateway, holder: &Customer, body: Value) -> Answer {
    gateway.admin_patch(&format!("/v1/keys/{}", holder.key_id), body).await
}

async fn listed(gateway: &Gateway, holder: &Customer) -> Value {
    gateway.list(&holder.path("/keys")).await.into_iter().find(|key| key["id"] == *holder.key_id).unwrap()
}

/// Calls until the cap is reached, and counts the calls that were served.
async fn calls_left(gateway: &Gateway, holder: &Customer) -> usize {
    let mut served = 0;
    loop {
        let answer = gateway.get(holder, "/read").await;
        if answer.status != 200 {
            answer.assert_problem(402, "key_cap_reached");
            return served;
        }
        served += 1;
    }
}

async fn a_change_takes_effect_and_leaves_the_other_fields(store: Store) {
    let (mut gateway, _upstream, holder) = setup(store, ROUTES).await;
    gateway.get(&holder, "/write").await.json(200);
    let all =
        json!({"name": "ci", "expires_at": FAR_FUTURE, "routes": ["read"], "cap": 50, "cap_every": "month"});
    for (field, value) in
        ["name", "expires_at", "routes", "cap", "cap_every"].map(|field| (field, &all[field]))
    {
        assert_eq!(change(&gateway, &holder, json!({field: value})).await.json(200)[field], *value);
    }
    gateway.get(&holder, "/write").await.assert_problem(403, "route_not_allowed");
    gateway.restart().await;
    let key = listed(&gateway, &holder).await;
    assert_fields(&key, all);
    assert!(text(&key["cap_renews_at"]).ends_with("-01T00:00:00.000Z"), "{key}");
    assert_eq!(change(&gateway, &holder, json!({})).await.json(200), key);

    let none = json!({"name": null, "expires_at": null, "routes": null, "cap": null});
    change(&gateway, &holder, none.clone()).await.json(200);
    let key = listed(&gateway, &holder).await;
    assert_fields(&key, none);
    assert_fields(&key, json!({"cap_every": null, "cap_renews_at": null, "spent": null}));
    assert_eq!(gateway.get(&holder, "/write").await.receipt(), (200, 10, 80));
}

async fn what_is_spent_stays_spent_until_the_cap_is_cleared(store: Store) {
    let (mut gateway, _upstream, customer) = setup(store, ROUTES).await;
    let holder = gateway.limited_key(&customer, json!({"cap": 10})).await;
    assert_eq!(calls_left(&gateway, &holder).await, 1);
    assert_eq!(change(&gateway, &holder, json!({"cap": 30})).await.json(200)["spent"], 10);
    assert_eq!(calls_left(&gateway, &holder).await, 2);
    assert_eq!(change(&gateway, &holder, json!({"cap": 5})).await.json(200)["spent"], 30);
    assert_eq!(calls_left(&gateway, &holder).await, 0);

    change(&gateway, &holder, json!({"cap": null})).await.json(200);
    assert_eq!(gateway.get(&holder, "/read").await.receipt(), (200, 10, 60));
    assert_eq!(change(&gateway, &holder, json!({"cap": 20})).await.json(200)["spent"], 0);
    gateway.restart().await;
    assert_eq!(calls_left(&gateway, &holder).await, 2);
    gateway.verify().await.success();
}

async fn a_cap_renews_once_when_its_period_has_ended(store: Store) {
    let (mut gateway, _upstream, customer) = setup(store, ROUTES).await;
    let holder = gateway.limited_key(&customer, json!({"cap": 20, "cap_every": "month"})).await;
    assert_eq!(calls_left(&gateway, &holder).await, 2);
    let before = listed(&gateway, &holder).await;
    assert!(gateway.stop().await.success());
    gateway.database.execute("UPDATE key_caps SET renews_at = 86400000").await;
    gateway.restart().await;
    assert_eq!(listed(&gateway, &holder).await["spent"], 0);

    let answers = join_all((0..8).map(|_| gateway.get(&holder, "/read"))).await;
    assert_eq!(answers.iter().filter(|answer| answer.status == 200).count(), 2);
    gateway.restart().await;
    assert_eq!((calls_left(&gateway, &holder).await, listed(&gateway, &holder).await), (0, before));
    gateway.verify().await.success();
}

async fn limits_reach_both_keys_of_a_rotation(store: Store) {
    let (gateway, _upstream, old) = setup(store, ROUTES).await;
    let unrelated = gateway.new_key(&old.id).await;
    let rotated =
        gateway.admin_post(&format!("/v1/keys/{}/rotate", old.key_id), json!({"grace": "9h"})).await;
    let new = Customer::holding(&rotated.json(201));
    change(&gateway, &old, json!({"routes": ["read"], "cap": 20, "name": "old"})).await.json(200);
    assert_eq!(gateway.get(&old, "/read").await.receipt(), (200, 10, 90));
    assert_eq!((calls_left(&gateway, &new).await, calls_left(&gateway, &old).await), (1, 0));
    gateway.get(&new, "/write").await.assert_problem(403, "route_not_allowed");
    assert_eq!(listed(&gateway, &new).await["name"], Value::Null);
    assert_eq!(gateway.get(&unrelated, "/write").await.receipt(), (200, 10, 70));

    let end_of_grace = listed(&gateway, &old).await["expires_at"].clone();
    for later in [json!(FAR_FUTURE), json!(null)] {
        change(&gateway, &new, json!({"expires_at": later})).await.json(200);
        assert_eq!(listed(&gateway, &old).await["expires_at"], end_of_grace);
    }
    let sooner = (jiff::Timestamp::now() + Duration::from_hours(1)).to_string();
    let key = change(&gateway, &new, json!({"expires_at": sooner})).await.json(200);
    assert_eq!(listed(&gateway, &old).await["expires_at"], key["expires_at"]);
}

async fn a_call_that_outlives_its_cap_is_charged(store: Store) {
    let (gateway, upstream, customer) = setup(store, ROUTES).await;
    let (holder, gate) = (gateway.limited_key(&customer, json!({"cap": 10})).await, Gate::default());
    upstream.once(Reply::ok().behind(&gate));
    let call = tokio::spawn(gateway.get(&holder, "/read"));
    upstream.wait_for_hits(1).await;
    change(&gateway, &holder, json!({"cap": null})).await.json(200);
    assert_eq!(gateway.get(&holder, "/read").await.receipt(), (200, 10, 90));
    gate.open();
    assert_eq!(call.await.unwrap().receipt(), (200, 10, 80));
    gateway.verify().await.success();
}

#[tokio::test]
async fn a_bad_change_names_its_field_and_changes_nothing() {
    let (gateway, _upstream, holder) = setup(Store::Sqlite, ROUTES).await;
    let before = listed(&gateway, &holder).await;
    for (field, value) in [
        ("name", json!(" ")),
        ("expires_at", json!("2001-01-01T00:00:00Z")),
        ("routes", json!([])),
        ("routes", json!(["raed"])),
        ("cap", json!(-1)),
        ("cap_every", json!("week")),
        ("cap_every", json!("day")),
        ("spent", json!(0)),
    ] {
        let mut body = json!({"name": "Changed"});
        body[field] = value;
        change(&gateway, &holder, body.clone()).await.assert_invalid(field);
        gateway.admin_post(&holder.path("/keys"), body).await.assert_invalid(field);
    }
    assert_eq!(gateway.list(&holder.path("/keys")).await, [before]);
    gateway.admin_delete(&format!("/v1/keys/{}", holder.key_id)).await;
    change(&gateway, &holder, json!({"expires_at": null})).await.assert_problem(409, "conflict");
}

#[tokio::test]
async fn a_key_is_changed_from_the_command_line() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, ROUTES).await;
    let cli = async |line: String| gateway.cli(&Vec::from_iter(line.split(' '))).await;
    let key =
        cli(format!("key create {} --name ci --cap 5 --cap-every day --json", customer.id)).await.json();
    let update = async |flags: &str| cli(format!("key update {} {flags} --json", text(&key["id"]))).await;
    assert_fields(
        &update(&format!("--route read --cap 9 --expires-at {FAR_FUTURE}")).await.json(),
        json!({"name": "ci", "routes": ["read"], "cap": 9, "cap_every": "day", "expires_at": FAR_FUTURE}),
    );
    assert_fields(&update("--no-cap-every").await.json(), json!({"cap": 9, "cap_every": null}));
    assert_fields(
        &update("--no-name --no-expiry --all-routes --no-cap").await.json(),
        json!({"name": null, "routes": null, "cap": null, "expires_at": null}),
    );
    assert_eq!(update("--cap 1 --no-cap").await.code, Some(2));
}
