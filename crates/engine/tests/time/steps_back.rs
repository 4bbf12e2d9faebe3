//! A clock that steps back: while running, between a stop and a start, and between a crash and a start.

use std::time::Duration;

use paystile_engine::{Code, CustomerFilter, GrantFilter, NewCustomer, NewKey, Paging, UsageFilter};

use crate::shop::{Shop, at};

#[derive(Clone, Copy, Debug)]
enum When {
    Running,
    Stopped,
    Crashed,
}

const WHENS: [When; 3] = [When::Running, When::Stopped, When::Crashed];

async fn step_back(shop: Shop, when: When, time: &str) -> Shop {
    match when {
        When::Running => {
            shop.go_to(at(time));
            shop
        }
        When::Stopped => shop.restart_at(at(time)).await,
        When::Crashed => shop.crash_and_restart_at(at(time)).await,
    }
}

/// Granted by hand, charged, expired and closing.
async fn day(shop: &Shop, date: &str) -> [i64; 4] {
    let statement = shop.statement(date.parse().unwrap(), date.parse().unwrap()).await.figures;
    [statement.granted.manual, statement.charged, statement.expired, statement.closing]
}

#[tokio::test]
async fn a_period_gets_one_allowance_and_the_next_comes_on_time() {
    for when in WHENS {
        let shop = Shop::open("tokyo-daily", "2030-01-10T14:00:00Z").await;
        shop.go_to(at("2030-01-10T15:00:01Z"));
        assert_eq!(shop.call(10).await, Ok(90));
        let shop = step_back(shop, when, "2030-01-10T14:30:00Z").await;
        assert_eq!(shop.call(10).await, Ok(80), "{when:?}");
        for (time, left) in [("2030-01-10T15:00:02Z", 70), ("2030-01-11T15:00:00Z", 90)] {
            shop.go_to(at(time));
            assert_eq!(shop.call(10).await, Ok(left), "{when:?} at {time}");
        }
        assert_eq!(shop.allowances().await, [100, 100, 100], "{when:?}");
        shop.close_and_verify().await;
    }
}

#[tokio::test]
async fn what_has_expired_stays_expired() {
    for when in WHENS {
        let shop = Shop::open("default", "2030-01-10T10:00:00Z").await;
        let expires_at = Some(at("2030-01-10T11:00:00Z"));
        shop.grant(50, expires_at).await;
        let key = shop
            .engine
            .keys()
            .issue(shop.customer, NewKey { expires_at, ..NewKey::default() })
            .await
            .unwrap();
        shop.go_to(at("2030-01-10T11:00:00Z"));
        assert_eq!(shop.call(1).await, Err(Code::InsufficientCredits));

        let shop = step_back(shop, when, "2030-01-10T10:30:00Z").await;
        assert_eq!(shop.call(1).await, Err(Code::InsufficientCredits), "{when:?}");
        assert_eq!(shop.caller(&key).await.err(), Some(Code::InvalidKey), "{when:?}");
        assert_eq!(shop.engine.wall_time(), at("2030-01-10T10:30:00Z"));
        shop.close_and_verify().await;
    }
}

#[tokio::test]
async fn a_closed_day_stays_as_it_was() {
    for when in WHENS {
        let shop = Shop::open("default", "2030-01-31T23:00:00Z").await;
        shop.grant(100, None).await;
        shop.go_to(at("2030-02-01T00:00:01Z"));
        shop.served(1).await;
        assert_eq!(day(&shop, "2030-01-31").await, [100, 0, 0, 100]);

        let shop = step_back(shop, when, "2030-01-31T23:30:00Z").await;
        shop.served(1).await;
        shop.engine.grants().expire(shop.grant(7, None).await, None).await.unwrap();
        assert_eq!(day(&shop, "2030-01-31").await, [100, 0, 0, 100], "{when:?}");
        assert_eq!(day(&shop, "2030-02-01").await, [7, 2, 7, 98], "{when:?}");
        shop.close_and_verify().await;
    }
}

#[tokio::test]
async fn a_day_that_closed_while_nothing_was_booked_stays_closed_after_a_crash() {
    for pause in (0..6).map(|doublings| Duration::from_millis(1200 << doublings)) {
        let shop = Shop::open("default", "2030-01-31T23:00:00Z").await;
        shop.go_to(at("2030-02-01T00:00:01Z"));
        tokio::time::sleep(pause).await;
        let shop = shop.crash_and_restart_at(at("2030-01-31T23:30:00Z")).await;
        shop.grant(7, None).await;
        if day(&shop, "2030-01-31").await == [0; 4] {
            return;
        }
    }
    unreachable!("the new day was never stored");
}

#[tokio::test]
async fn lists_stay_newest_first_and_a_cursor_misses_nothing() {
    let page = |cursor| Paging::new(Some(2), cursor).unwrap();
    for when in WHENS {
        let mut shop = Shop::open("monthly", "2030-01-10T10:00:00Z").await;
        let (mut rows, mut customers, mut grants) = (Vec::new(), Vec::new(), Vec::new());
        for time in ["2030-01-10T09:00:00Z", "2001-01-01T00:00:00Z", "2030-01-10T09:59:59Z"] {
            shop = step_back(shop, when, time).await;
            rows.insert(0, shop.served(1).await);
            grants.insert(0, shop.grant(1, None).await);
            let new = NewCustomer { name: "Later".into(), ..NewCustomer::default() };
            customers.insert(0, shop.engine.customers().create(new).await.unwrap().id);
        }
        let first = shop.engine.usage().search(UsageFilter::default(), page(None)).await.unwrap();
        shop.served(1).await;
        let rest = shop.engine.usage().search(UsageFilter::default(), page(first.next_cursor)).await.unwrap();
        assert_eq!(Vec::from_iter(first.items.iter().chain(&rest.items).map(|row| row.id)), rows, "{when:?}");

        let first = shop.engine.customers().list(CustomerFilter::default(), page(None)).await.unwrap();
        let rest =
            shop.engine.customers().list(CustomerFilter::default(), page(first.next_cursor)).await.unwrap();
        customers.push(shop.customer);
        let listed = Vec::from_iter(first.items.iter().chain(&rest.items).map(|customer| customer.id));
        assert_eq!(listed, customers, "{when:?}");

        let all = || GrantFilter { customer: None, ..GrantFilter::default() };
        let first = shop.engine.grants().list(all(), page(None)).await.unwrap();
        let rest = shop.engine.grants().list(all(), page(first.next_cursor)).await.unwrap();
        let listed = Vec::from_iter(first.items.iter().chain(&rest.items).map(|grant| grant.id));
        assert_eq!(listed[..3], grants, "{when:?}");
    }
}
