//! A journal that is cut, damaged, foreign or missing.

use paystile_engine::{Engine, Paging, PlanRules, Rules, Settings, UsageFilter};

use super::*;

/// A gateway that was killed with three charges in its journal.
async fn crashed() -> (Gateway, Customer, Files) {
    let (mut gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    crash_with_calls_in_the_journal(&mut gateway, &customer, 3).await;
    let files = Files::of(&gateway.database);
    (gateway, customer, files)
}

/// No command goes on with part of the books, and none changes them.
async fn assert_refused(gateway: &Gateway, journal: &str, why: &str) {
    let before = Files::of(&gateway.database);
    for arguments in [&["serve"][..], &["verify"], &["backup", "backup.db"]] {
        command(gateway, arguments).await.assert_failure(&[journal, why, "Put back the right file"]);
    }
    assert!(Files::of(&gateway.database) == before);
    assert_eq!(names_in(gateway.directory()), ["paystile.toml"]);
}

/// The rows and the balance that a start finds. In this process, because it is done hundreds of times.
async fn recovered(files: &Files, customer: &Customer) -> (usize, u64) {
    let folder = Database::start(Store::Sqlite).await;
    files.write_to(&folder);
    let plans = [("default".to_owned(), PlanRules::default())].into();
    let books = paystile_engine::BookSettings {
        database: paystile_engine::Database::Sqlite(folder.file("")),
        connections: 8,
        node_lease: Duration::from_secs(15),
        durability: Default::default(),
        rules: Rules { plans, ..Rules::default() },
        destinations: Vec::new(),
        clock: paystile_engine::system_clock(),
    };
    let engine = Engine::open(Settings { books, redis: None }).await.unwrap();
    let rows = engine.usage().search(UsageFilter::default(), Paging::new(None, None).unwrap()).await.unwrap();
    (rows.items.len(), engine.customers().get(customer.id.parse().unwrap()).await.unwrap().balance.get())
}

#[tokio::test]
async fn a_journal_cut_at_any_byte_gives_exactly_its_whole_records() {
    let (mut gateway, _upstream, customer) = setup(Store::Sqlite, "").await;
    let no_flush = gateway.database.lock("usage").await;
    let lengths = || JOURNALS.map(|suffix| gateway.database.file(suffix).metadata().unwrap().len() as usize);
    // Each record's file, and where it ends in it.
    let mut records = Vec::new();
    for _ in 0..2 {
        let before = lengths();
        call(&gateway, &customer, 1).await;
        let file = usize::from(lengths()[1] > before[1]);
        records.push((JOURNALS[file], lengths()[file]));
    }
    gateway.kill().await;
    drop(no_flush);

    let (mut files, (last, length)) = (Files::of(&gateway.database), records[1]);
    let whole_file = files.0[last].clone();
    for cut in 0..=length {
        files.0.insert(last, whole_file[..cut].to_vec());
        let whole = records.iter().filter(|&&(file, end)| file != last || end <= cut).count();
        assert_eq!(recovered(&files, &customer).await, (whole, 100 - 10 * whole as u64), "cut at {cut}");
    }

    // New records go after the last whole one.
    fs::write(gateway.database.file(last), &whole_file[..length - 1]).unwrap();
    gateway.restart().await;
    crash_with_calls_in_the_journal(&mut gateway, &customer, 1).await;
    gateway.verify().await.success();
    gateway.restart().await;
    assert_eq!((gateway.rows(&customer).await.len(), gateway.balance(&customer).await), (2, 80));
}

#[tokio::test]
async fn a_flipped_bit_stops_the_start_until_the_right_file_is_back() {
    let (mut gateway, customer, files) = crashed().await;
    let journal = files.fullest_journal();
    let sound = &files.0[journal];
    let (name, version, identity, first_length) = (0, 17, 20, 37);
    for (place, why) in [
        (name, "damaged"),
        (version, "newer Paystile"),
        (identity, "damaged"),
        (first_length, "damaged 0 bytes into"),
        (sound.len() / 2, "damaged"),
        (sound.len() - 1, "damaged"),
    ] {
        let mut flipped = sound.clone();
        flipped[place] ^= 2;
        fs::write(gateway.database.file(journal), flipped).unwrap();
        assert_refused(&gateway, journal, why).await;
    }
    fs::write(gateway.database.file(journal), sound).unwrap();
    gateway.restart().await;
    assert_eq!(gateway.balance(&customer).await, 70);
}

#[tokio::test]
async fn a_journal_from_another_database_is_refused() {
    let ((gateway, _, files), (_, _, others)) = tokio::join!(crashed(), crashed());
    let (journal, foreign) = (files.fullest_journal(), &others.0[others.fullest_journal()]);
    let its_header_alone = &foreign[..35];
    for bytes in [foreign, its_header_alone] {
        fs::write(gateway.database.file(journal), bytes).unwrap();
        assert_refused(&gateway, journal, "belongs to another database").await;
    }
}

#[tokio::test]
async fn a_database_that_is_older_than_its_journal_is_refused() {
    let (mut gateway, customer, older) = crashed().await;
    gateway.restart().await;
    assert!(gateway.stop().await.success());
    gateway.restart().await;
    crash_with_calls_in_the_journal(&mut gateway, &customer, 1).await;
    fs::write(gateway.database.file(""), &older.0[""]).unwrap();
    assert_refused(&gateway, ".charges-", "goes on at record 4, but the books end at 0").await;
}

#[tokio::test]
async fn a_journal_that_is_missing_after_a_crash_is_refused_until_the_operator_does_without_it() {
    let (mut gateway, customer, files) = crashed().await;
    for journal in JOURNALS {
        fs::remove_file(gateway.database.file(journal)).unwrap();
        assert_refused(&gateway, journal, "is missing").await;
        files.write_to(&gateway.database);
    }
    JOURNALS.iter().for_each(|journal| fs::write(gateway.database.file(journal), "").unwrap());
    gateway.restart().await;
    assert_eq!(gateway.balance(&customer).await, 100);
    gateway.verify().await.success();
}

#[tokio::test]
async fn after_a_clean_stop_and_a_refused_start_the_database_file_alone_is_whole() {
    let (mut gateway, upstream, customer) = setup(Store::Sqlite, "").await;
    call(&gateway, &customer, 3).await;
    assert!(gateway.stop().await.success());
    gateway.database.execute("UPDATE customers SET plan = 'gone'").await;
    command(&gateway, &["serve"]).await.assert_failure(&["gone"]);
    gateway.database.execute("UPDATE customers SET plan = 'default'").await;
    let elsewhere = Database::start(Store::Sqlite).await;
    fs::copy(gateway.database.file(""), elsewhere.file("")).unwrap();
    let moved = Gateway::builder(&upstream.url).start_on(elsewhere.into()).await;
    assert_eq!((moved.rows(&customer).await.len(), moved.balance(&customer).await), (3, 70));
}

#[tokio::test]
async fn verify_counts_the_charges_in_the_journal() {
    let (gateway, customer, _) = crashed().await;
    gateway.verify().await.success();
    // These books add up until the journal's 30 are taken from them.
    gateway
        .database
        .execute("UPDATE accounts SET balance = 20; UPDATE grants SET credits = 20, remaining = 20")
        .await;
    gateway.verify().await.assert_failure(&[&customer.id, "the balance is -10", "charged 30"]);
    command(&gateway, &["backup", "backup.db"]).await.assert_failure(&["was written", "do not add up"]);
}
