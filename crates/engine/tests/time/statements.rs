//! Every statement adds up, and a closed period never changes.

use std::collections::BTreeMap;
use std::time::Duration;

use paystile_engine::{
    CustomerChange, GrantRequest, GrantedByKind, RefundRequest, RepaymentRequest, Statement,
    StatementFigures, UsageId,
};
use paystile_ledger::{Credits, Day, Money};

use crate::shop::{Shop, at, end, serve};

/// Opening, manual, allowance, refund, charged, expired and closing, which must add up.
fn figures(statement: &Statement) -> [i64; 7] {
    let StatementFigures { opening, granted, borrowed, charged, expired, closing, .. } = statement.figures;
    let GrantedByKind { manual, allowance, payment, refund } = granted;
    assert_eq!(
        opening + manual + allowance + payment + refund + borrowed - charged - expired,
        closing,
        "{statement:?}"
    );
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
    shop.engine.grants().expire(gift, None).await.unwrap();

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

/// `opening` and `closing` are in credits, and then in money. `flows` starts with borrowed and repaid.
#[derive(Debug, Default, PartialEq)]
struct Line {
    opening: [i64; 2],
    flows: [i64; 11],
    closing: [i64; 2],
    owed: i64,
}

async fn line(shop: &Shop, from: Day, to: Day) -> Line {
    let statement = shop.statement(from, to).await;
    let [opening, manual, allowance, refund, charged, expired, closing] = figures(&statement);
    let StatementFigures { borrowed, repaid, forgiven, owed, money, .. } = statement.figures;
    assert_eq!(money.opening + money.sold - money.earned - money.expired - money.returned, money.closing);
    assert!(closing >= 0 && owed >= 0 && money.closing >= 0, "{statement:?}");
    Line {
        opening: [opening, money.opening],
        flows: [
            borrowed,
            repaid,
            forgiven,
            manual,
            allowance,
            refund,
            charged,
            expired,
            money.sold,
            money.earned,
            money.expired,
        ],
        closing: [closing, money.closing],
        owed,
    }
}

/// Does one thing to the books, or lets time pass.
async fn wander(shop: &Shop, random: &mut fastrand::Rng, unrefunded: &mut Vec<(UsageId, u64)>) {
    let later = |hours| shop.engine.now().plus(Duration::from_hours(hours));
    let credits = |count| Credits::new(count).unwrap();
    let amount = Money::new(random.u64(..1000)).ok().filter(|_| random.u8(..4) > 0);
    match random.u8(..20) {
        0..3 => shop.go_to(later(random.u64(1..20))),
        3 => shop.go_to(later(random.u64(24..96))),
        step @ 4..7 => {
            let expires_at = random.bool().then(|| later(random.u64(1..70)));
            let request = GrantRequest {
                credits: credits(random.u64(1..60)),
                expires_at,
                amount,
                ..Default::default()
            };
            let grant = shop.engine.grants().create(shop.customer, request).await.unwrap().grant;
            if step == 6 {
                shop.engine.grants().expire(grant.id, None).await.unwrap();
            }
        }
        7 => {
            let plans = ["default", "tokyo-daily", "new-york-daily", "small-monthly"];
            shop.change_plan(random.choice(plans).unwrap()).await;
        }
        8 => {
            if let Some((call, charged)) = unrefunded.pop() {
                let part = random.bool().then(|| credits(random.u64(1..=charged)));
                shop.engine
                    .refunds()
                    .refund(call, RefundRequest { credits: part, ..Default::default() })
                    .await
                    .unwrap();
            }
        }
        9 => {
            shop.engine.usage().delete_old(Duration::from_hours(24)).await.unwrap();
            unrefunded.clear();
        }
        10 => {
            let change =
                CustomerChange { credit_limit: Some(credits(random.u64(..300))), ..Default::default() };
            shop.engine.customers().change(shop.customer, change).await.unwrap();
        }
        11 => {
            let owed = shop.engine.customers().get(shop.customer).await.unwrap().owed.get();
            if owed > 0 {
                let (credits, reference) = (credits(random.u64(1..=owed)), random.u64(..).to_string());
                let request = RepaymentRequest { credits, reference, amount };
                shop.engine.repayments().create(shop.customer, request).await.unwrap();
            }
        }
        12 => {
            let zones = ["UTC", "Pacific/Kiritimati", "Pacific/Pago_Pago", "America/New_York"];
            shop.move_to_zone(random.choice(zones).unwrap()).await;
        }
        _ => {
            // Calls that pass the check together may be forgiven.
            let mut running = Vec::new();
            for _ in 0..random.u8(1..3) {
                running.extend(shop.admit(shop.begin(random.u64(1..60)).await).await);
            }
            shop.go_to(later(random.u64(..3)));
            for call in running {
                let (id, receipt) = serve(call).await;
                unrefunded.extend((receipt.charged.get() > 0).then_some((id, receipt.charged.get())));
            }
        }
    }
}

#[tokio::test]
async fn whatever_happens_closed_days_stay_as_they_were_and_follow_on() {
    let mut seen = [false; 11];
    for seed in 0..4 {
        let shop = Shop::open("new-york-daily", "2024-02-25T12:00:00Z").await;
        let (mut random, mut unrefunded) = (fastrand::Rng::with_seed(seed), Vec::new());
        let (first, mut closed) = (shop.engine.today(), BTreeMap::new());
        for _ in 0..160 {
            wander(&shop, &mut random, &mut unrefunded).await;
            for day in first.0 + closed.len() as i64..shop.engine.today().0 {
                closed.insert(day, line(&shop, Day(day), Day(day)).await);
            }
        }
        assert!(closed.len() > 15, "seed {seed} did not reach the change of clocks");

        let (today, mut total) = (shop.engine.today(), Line::default());
        for day in first.0..=today.0 {
            let line = line(&shop, Day(day), Day(day)).await;
            assert!(day == today.0 || closed[&day] == line, "seed {seed}: {} changed", Day(day));
            assert_eq!(line.opening, total.closing, "seed {seed}: the opening of {}", Day(day));
            assert_eq!(line.owed, total.owed + line.flows[0] - line.flows[1], "seed {seed}: {}", Day(day));
            (total.closing, total.owed) = (line.closing, line.owed);
            total.flows.iter_mut().zip(line.flows).for_each(|(sum, flow)| *sum += flow);
        }
        assert_eq!(line(&shop, first, today).await, total, "seed {seed}");
        let customer = shop.engine.customers().get(shop.customer).await.unwrap();
        assert_eq!((customer.balance.signed(), customer.owed.signed()), (total.closing[0], total.owed));
        seen.iter_mut().zip(total.flows).for_each(|(seen, flow)| *seen |= flow > 0);
        shop.close_and_verify().await;
    }
    assert_eq!(seen, [true; 11], "a kind of flow never happened");
}

#[tokio::test]
async fn a_new_zone_starts_at_its_next_midnight() {
    let shop = Shop::open("monthly", "2030-01-30T16:00:00Z").await;
    shop.move_to_zone("Asia/Seoul").await;
    for (time, price) in
        [("2030-01-30T23:00:00Z", 1), ("2030-01-31T14:59:59Z", 2), ("2030-01-31T15:00:00Z", 4)]
    {
        shop.go_to(at(time));
        shop.served(price).await;
    }
    let shop = shop.crash_and_restart_at(at("2030-01-31T16:00:00Z")).await;
    for (day, charged) in [("2030-01-30", 1), ("2030-01-31", 2), ("2030-02-01", 4)] {
        assert_eq!(period(&shop, day, day).await[4], charged, "{day}");
    }
    shop.close_and_verify().await;
}
