//! `paystile restore`

use std::os::unix::fs::{PermissionsExt, symlink};

use super::*;

/// `backup.db` has a balance of 90.
async fn backed_up() -> (Gateway, Upstream, Customer) {
    let (gateway, upstream, customer) = setup(Store::Sqlite, "").await;
    call(&gateway, &customer, 1).await;
    command(&gateway, &["backup", "backup.db"]).await.success();
    (gateway, upstream, customer)
}

#[tokio::test]
async fn a_restore_replays_nothing_old_and_can_be_undone() {
    let (mut gateway, _upstream, customer) = backed_up().await;
    gateway.grant(&customer, 1000).await;
    let no_flush = gateway.database.lock("usage").await;
    call(&gateway, &customer, 2).await;
    command(&gateway, &["restore", "backup.db"]).await.assert_failure(&["in use", "Stop that first"]);
    gateway.kill().await;
    let crashed = Files::of(&gateway.database);
    drop(no_flush);
    assert!(crashed.0.contains_key("-wal"));
    crashed.write_to(&gateway.database);

    let said = command(&gateway, &["restore", "backup.db"]).await.success();
    assert_eq!(gateway.database.file("").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let journal = crashed.fullest_journal();
    fs::write(gateway.database.file(journal), &crashed.0[journal]).unwrap();
    command(&gateway, &["serve"]).await.assert_failure(&["belongs to another database"]);
    fs::remove_file(gateway.database.file(journal)).unwrap();
    gateway.restart().await;
    assert_eq!(gateway.get(&customer, "/").await.receipt(), (200, 10, 80));

    gateway.kill().await;
    let aside = said.lines().find_map(|line| line.split_once(" are in ")).unwrap().1.trim_end_matches('.');
    command(&gateway, &["restore", &format!("{aside}/paystile.db")]).await.success();
    gateway.restart().await;
    assert_eq!(gateway.balance(&customer).await, 1070);
}

#[tokio::test]
async fn a_bad_file_is_refused_and_changes_nothing() {
    let (mut gateway, _upstream, customer) = backed_up().await;
    crash_with_calls_in_the_journal(&mut gateway, &customer, 2).await;
    gateway.verify().await.success();
    let folder = gateway.database.file("").parent().unwrap().to_owned();
    let before = (Files::of(&gateway.database), names_in(&folder));

    let (good, bad) =
        (fs::read(gateway.directory().join("backup.db")).unwrap(), gateway.directory().join("bad.db"));
    let mut scribbled = good.clone();
    scribbled[3 * 4096..][..4096].fill(0xff);
    for (bytes, sql, why) in [
        (&b"name,email\nAcme,ops@example.com\n"[..], "", "not a database"),
        (&[], "", "no Paystile books"),
        (&[], "CREATE TABLE notes (text)", "no Paystile books"),
        (&good[..good.len() / 2], "", "malformed"),
        (&scribbled, "", "damaged"),
        (&good, "UPDATE meta SET schema_version = 99", "upgrade Paystile"),
        (&good, "UPDATE accounts SET balance = 91", "do not add up"),
    ] {
        fs::write(&bad, bytes).unwrap();
        if !sql.is_empty() {
            rusqlite::Connection::open(&bad).unwrap().execute_batch(sql).unwrap();
        }
        command(&gateway, &["restore", "bad.db"]).await.assert_failure(&["cannot restore bad.db", why]);
    }
    command(&gateway, &["restore", "absent.db"]).await.assert_failure(&["absent.db", "No such file"]);
    command(&gateway, &["restore", "."]).await.assert_failure(&["not a file"]);
    assert!((Files::of(&gateway.database), names_in(&folder)) == before);
}

#[tokio::test]
async fn a_restore_replaces_a_ruined_database_and_one_behind_a_link() {
    let (mut gateway, _upstream, customer) = backed_up().await;
    gateway.kill().await;
    fs::remove_file(gateway.database.file("-wal")).unwrap();
    fs::write(gateway.database.file(""), [0xff; 8192]).unwrap();
    command(&gateway, &["serve"]).await.assert_failure(&["paystile.db", "not a database"]);
    let link = gateway.directory().join("link.db");
    symlink(gateway.database.file(""), &link).unwrap();
    for _ in ["ruined", "missing"] {
        command(&gateway, &["restore", "backup.db", "--database", "sqlite:link.db"]).await.success();
        assert!(link.is_symlink());
        gateway.restart().await;
        assert_eq!(gateway.get(&customer, "/").await.receipt(), (200, 10, 80));
        gateway.kill().await;
        fs::remove_file(gateway.database.file("")).unwrap();
    }
}

#[tokio::test]
async fn no_gateway_starts_on_half_a_restore() {
    let (mut gateway, _upstream, customer) = backed_up().await;
    assert!(gateway.stop().await.success());
    fs::rename(gateway.database.file(""), gateway.database.file(".restoring")).unwrap();
    command(&gateway, &["serve"]).await.assert_failure(&["run `paystile restore` again"]);
    command(&gateway, &["restore", "backup.db"]).await.success();
    gateway.restart().await;
    assert_eq!(gateway.balance(&customer).await, 90);
}

#[tokio::test]
async fn a_restore_in_the_wrong_folder_says_where_it_went() {
    let (gateway, _upstream, _customer) = backed_up().await;
    let folder = tempfile::tempdir().unwrap();
    let said = run(paystile(folder.path()).arg("restore").arg(gateway.directory().join("backup.db")))
        .await
        .success();
    let made = folder.path().canonicalize().unwrap().join("paystile.db");
    assert!(said.contains(made.to_str().unwrap()) && said.contains("No database was there"), "{said}");
}
