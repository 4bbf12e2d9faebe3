//! A limit on the size of files stands in for a full disk, and needs no root.

use super::*;

async fn assert_refusing(gateway: &Gateway, upstream: &Upstream, customer: &Customer) {
    let hits = upstream.hits();
    gateway.get(customer, "/").await.assert_problem(503, "store_unavailable");
    assert_eq!(upstream.hits(), hits);
    assert_eq!(gateway.admin_get("/readyz").await.status, 503);
}

#[tokio::test]
async fn when_sqlite_and_then_the_journal_fill_up_exactly_the_receipts_are_charged() {
    let (mut gateway, upstream, _) = setup(Store::Sqlite, "").await;
    let mut granted = 1_000_000;
    let customer = gateway.customer(granted).await;
    assert!(gateway.stop().await.success());
    gateway.process = Process::spawn(&mut with_ulimit("-f 256", &gateway.command(&["serve"])));
    (gateway.listen, gateway.admin_listen) = gateway.process.listening().await;

    let refused = wait_for("SQLite to fill up", async || {
        let answer = gateway.admin_post(&customer.path("/grants"), json!({"credits": 1})).await;
        granted += u64::from(answer.status == 201);
        (answer.status != 201).then_some(answer)
    });
    refused.await.assert_problem(503, "store_unavailable");

    let (long_path, mut receipts) = (format!("/{}", "x".repeat(2000)), 0);
    eventually("the journal to fill up", async || {
        for answer in join_all((0..16).map(|_| gateway.get(&customer, &long_path))).await {
            match answer.status {
                200 => receipts += 1,
                _ => drop(answer.assert_problem(503, "store_unavailable")),
            }
        }
        upstream.hits() > receipts
    })
    .await;
    assert!(receipts >= 32, "only {receipts} calls were served from the journal");
    assert_refusing(&gateway, &upstream, &customer).await;
    assert!(gateway.process.stderr().contains("check that the disk has room"));

    assert!(gateway.stop().await.success());
    gateway.restart().await;
    assert_eq!(gateway.list("/v1/usage?outcome=served").await.len(), receipts);
    assert_eq!(gateway.balance(&customer).await, granted - 10 * receipts as u64);
    gateway.verify().await.success();
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn once_there_is_room_again_the_gateway_goes_on_and_the_lost_call_is_free() {
    let (gateway, upstream, customer) = setup(Store::Sqlite, "").await;
    call(&gateway, &customer, 1).await;
    gateway.process.limit_file_size(Some(0));
    let lost = gateway.get(&customer, "/").await;
    lost.assert_problem(503, "store_unavailable");
    assert_eq!((lost.header("x-credits-charged"), upstream.hits()), (None, 2));
    assert_refusing(&gateway, &upstream, &customer).await;

    gateway.process.limit_file_size(None);
    eventually("calls to be served", async || gateway.get(&customer, "/").await.status == 200).await;
    eventually("the lost call to be free", async || gateway.balance(&customer).await == 80).await;
    gateway.verify().await.success();
}

#[tokio::test]
async fn a_start_a_backup_or_a_restore_without_room_says_so_and_loses_nothing() {
    let (mut gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    command(&gateway, &["backup", "old.db"]).await.success();
    crash_with_calls_in_the_journal(&mut gateway, &customer, 3).await;
    for (arguments, blocks) in
        [(&["serve"][..], 8), (&["backup", "new.db"], 128), (&["restore", "old.db"], 128)]
    {
        run(&mut with_ulimit(&format!("-f {blocks}"), &gateway.command(arguments)))
            .await
            .assert_failure(&["the disk has room"]);
    }
    assert_eq!(names_in(gateway.directory()), ["old.db", "paystile.toml"]);
    gateway.restart().await;
    assert_eq!(gateway.balance(&customer).await, 70);
}
