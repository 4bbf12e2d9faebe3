//! Backups, and what goes wrong with the files that the books are in.

mod backup;
mod blocks;
mod clock;
mod full_disk;
mod journal;
mod opening;
mod partitions;
mod restore;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::Path;

use crate::support::*;

pub const JOURNALS: [&str; 2] = [".charges-a", ".charges-b"];

/// Makes calls while SQLite cannot be written, and kills the gateway.
pub async fn crash_with_calls_in_the_journal(
    gateway: &mut Gateway,
    customer: &Customer,
    calls: usize,
) -> Vec<Answer> {
    let _no_flush = gateway.database.lock("usage").await;
    let answers = call(gateway, customer, calls).await;
    gateway.kill().await;
    answers
}

async fn call(gateway: &Gateway, customer: &Customer, calls: usize) -> Vec<Answer> {
    let answers = join_all((0..calls).map(|_| gateway.get(customer, "/"))).await;
    answers.iter().for_each(|answer| assert_eq!(answer.receipt().1, 10));
    answers
}

async fn command(gateway: &Gateway, arguments: &[&str]) -> Output {
    run(&mut gateway.command(arguments)).await
}

/// A gateway on another database, restored from `backup`.
async fn restored_from(backup: &Path, upstream: &Upstream) -> Gateway {
    let database = Database::start(Store::Sqlite).await;
    let mut restore = paystile(backup.parent().unwrap());
    run(restore.arg("restore").arg(backup).args(["--database", &database.url()])).await.success();
    Gateway::builder(&upstream.url).start_on(database.into()).await
}

fn names_in(folder: &Path) -> Vec<OsString> {
    let mut names = Vec::from_iter(fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name()));
    names.sort();
    names
}

/// The bytes of a stopped gateway's database and journal.
#[derive(Clone, PartialEq)]
struct Files(BTreeMap<&'static str, Vec<u8>>);

impl Files {
    fn of(database: &Database) -> Self {
        let read = |suffix| Some((suffix, fs::read(database.file(suffix)).ok()?));
        let files = ["", "-wal", JOURNALS[0], JOURNALS[1]].into_iter().filter_map(read);
        Self(files.filter(|(_, bytes)| !bytes.is_empty()).collect())
    }

    fn write_to(&self, database: &Database) {
        self.0.iter().for_each(|(suffix, bytes)| fs::write(database.file(suffix), bytes).unwrap());
    }

    fn fullest_journal(&self) -> &'static str {
        JOURNALS.into_iter().max_by_key(|suffix| self.0[suffix].len()).unwrap()
    }
}
