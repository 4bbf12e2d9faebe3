//! What each released version wrote must open whole. `tests/fixtures/README.md` describes the sets.

mod company;
mod reading;
mod writing;

use std::path::{Path, PathBuf};
use std::{env, fs};

use sha2::{Digest, Sha256};

use crate::support::*;

const MIGRATIONS: &str = "crates/engine/src/store/migrations";

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn paths_in(folder: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::from_iter(fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()));
    paths.sort();
    paths
}

fn released_sets() -> Vec<PathBuf> {
    let mut sets = paths_in(&in_repository("tests/fixtures"));
    sets.retain(|path| path.is_dir());
    assert!(!sets.is_empty());
    sets
}

/// Lines as `sha256sum` prints them.
fn migration_checksums() -> String {
    let line = |path: &PathBuf| {
        let checksum = hex::encode(Sha256::digest(fs::read(path).unwrap()));
        format!("{checksum}  {}\n", path.file_name().unwrap().display())
    };
    paths_in(&in_repository(MIGRATIONS)).iter().map(line).collect()
}

on_each_store!(
    every_released_version_opens_whole,
    a_slow_upgrade_shows_its_progress_and_survives_a_kill,
    what_the_first_version_forgave_reaches_the_statements,
    the_first_version_has_refunds_and_no_money,
    the_first_versions_customers_are_found_without_accents
);

/// The first version's books, with "Acme Dévices 서울" 1 to `count`, as it stored them.
pub async fn first_version_with_accents(store: Store, count: usize) -> (Database, String) {
    let set = in_repository("tests/fixtures/0.1.0");
    let database = reading::load(&set, store).await;
    let insert = format!(
        "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {count})
         INSERT INTO customers (id, name, plan, status, created_at, search_text)
         SELECT n, 'Acme Dévices 서울 ' || n, 'default', 'active', 0, 'acme dévices 서울 ' || n || '\n' FROM numbers;
         INSERT INTO accounts (customer_id) SELECT id FROM customers WHERE id <= {count}"
    );
    database.execute(&insert).await;
    (database, fs::read_to_string(set.join("config.toml")).unwrap())
}

async fn the_first_versions_customers_are_found_without_accents(store: Store) {
    // More than the migration reads at a time.
    let (database, config) = first_version_with_accents(store, 1100).await;
    let upstream = Upstream::start().await;
    let gateway = Gateway::builder(&upstream.url).config(&config).start_on(database.into()).await;
    for q in ["devices", "서울+dévices"] {
        assert_eq!(gateway.list(&format!("/v1/customers?q={q}")).await.len(), 1100, "{q}");
    }
    assert_eq!(column(&gateway.list("/v1/customers?q=센서+ops@").await, "name"), ["한빛 센서"]);
}

async fn the_first_version_has_refunds_and_no_money(store: Store) {
    let set = in_repository("tests/fixtures/0.1.0");
    let mut opened = reading::open(&set, reading::load(&set, store).await).await;
    let (gateway, always) = (&mut opened.gateway, "from=2001-01-01&to=2998-12-31");
    assert!(column(&gateway.list("/v1/grants").await, "amount").iter().all(Value::is_null));
    let total = gateway.admin_get(&format!("/v1/statements/total?{always}")).await.json(200);
    assert_fields(&total, json!({"borrowed": 0, "repaid": 0, "owed": 0}));
    assert_fields(&total["money"], json!({"sold": 0, "earned": 0, "closing": 0}));
    let by_day = format!("/v1/usage/summary?{always}");
    let days = gateway.list(&by_day).await;
    let refunded: u64 = days.iter().map(|day| day["refunded"].as_u64().unwrap()).sum();
    assert!(refunded > 0 && total["granted"]["refund"] == refunded, "{refunded} in {total}");

    gateway.reconfigure(r#"books = { currency = "KRW", time_zone = "Pacific/Kiritimati" }"#);
    gateway.restart().await;
    assert_eq!(gateway.list(&by_day).await, days);
    gateway.verify().await.success();
}

async fn what_the_first_version_forgave_reaches_the_statements(store: Store) {
    let set = in_repository("tests/fixtures/0.1.0");
    let database = reading::load(&set, store).await;
    database.execute("UPDATE usage SET forgiven = 3000000 WHERE outcome = 'served'").await;
    let gateway = &reading::open(&set, database).await.gateway;
    let forgiven =
        async |path| gateway.list(path).await.iter().map(|it| it["forgiven"].as_u64().unwrap()).sum::<u64>();
    let on_rows = forgiven("/v1/usage").await;
    assert!(on_rows >= 3_000_000);
    assert_eq!(forgiven("/v1/statements?from=2001-01-01&to=2998-12-31").await, on_rows);
}

async fn a_slow_upgrade_shows_its_progress_and_survives_a_kill(store: Store) {
    let set = in_repository("tests/fixtures/0.1.0");
    let database = reading::load(&set, store).await;
    // Either way the migration gets as far as the table `keys` or `key_caps`, and no further.
    let endless = "CREATE TRIGGER endless AFTER UPDATE ON keys BEGIN
        SELECT count(*) FROM (WITH RECURSIVE ones (one) AS (SELECT 1 UNION ALL SELECT one FROM ones) SELECT one FROM ones);
        END";
    let lock = match store {
        Store::Sqlite => {
            database.execute(endless).await;
            None
        }
        Store::Postgres => Some(database.lock("key_caps").await),
    };
    let folder = tempfile::TempDir::new().unwrap();
    let mut serve = paystile(folder.path());
    serve.args(["serve", "--upstream", "http://127.0.0.1:9", "--database", &database.url()]);
    let mut process =
        Process::spawn(serve.args(["--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"]));
    let report =
        |line: &str| serde_json::from_str::<Value>(line).ok().filter(|line| line["step"].as_u64() > Some(1));
    let report = process.watch("a report", |process| process.stderr().lines().find_map(report)).await;
    assert_eq!(report["message"], "still upgrading the database");
    assert!(report["step"].as_u64() < report["steps"].as_u64(), "{report}");
    drop((process, lock));

    assert_eq!(database.count("meta WHERE schema_version = 1").await, 1);
    if store == Store::Sqlite {
        database.execute("DROP TRIGGER endless").await;
    }
    reading::check(&set, store, database).await;
}

async fn every_released_version_opens_whole(store: Store) {
    for set in released_sets() {
        reading::check(&set, store, reading::load(&set, store).await).await;
    }
}

#[tokio::test]
async fn every_released_version_can_be_restored() {
    for set in released_sets() {
        let (old, new) = (reading::load(&set, Store::Sqlite).await, Database::start(Store::Sqlite).await);
        let mut restore = paystile(new.file("").parent().unwrap());
        run(restore.arg("restore").arg(old.file("")).args(["--database", &new.url()])).await.success();
        reading::check(&set, Store::Sqlite, new).await;
    }
}

#[test]
fn no_released_migration_has_changed() {
    let current = migration_checksums();
    for set in released_sets() {
        for line in fs::read_to_string(set.join("migrations.sha256")).unwrap().lines() {
            assert!(current.contains(line), "a released migration was edited; add a new one instead: {line}");
        }
    }
}

/// The set is kept only where `KEEP_FIXTURES` is set.
#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn this_version_writes_a_set_that_it_opens() {
    let scratch = tempfile::TempDir::new().unwrap();
    let set = scratch.path();
    fs::write(set.join("migrations.sha256"), migration_checksums()).unwrap();
    fs::write(set.join("config.toml"), writing::CONFIG).unwrap();
    for store in [Store::Sqlite, Store::Postgres] {
        writing::write(set, store).await;
        reading::check(set, store, reading::load(set, store).await).await;
    }
    if env::var_os("KEEP_FIXTURES").is_some() {
        let kept = in_repository("tests/fixtures").join(env!("CARGO_PKG_VERSION"));
        fs::create_dir_all(&kept).unwrap();
        for file in paths_in(set) {
            fs::write(kept.join(file.file_name().unwrap()), fs::read(&file).unwrap()).unwrap();
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_role_that_could_read_the_first_versions_usage_still_can() {
    let set = in_repository("tests/fixtures/0.1.0");
    let database = reading::load(&set, Store::Postgres).await;
    database.execute("CREATE ROLE reports; GRANT SELECT ON usage TO reports").await;
    let opened = reading::open(&set, database).await;
    let may = |privilege| {
        format!("(VALUES (1)) AS one WHERE has_table_privilege('reports', 'usage', '{privilege}')")
    };
    let database = &opened.gateway.database;
    assert_eq!([database.count(&may("SELECT")).await, database.count(&may("DELETE")).await], [1, 0]);
}
