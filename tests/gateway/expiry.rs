//! Grants that expire, and allowances. The engine's own tests move a clock through whole periods.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::support::*;

on_each_store!(
    the_soonest_to_expire_is_spent_first,
    an_expired_grant_pays_for_nothing,
    deleting_a_grant_expires_what_is_left,
    an_allowance_is_granted_once_and_ends_at_local_midnight,
    a_gateway_that_was_down_for_three_days_renews_once,
);

async fn the_soonest_to_expire_is_spent_first(store: Store) {
    let (mut gateway, _upstream, customer) = setup(store, "").await;
    for (credits, expires_at) in [(8, FAR_FUTURE), (6, "2998-01-01T09:00:00+09:00")] {
        let body = json!({"credits": credits, "expires_at": expires_at});
        gateway.admin_post(&customer.path("/grants"), body).await.json(201);
    }
    assert_eq!(gateway.get(&customer, "/").await.receipt(), (200, 10, 104));
    let grants = gateway.grants(&customer).await;
    assert_eq!(column(&grants, "remaining"), [0, 4, 100]);
    assert_eq!(json!(column(&grants, "expires_at")), json!(["2998-01-01T00:00:00.000Z", FAR_FUTURE, null]));

    gateway.restart().await;
    assert_eq!(gateway.get(&customer, "/").await.receipt(), (200, 10, 94));
    assert_eq!(column(&gateway.grants(&customer).await, "remaining"), [0, 0, 94]);
    gateway.verify().await.success();
}

async fn an_expired_grant_pays_for_nothing(store: Store) {
    let (gateway, upstream, _) = setup(store, "").await;
    let customer = gateway.customer(3).await;
    let grant = gateway.create_short_lived(&customer.path("/grants"), json!({"credits": 50})).await;
    // Only the clock is watched: a read would do the check's work for it.
    let expiry: Timestamp = text(&grant["expires_at"]).parse().unwrap();
    eventually("the expiry", async || Timestamp::now() >= expiry).await;

    let refused = gateway.get(&customer, "/").await;
    assert_eq!(refused.assert_problem(402, "insufficient_credits")["balance"], 3);
    assert_eq!((refused.receipt(), upstream.hits()), ((402, 0, 3), 0));
    assert_fields(&gateway.grants(&customer).await[0], json!({"credits": 50, "remaining": 0, "expired": 50}));
    gateway.verify().await.success();
}

async fn deleting_a_grant_expires_what_is_left(store: Store) {
    let (gateway, _upstream, customer) = setup(store, "").await;
    gateway.grant(&customer, 5).await;
    gateway.get(&customer, "/").await.json(200);
    let path = format!("/v1/grants/{}", text(&gateway.grants(&customer).await[1]["id"]));
    for _ in 0..2 {
        assert_eq!(gateway.admin_delete(&path).await.status, 204);
        assert_eq!(gateway.get(&customer, "/").await.receipt(), (402, 0, 5));
        assert_fields(&gateway.grants(&customer).await[1], json!({"remaining": 0, "expired": 90}));
    }
    gateway.admin_delete("/v1/grants/nothing").await.assert_problem(404, "not_found");
    gateway.verify().await.success();
}

#[tokio::test]
async fn an_expiry_must_be_a_time_in_the_future() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    for expires_at in [json!("2001-01-01T00:00:00Z"), json!("2999-01-01T00:00:00"), json!("soon"), json!(5)] {
        let grant = json!({"credits": 1, "expires_at": expires_at});
        gateway.admin_post(&customer.path("/grants"), grant).await.assert_invalid("expires_at");
        let key = json!({"expires_at": expires_at});
        gateway.admin_post(&customer.path("/keys"), key).await.assert_invalid("expires_at");
    }
    assert_eq!(gateway.balance(&customer).await, 100);
}

/// Two daily plans, in a zone that is not UTC and where midnight is hours away. Also that midnight.
fn daily_plans() -> (String, Timestamp) {
    let now = |zone: &str| Timestamp::now().to_zoned_datetime(TimeZone::get(zone).unwrap());
    let zone =
        ["Asia/Tokyo", "Pacific/Honolulu"].into_iter().find(|zone| (1..22).contains(&now(zone).hour()));
    let zone = zone.unwrap();
    let plan = |name, credits| {
        format!("plans.{name}.allowance = {{ credits = {credits}, every = 'day', time_zone = '{zone}' }}\n")
    };
    let midnight = now(zone).tomorrow().unwrap().start_of_day().unwrap();
    (plan("small", 30) + &plan("large", 500), midnight.timestamp())
}

async fn an_allowance_is_granted_once_and_ends_at_local_midnight(store: Store) {
    let (plans, midnight) = daily_plans();
    let (mut gateway, _upstream, customer) = setup(store, &plans).await;
    for plan in ["small", "large", "default", "small"] {
        let changed = gateway.admin_patch(&customer.path(""), json!({"plan": plan})).await.json(200);
        assert_eq!(changed["balance"], 130, "{plan}");
    }
    gateway.restart().await;
    assert_eq!(gateway.get(&customer, "/").await.receipt(), (200, 10, 120));
    let grants = gateway.grants(&customer).await;
    assert_eq!(column(&grants, "remaining"), [20, 100]);
    assert_fields(&grants[0], json!({"kind": "allowance", "expires_at": format!("{midnight:.3}")}));

    let newcomer = gateway.admin_post("/v1/customers", json!({"name": "New", "plan": "large"})).await;
    assert_eq!(newcomer.json(201)["balance"], 500);
    gateway.verify().await.success();
}

async fn a_gateway_that_was_down_for_three_days_renews_once(store: Store) {
    let (mut gateway, _upstream, _) = setup(store, &daily_plans().0).await;
    let customer = gateway.customer_from(json!({"name": "Acme", "plan": "large"})).await;
    assert_eq!(gateway.get(&customer, "/").await.receipt(), (200, 10, 490));
    assert!(gateway.stop().await.success());
    let four_days = 4 * 86_400_000;
    let backdate = format!(
        "UPDATE accounts SET day_renewal = day_renewal - {four_days} WHERE day_renewal > 0;
         UPDATE grants SET created_at = created_at - {four_days}, expires_at = expires_at - {four_days}"
    );
    gateway.database.execute(&backdate).await;
    gateway.restart().await;

    for answer in join_all((0..20).map(|_| gateway.get(&customer, "/"))).await {
        assert_eq!((answer.status, answer.number("x-credits-charged")), (200, 10));
    }
    let grants = gateway.grants(&customer).await;
    assert_eq!(column(&grants, "remaining"), [300, 0]);
    assert_eq!(column(&grants, "expired"), [0, 490]);
    gateway.verify().await.success();
}
