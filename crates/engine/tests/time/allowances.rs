//! Renewal and expiry, with no background job running.

use std::time::Duration;

use paystile_engine::{Code, NewKey};

use crate::shop::{Shop, at};

#[tokio::test]
async fn an_allowance_renews_at_local_midnight_and_not_at_utcs() {
    let shop = Shop::open("tokyo-daily", "2030-01-10T14:00:00Z").await;
    for (time, left) in [
        ("2030-01-10T14:59:59.999Z", 90),
        ("2030-01-10T15:00:00Z", 90),
        ("2030-01-10T23:59:59.999Z", 80),
        ("2030-01-11T00:00:00Z", 70),
    ] {
        shop.go_to(at(time));
        assert_eq!(shop.call(10).await, Ok(left), "{time}");
    }
    assert_eq!(shop.allowances().await, [100, 100]);
    shop.close_and_verify().await;
}

#[tokio::test]
async fn three_idle_periods_give_one_allowance() {
    let shop = Shop::open("monthly", "2030-01-31T12:00:00Z").await;
    assert_eq!(shop.call(1000).await, Ok(0));
    assert_eq!(shop.call(1).await, Err(Code::InsufficientCredits));
    shop.go_to(at("2030-05-02T00:00:00Z"));
    assert_eq!(shop.call(1).await, Ok(999));
    assert_eq!(shop.allowances().await, [1000, 1000]);
    shop.close_and_verify().await;
}

#[tokio::test]
async fn no_change_of_plan_grants_a_period_twice() {
    let shop = Shop::open("small-monthly", "2030-01-10T00:00:00Z").await;
    for plan in ["monthly", "default", "small-monthly", "monthly"] {
        assert_eq!(shop.change_plan(plan).await, 50, "{plan}");
    }
    shop.go_to(at("2030-02-01T00:00:00Z"));
    assert_eq!(shop.balance().await, 1000);
    shop.close_and_verify().await;
}

#[tokio::test]
async fn a_change_of_plan_ends_the_same_whether_or_not_the_balance_was_read() {
    for read_first in [true, false] {
        let shop = Shop::open("monthly", "2030-01-10T00:00:00Z").await;
        shop.go_to(at("2030-02-01T00:00:05Z"));
        if read_first {
            shop.balance().await;
        }
        assert_eq!(shop.change_plan("small-monthly").await, 1000, "read first: {read_first}");
        shop.close_and_verify().await;
    }
}

/// A call with an idempotency key is checked only once its upload has ended.
#[tokio::test]
async fn a_call_is_checked_against_the_balance_at_the_time_of_the_check() {
    let shop = Shop::open("tokyo-daily", "2030-01-10T14:59:00Z").await;
    assert_eq!(shop.call(100).await, Ok(0));
    let call = shop.begin(10).await;
    shop.go_to(at("2030-01-10T15:00:00Z"));
    assert_eq!(shop.finish(call).await, Ok(90));

    let shop = Shop::open("default", "2030-01-10T14:59:00Z").await;
    shop.grant(10, Some(at("2030-01-10T15:00:00Z"))).await;
    let call = shop.begin(10).await;
    shop.go_to(at("2030-01-10T15:00:00Z"));
    assert_eq!(shop.finish(call).await, Err(Code::InsufficientCredits));
}

#[tokio::test]
async fn upkeep_renews_an_idle_customer_once() {
    let shop = Shop::open("tokyo-daily", "2030-01-10T14:00:00Z").await;
    assert_eq!(shop.engine.grants().catch_up_some().await.unwrap(), 0);
    for time in ["2030-01-10T15:00:00Z", "2030-01-11T15:00:00Z"] {
        shop.go_to(at(time));
        assert_eq!(shop.engine.grants().catch_up_some().await.unwrap(), 1);
        assert_eq!(shop.engine.grants().catch_up_some().await.unwrap(), 0);
    }
    assert_eq!(shop.allowances().await, [100, 100, 100]);
    shop.close_and_verify().await;
}

#[tokio::test]
async fn a_grace_ends_on_time_and_never_outlasts_the_key() {
    let shop = Shop::open("default", "2030-01-10T00:00:00Z").await;
    let new = NewKey { expires_at: Some(at("2030-01-10T03:00:00Z")), ..NewKey::default() };
    let first = shop.engine.keys().issue(shop.customer, new).await.unwrap();
    let second = shop.engine.keys().rotate(first.details.id, Duration::from_hours(1)).await.unwrap();
    let third = shop.engine.keys().rotate(second.details.id, Duration::from_hours(9)).await.unwrap();
    for (time, working) in [
        ("2030-01-10T00:59:59.999Z", [true, true, true]),
        ("2030-01-10T01:00:00Z", [false, true, true]),
        ("2030-01-10T03:00:00Z", [false, false, false]),
    ] {
        shop.go_to(at(time));
        for (key, works) in [&first, &second, &third].into_iter().zip(working) {
            assert_eq!(shop.caller(key).await.err(), (!works).then_some(Code::InvalidKey), "{time}");
        }
    }
}
