//! `books.time_zone`. At any moment, one of these two zones is on another date than UTC.

use jiff::{Timestamp, ZonedDateTime};

use super::*;

on_each_store!(days_are_those_of_the_zone, booked_days_stay_when_the_zone_changes);

const ZONES: [&str; 2] = ["Pacific/Kiritimati", "Pacific/Pago_Pago"];

fn local(time: &Value, zone: &str) -> ZonedDateTime {
    text(time).parse::<Timestamp>().unwrap().in_tz(zone).unwrap()
}

async fn days_are_those_of_the_zone(store: Store) {
    for zone in ZONES {
        let (gateway, _upstream, customer) = setup(store, &format!("books.time_zone = '{zone}'")).await;
        let call = gateway.get(&customer, "/").await;
        let day = local(&gateway.row(&call).await["time"], zone).date();
        assert_eq!(column(&gateway.list("/v1/usage/summary").await, "group"), [day.to_string()]);
        for (day, count) in [(day.yesterday().unwrap(), 0), (day, 1), (day.tomorrow().unwrap(), 0)] {
            let of_customer = format!("usage?customer={}&", customer.id);
            for list in ["usage?", &of_customer, "grants?", "usage/summary?", "usage/summary?group_by=key&"] {
                let found = gateway.list(&format!("/v1/{list}from={day}&to={day}")).await;
                assert_eq!(found.len(), count, "{list} on {day} in {zone}");
            }
            let line = gateway.list(&format!("/v1/statements?from={day}&to={day}")).await.remove(0);
            assert_eq!([&line["charged"], &line["granted"]["manual"]], [10 * count, 100 * count]);
        }

        let key = gateway
            .admin_post(&customer.path("/keys"), json!({"cap": 5, "cap_every": "day"}))
            .await
            .json(201);
        let midnight = local(&key["created_at"], zone).tomorrow().unwrap().start_of_day().unwrap();
        assert_eq!(local(&key["cap_renews_at"], zone), midnight);
    }
}

async fn booked_days_stay_when_the_zone_changes(store: Store) {
    let (mut gateway, _upstream, customer) = setup(store, "").await;
    let call = gateway.get(&customer, "/").await;
    let day = local(&gateway.row(&call).await["time"], "UTC").date();
    let lists = ["usage", "usage/summary", "grants", "statements"]
        .map(|list| format!("/v1/{list}?from={day}&to={day}"));
    let before = join_all(lists.iter().map(|list| gateway.list(list))).await;
    assert!(before.iter().all(|items| items.len() == 1));
    for zone in ZONES {
        gateway.reconfigure(&format!("books.time_zone = '{zone}'"));
        gateway.restart().await;
        assert_eq!(join_all(lists.iter().map(|list| gateway.list(list))).await, before, "{zone}");
    }
}
