//! A start with the clock behind the books. The engine's own tests move the clock in other ways.

use jiff::{SignedDuration, Timestamp};

use super::*;
use crate::payments;

on_each_store!(a_gateway_whose_clock_is_behind_says_so_and_books_nothing_in_the_past);

async fn a_gateway_whose_clock_is_behind_says_so_and_books_nothing_in_the_past(store: Store) {
    let (mut gateway, _upstream, customer) = setup(store, payments::STRIPE).await;
    gateway.kill().await;
    let ahead = (Timestamp::now() + SignedDuration::from_hours(48)).as_millisecond();
    gateway.database.execute(&format!("UPDATE grants SET created_at = {ahead}")).await;
    gateway.restart().await;
    let is_reported = |process: &Process| process.stderr().contains("the clock is behind").then_some(());
    gateway.process.watch("the clock was reported", is_reported).await;

    let row = gateway.row(&call(&gateway, &customer, 1).await[0]).await;
    assert!(text(&row["time"]).parse::<Timestamp>().unwrap().as_millisecond() > ahead, "{row}");
    // A signature is still judged by the clock.
    assert_eq!(payments::send(&gateway, &payments::event("cs_1", &customer.id)).await, "granted");
    assert_eq!(column(&gateway.grants(&customer).await, "kind"), ["payment", "manual"]);
    gateway.verify().await.success();
}
