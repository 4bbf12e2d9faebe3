//! Every statement adds up, and a closed period never changes.

use std::collections::BTreeMap;
use std::time::Duration;

use paystile_engine::{GrantedByKind, Statement, UsageId};
use paystile_ledger::Day;

use crate::shop::{Shop, at, end, serve};

/// Opening, manual, allowance, refund, charged, expired and closing, which must add up.
fn figures(statement: &Statement) -> [i64; 7] {
    let paystile_engine::StatementFigures { opening, granted, charged, expired, closing, .. } =
        statement.figures;
    let GrantedByKind { manual, allowance, payment, refund } = granted;
    assert_eq!(opening + manual + allowance + payment + refund - charged - expired, closing, "{statement:?}");
    [opening, manual, allowance, refund, charged, expired, closing]
}

async fn period(shop: &Shop, from: &str, to: &str) -> [i64; 7] {
    figures(&shop.statement(from.parse().unwrap(), to.parse().unwrap()).await)
}

#[tokio::test]
async fn a_movement_is_booked_on_the_day_that_it_happens() {
    let shop = Shop::open("monthly", "2030-01-31T23:00:00Z").await;
    let gift = shop.grant(200, None).await;
    let call = shop.served(30).await;
    let (_, stream) = shop.stream(7).await;

    shop.go_to(at("2030-02-01T00:00:00Z"));
    let january = [0, 200, 1000, 0, 30, 0, 1170];
    assert_eq!(period(&shop, "2030-01-01", "2030-01-31").await, january);
    end(stream).await;
    shop.engine.refunds().refund(call, Default::default()).await.unwrap();
    shop.engine.grants().expire(gift).await.unwrap();

    shop.go_to(at("2030-06-15T00:00:00Z"));
    assert_eq!(shop.engine.usage().delete_old(Duration::from_hours(90 * 24)).await.unwrap(), 2);
    assert_eq!(period(&shop, "2030-01-01", "2030-01-31").await, january);
    assert_eq!(period(&shop, "2030-02-01", "2030-02-28").await, [1170, 0, 1000, 30, 7, 970 + 200, 1023]);
    assert_eq!(period(&shop, "2030-03-01", "2030-05-31").await, [1023, 0, 0, 0, 0, 993, 30]);
    assert_eq!(period(&shop, "2030-06-01", "2030-06-30").await, [30, 0, 1000, 0, 0, 0, 1030]);
    shop.close_and_verify().await;
}

#[tokio::test]
async fn retention_keeps_young_rows_and_running_streams() {
    let shop = Shop::open("monthly", "2030-01-01T00:00:00Z").await;
    let old = shop.served(1).await;
    let (running, stream) = shop.stream(2).await;
    shop.go_to(at("2030-01-02T00:00:01Z"));
    let young = shop.served(4).await;

    shop.go_to(at("2030-01-03T00:00:00Z"));
    assert_eq!(shop.engine.usage().delete_old(Duration::from_hours(24)).await.unwrap(), 1);
    for (row, kept) in [(old, false), (running, true), (young, true)] {
        assert_eq!(shop.engine.usage().get(row).await.is_ok(), kept);
    }
    assert_eq!(end(stream).await, (2, 993));
    shop.close_and_verify().await;
}

/// Does one thing to the books, or lets time pass.
async fn wander(shop: &Shop, random: &mut fastrand::Rng, unrefunded: &mut Vec<UsageId>) {
    let later = |hours| shop.engine.now().plus(Duration::from_hours(hours));
    match random.u8(..14) {
        0..3 => shop.go_to(later(random.u64(1..20))),
        3 => shop.go_to(later(random.u64(24..96))),
        4 | 5 => drop(shop.grant(random.u64(1..90), random.bool().then(|| later(random.u64(1..70)))).await),
        6 => shop.engine.grants().expire(shop.grant(random.u64(1..90), None).await).await.unwrap(),
        7 => {
            let plans = ["default", "tokyo-daily", "new-york-daily", "small-monthly"];
            shop.change_plan(random.choice(plans).unwrap()).await;
        }
        8 => {
            if let Some(call) = unrefunded.pop() {
                shop.engine.refunds().refund(call, Default::default()).await.unwrap();
            }
        }
        9 => {
            shop.engine.usage().delete_old(Duration::from_hours(24)).await.unwrap();
            unrefunded.clear();
        }
        _ => {
            let call = shop.begin(random.u64(1..60)).await;
            let Ok(call) = shop.admit(call).await else { return };
            shop.go_to(later(random.u64(..3)));
            let (id, receipt) = serve(call).await;
            unrefunded.extend((receipt.charged.get() > 0).then_some(id));
        }
    }
}

#[tokio::test]
async fn whatever_happens_closed_days_stay_as_they_were_and_follow_on() {
    for seed in 0..4 {
        let shop = Shop::open("new-york-daily", "2024-02-25T12:00:00Z").await;
        let (mut random, mut unrefunded) = (fastrand::Rng::with_seed(seed), Vec::new());
        let (first, mut closed) = (shop.engine.now().utc_day(), BTreeMap::new());
        for _ in 0..90 {
            wander(&shop, &mut random, &mut unrefunded).await;
            for day in first.0 + closed.len() as i64..shop.engine.now().utc_day().0 {
                closed.insert(day, figures(&shop.statement(Day(day), Day(day)).await));
            }
        }
        assert!(closed.len() > 15, "seed {seed} did not reach the change of clocks");

        let today = shop.engine.now().utc_day();
        let (mut totals, mut carried) = ([0; 7], 0);
        for day in first.0..=today.0 {
            let line = figures(&shop.statement(Day(day), Day(day)).await);
            assert!(day == today.0 || closed[&day] == line, "seed {seed}: {} changed", Day(day));
            assert_eq!(line[0], carried, "seed {seed}: the opening of {}", Day(day));
            carried = line[6];
            (1..6).for_each(|column| totals[column] += line[column]);
        }
        totals[6] = shop.balance().await as i64;
        assert_eq!(figures(&shop.statement(first, today).await), totals, "seed {seed}");
        shop.close_and_verify().await;
    }
}
