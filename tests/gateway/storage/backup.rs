//! `paystile backup`

use std::collections::HashSet;
use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use super::*;

#[tokio::test]
async fn a_backup_under_load_has_every_receipt_that_was_sent_before_it() {
    const GRANTED: u64 = 100_000_000;
    let (gateway, upstream, _) = setup(Store::Sqlite, "").await;
    let customer = gateway.customer(GRANTED).await;
    let (receipts, done) = (Mutex::new(Vec::new()), AtomicBool::new(false));
    let callers = join_all((0..8).map(async |caller| {
        for turn in (0..20_000).take_while(|_| !done.load(Ordering::Relaxed)) {
            let mut request = gateway.request(&customer, Method::POST, "/");
            if caller == 0 && turn % 50 == 0 {
                request = request.header("Idempotency-Key", turn.to_string());
            }
            let answer = request.fetch().await;
            assert_eq!(answer.receipt().1, 10);
            receipts.lock().push(answer.transaction_id().to_owned());
        }
    }));
    let backups = async {
        let mut sent = Vec::new();
        for name in ["1.db", "2.db", "3.db", "4.db"] {
            upstream.wait_for_hits(upstream.hits() + 150).await;
            sent.push((name, receipts.lock().len()));
            command(&gateway, &["backup", name]).await.success();
            gateway.verify().await.success();
        }
        done.store(true, Ordering::Relaxed);
        sent
    };
    let (_, sent) = tokio::join!(callers, backups);

    let receipts = receipts.into_inner();
    for (name, count) in sent {
        let copy = restored_from(&gateway.directory().join(name), &upstream).await;
        let rows = copy.list("/v1/usage?outcome=served").await;
        let ids: HashSet<_> = rows.iter().map(|row| text(&row["id"])).collect();
        assert!(count >= 100 && receipts[..count].iter().all(|id| ids.contains(id)), "{name}");
        assert_eq!(copy.balance(&customer).await, GRANTED - 10 * rows.len() as u64);
    }
}

#[tokio::test]
async fn a_backup_has_the_journals_charges_whether_the_gateway_runs_was_killed_or_has_stopped() {
    let (mut gateway, upstream, customer) = setup(Store::Sqlite, "").await;
    let no_flush = gateway.database.lock("usage").await;
    call(&gateway, &customer, 3).await;
    command(&gateway, &["backup", "running.db"]).await.success();
    gateway.kill().await;
    drop(no_flush);
    let before = Files::of(&gateway.database);
    command(&gateway, &["backup", "killed.db"]).await.success();
    assert!(Files::of(&gateway.database) == before);
    gateway.restart().await;
    assert!(gateway.stop().await.success());
    command(&gateway, &["backup", "stopped.db"]).await.success();

    assert_eq!(names_in(gateway.directory()), ["killed.db", "paystile.toml", "running.db", "stopped.db"]);
    for name in ["running.db", "killed.db", "stopped.db"] {
        let backup = gateway.directory().join(name);
        assert_eq!(backup.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        let copy = restored_from(&backup, &upstream).await;
        assert_eq!((copy.rows(&customer).await.len(), copy.balance(&customer).await), (3, 70), "{name}");
    }
}

#[tokio::test]
async fn a_backup_overwrites_nothing_and_says_why_it_failed() {
    let (gateway, _upstream, _) = setup(Store::Sqlite, "").await;
    fs::write(gateway.directory().join("taken.db"), "last week's").unwrap();
    command(&gateway, &["backup", "taken.db"]).await.assert_failure(&["taken.db", "exists already"]);
    command(&gateway, &["backup", "nowhere/new.db"]).await.assert_failure(&["nowhere", "No such file"]);
    let mistyped = command(&gateway, &["backup", "new.db", "--database", "sqlite:mistyped.db"]).await;
    mistyped.assert_failure(&["mistyped.db", "No such file"]);
    assert_eq!(names_in(gateway.directory()), ["paystile.toml", "taken.db"]);
    assert_eq!(fs::read_to_string(gateway.directory().join("taken.db")).unwrap(), "last week's");
}

#[tokio::test]
async fn on_postgres_both_commands_point_to_pg_dump() {
    let (directory, unused) = (tempfile::TempDir::new().unwrap(), DeadPort::refusing());
    let url = format!("{}/books", unused.url.replace("http://", "postgres://paystile@"));
    for name in ["backup", "restore"] {
        let refused = run(paystile(directory.path()).args([name, "books.db", "--database", &url])).await;
        refused.assert_failure(&["PostgreSQL", "pg_dump"]);
    }
    assert!(names_in(directory.path()).is_empty());
}
