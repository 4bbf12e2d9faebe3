//! Labels on usage rows.

use std::time::Duration;

use paystile_engine::{GroupBy, Labels, Paging, SummaryFilter};

use crate::shop::{Shop, at, serve};

#[tokio::test]
async fn labels_are_bounded_survive_a_crash_and_are_summed_by_day() {
    let shop = Shop::open("monthly", "2030-01-10T23:59:59Z").await;
    let labels = |names: &[&str], value: &str| {
        Labels::from_iter(names.iter().map(|&name| (name.into(), value.into())))
    };
    let mut calls = Vec::new();
    for (time, price) in [("2030-01-10T23:59:59.999Z", 3), ("2030-01-11T00:00:00Z", 4)] {
        shop.go_to(at(time));
        let mut call = shop.begin(price).await.accept(|_| Ok(())).await.ok().unwrap();
        call.label(labels(&["a", "b", "c", "d", "e"], &"é\0".repeat(200)));
        calls.push(serve(call.admit(Duration::ZERO).await.ok().unwrap()).await.0);
    }
    let shop = shop.crash_and_restart_at(at("2030-01-12T00:00:00Z")).await;
    let row = shop.engine.usage().get(calls[0]).await.unwrap();
    assert_eq!(row.labels, Some(labels(&["a", "b", "c", "d"], &"é".repeat(128))));

    for (day, credits) in [("2030-01-10", 3), ("2030-01-11", 4)] {
        let day = Some(day.parse().unwrap());
        let filter = SummaryFilter { from: day, to: day, ..SummaryFilter::default() };
        let by = GroupBy::Label("a".parse().unwrap());
        let page = shop.engine.usage().summary(by, filter, Paging::new(None, None).unwrap()).await.unwrap();
        assert_eq!(Vec::from_iter(page.items.iter().map(|totals| totals.credits)), [credits]);
    }
}
