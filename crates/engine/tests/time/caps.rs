//! Caps that renew.

use paystile_engine::{Code, KeyChange};
use paystile_ledger::{Credits, Period};

use crate::shop::{Shop, at, serve};

/// Returns what is spent.
async fn cap_at_20(shop: &Shop, every: Option<Period>) -> u64 {
    let change =
        KeyChange { cap: Some(Credits::new(20).ok()), cap_every: Some(every), ..KeyChange::default() };
    shop.engine.keys().change(shop.key.details.id, change).await.unwrap().spent.unwrap().get()
}

async fn capped(every: Period, time: &str) -> Shop {
    let shop = Shop::open("default", time).await;
    shop.grant(1000, None).await;
    cap_at_20(&shop, Some(every)).await;
    shop
}

#[tokio::test]
async fn a_cap_renews_at_the_start_of_each_utc_period_and_saves_nothing_up() {
    for (every, last_moment, renewal) in [
        (Period::Day, "2032-02-10T23:59:59.999Z", "2032-02-11T00:00:00Z"),
        (Period::Month, "2032-02-29T23:59:59.999Z", "2032-03-01T00:00:00Z"),
    ] {
        let mut shop = capped(every, "2032-02-10T12:00:00Z").await;
        assert_eq!(shop.call(20).await, Ok(980));
        shop.go_to(at(last_moment));
        assert_eq!(shop.call(1).await, Err(Code::KeyCapReached));
        for time in [renewal, "2032-09-15T00:00:00Z"] {
            shop.go_to(at(time));
            shop.call(15).await.unwrap();
            shop = shop.crash_and_restart_at(at(time)).await;
            assert_eq!(shop.call(6).await, Err(Code::KeyCapReached), "{time}");
            shop.call(5).await.unwrap();
        }
        shop.close_and_verify().await;
    }
}

#[tokio::test]
async fn a_call_counts_in_the_period_in_which_it_is_charged() {
    let shop = capped(Period::Day, "2030-01-10T23:59:59Z").await;
    shop.call(5).await.unwrap();
    let running = shop.admit(shop.begin(15).await).await.unwrap();
    shop.go_to(at("2030-01-11T00:00:01Z"));
    serve(running).await;
    let key = shop.engine.keys().get(shop.key.details.id).await.unwrap();
    assert_eq!((key.spent.unwrap().get(), key.cap_renews_at), (15, Some(at("2030-01-12T00:00:00Z"))));
}

#[tokio::test]
async fn a_change_of_period_neither_renews_a_cap_nor_revives_an_ended_period() {
    let shop = capped(Period::Month, "2030-01-10T12:00:00Z").await;
    shop.call(20).await.unwrap();
    for every in [None, Some(Period::Day)] {
        assert_eq!(cap_at_20(&shop, every).await, 20);
    }
    shop.go_to(at("2030-01-11T00:00:00Z"));
    assert_eq!(cap_at_20(&shop, None).await, 0);
    assert_eq!(shop.call(20).await, Ok(960));
    shop.go_to(at("2031-01-01T00:00:00Z"));
    assert_eq!(shop.call(1).await, Err(Code::KeyCapReached));
}
