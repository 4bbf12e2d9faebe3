//! Databases that a gateway must not serve from.

use std::os::unix::fs::symlink;

use super::*;

on_each_store!(a_database_from_a_newer_version_is_refused);

async fn a_database_from_a_newer_version_is_refused(store: Store) {
    let (mut gateway, _upstream, customer) = setup(store, "").await;
    call(&gateway, &customer, 1).await;
    gateway.kill().await;
    gateway.database.execute("UPDATE meta SET schema_version = schema_version + 100").await;
    for name in ["serve", "verify"] {
        command(&gateway, &[name]).await.assert_failure(&["schema version", "upgrade Paystile"]);
    }
    gateway.database.execute("UPDATE meta SET schema_version = schema_version - 100").await;
    gateway.restart().await;
    assert_eq!(gateway.balance(&customer).await, 90);
}

#[tokio::test]
async fn a_second_gateway_is_refused_under_any_name_for_the_file() {
    let (gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    let (file, here) = (gateway.database.file(""), gateway.directory());
    let folder = file.parent().unwrap();
    symlink(&file, here.join("link.db")).unwrap();
    symlink("link.db", here.join("link-to-link.db")).unwrap();
    symlink(folder, here.join("data")).unwrap();
    let relative = format!("../{}/./paystile.db", folder.file_name().unwrap().display());
    for name in [file.to_str().unwrap(), "link.db", "link-to-link.db", "data/paystile.db", &relative] {
        let second = command(&gateway, &["serve", "--database", &format!("sqlite:{name}")]).await;
        second.assert_failure(&[name, "in use by another Paystile"]);
    }
    fs::hard_link(&file, here.join("hard.db")).unwrap();
    command(&gateway, &["serve", "--database", "sqlite:hard.db"]).await.assert_failure(&["hard links"]);
    assert_eq!(gateway.get(&customer, "/").await.receipt(), (200, 10, 90));
}

#[tokio::test]
async fn a_database_that_has_gone_or_been_emptied_is_not_made_anew() {
    let (mut gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    let (file, moved) = (gateway.database.file(""), gateway.directory().join("moved.db"));
    for after_a_crash in [true, false] {
        if after_a_crash {
            gateway.kill().await;
        } else {
            assert!(gateway.stop().await.success());
        }
        fs::rename(&file, &moved).unwrap();
        command(&gateway, &["serve"]).await.assert_failure(&["is missing", "Put it back"]);
        fs::write(&file, "").unwrap();
        command(&gateway, &["serve"]).await.assert_failure(&["or empty", "Put it back"]);
        fs::rename(&moved, &file).unwrap();
        gateway.restart().await;
        assert_eq!(gateway.balance(&customer).await, 100);
    }
}
