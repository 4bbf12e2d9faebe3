//! Blocks must give the answers that the plain table gives.

use std::time::Duration;

use fastrand::Rng;
use paystile_ledger::{Credits, Moment, Outcome};
use tempfile::TempDir;

use super::index::{self, Probe};
use super::*;
use crate::model::{Entry, KeyId, RowWrite, UsageFilter};
use crate::store::sql::{Sql, sql};
use crate::store::usage_filter::{Search, Span};
use crate::store::usage_groups::{self, Grouping};
use crate::store::value::Row;
use crate::store::{
    Batch, Sqlite, bulk_refunds, erasure, meta, packing, retention, sums, usage, usage_search,
};

const CUSTOMERS: i64 = 6;
const TEXTS: [&str; 5] = ["", "a", "b", "한 \"글\"", "CHARGE"];
const LABELS: [&str; 2] = ["user", "app.team"];
const STATUSES: [u16; 6] = [200, 201, 404, 499, 500, 504];
const DURATIONS: [u64; 7] = [0, 1, 9, 10, 65_534, 65_535, 70_000];

/// Favours the first, so that the last are missing from some blocks.
fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[(0..3).map(|_| random.usize(..choices.len())).min().unwrap()]
}

fn sometimes<T>(random: &mut Rng, make: impl FnOnce(&mut Rng) -> T) -> Option<T> {
    (random.u8(..5) == 0).then(|| make(random))
}

fn text(random: &mut Rng) -> &'static str {
    pick(random, &TEXTS)
}

fn row(random: &mut Rng, id: UsageId) -> UsageRow {
    let customer = pick(random, &Vec::from_iter(1..=CUSTOMERS));
    let credits = |random: &mut Rng| Credits::saturating(pick(random, &[1, 0, 300, 1 << 30]));
    let charged = credits(random);
    let refunded_at =
        sometimes(random, |random| Moment(random.i64(..1 << 40))).filter(|_| !charged.is_zero());
    UsageRow {
        id,
        time: id.time(),
        customer_id: CustomerId(customer),
        key_id: pick(random, &[Some(0), Some(1), None]).map(|key| KeyId(customer * 2 + key)),
        plan: text(random).into(),
        route: text(random).into(),
        method: pick(random, &["GET", "POST", "CHARGE"]).into(),
        path: format!("/items/{}", random.u16(..)).into(),
        query: sometimes(random, text).map(Into::into),
        client_ip: text(random).into(),
        idempotency_key: sometimes(random, text).map(Into::into),
        status: pick(random, &STATUSES),
        outcome: if random.bool() { Outcome::Served } else { random.choice(Outcome::ALL).copied().unwrap() },
        reason: sometimes(random, text).map(Into::into),
        units: sometimes(random, |random| [(text(random).into(), random.u64(..1 << 53))].into()),
        price: credits(random),
        charged,
        forgiven: credits(random),
        refunded_at,
        refunded: refunded_at.map_or(Credits::ZERO, |_| Credits::saturating(random.u64(1..=charged.get()))),
        own_cost: credits(random),
        duration_ms: pick(random, &DURATIONS),
        attempts: random.u32(..3),
        labels: random
            .bool()
            .then(|| (0..2).map(|_| (pick(random, &LABELS).into(), text(random).into())).collect()),
        trace_id: sometimes(random, |random| format!("{:032x}", random.u128(..))),
    }
}

/// Up to three in a millisecond, in about the order in which their calls end.
fn rows(random: &mut Rng, count: i64) -> Vec<UsageRow> {
    let id = |random: &mut Rng, number| UsageId {
        seq: UsageId::first_seq(Moment(number / 3)) + number % 3,
        tail: random.i64(0..1 << 62),
    };
    let mut rows = Vec::from_iter((0..count).map(|number| {
        let id = id(random, number);
        row(random, id)
    }));
    rows.sort_by_cached_key(|row| row.time.0 + pick(random, &[0, 1, 5, 30, count / 4]));
    rows
}

struct Log {
    sqlite: Sqlite,
    _directory: TempDir,
}

impl Log {
    /// The last customer is erased. `block_size` says how many of the next rows go into one block.
    async fn of(mut rows: &[UsageRow], mut block_size: impl FnMut() -> Option<usize>) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let sqlite = Sqlite::open(&directory.path().join("db")).await.unwrap();
        let (mut connection, mut batch) = (sqlite.writer(None).await, Batch::default());
        connection.begin().await.unwrap();
        for id in 1..=CUSTOMERS {
            let customer =
                "INSERT INTO customers (id, name, search_text, plan, status, created_at, erased_at)
                VALUES ($1, '', '', '', 'active', 0, $2)";
            connection.execute(sql!(customer, id, (id == CUSTOMERS).then_some(Moment(0)))).await.unwrap();
            let account =
                "INSERT INTO accounts (customer_id, version, balance, grants_made) VALUES ($1, 0, 0, 0)";
            connection.execute(sql!(account, id)).await.unwrap();
        }
        while !rows.is_empty() {
            let size = block_size();
            let next = rows.split_off(..size.unwrap_or(20).min(rows.len())).unwrap();
            let is_packed = |row: &UsageRow| size.is_some() && !row.is_open();
            add(&mut connection, Vec::from_iter(next.iter().filter(|row| is_packed(row)))).await.unwrap();
            for row in next {
                let write = if is_packed(row) { RowWrite::CountOnly } else { RowWrite::Insert };
                batch.add_entry(entry(row, write));
            }
        }
        batch.save_and_commit(&mut connection).await.unwrap();
        drop(connection);
        Self { sqlite, _directory: directory }
    }

    async fn all_rows(&self) -> Vec<UsageRow> {
        let search = everything(&NO_FILTER);
        usage_search::search(&mut self.sqlite.reader().unwrap(), search).await.unwrap()
    }

    async fn count(&self, table: &str) -> usize {
        let query = Sql::new(format!("SELECT count(*) FROM {table}"));
        self.sqlite.reader().unwrap().value(query).await.unwrap().unwrap()
    }

    /// Takes one random step, and returns all that it answered.
    async fn step(&self, mut random: Rng, rows: &[UsageRow]) -> String {
        let (random, connection) = (&mut random, &mut self.sqlite.writer(None).await);
        let end = rows.len() as i64 / 3;
        let filter = filter(random, end);
        let customer = random.bool().then(|| CustomerId(random.i64(1..=CUSTOMERS + 1)));
        let key = customer.and_then(|id| sometimes(random, |random| KeyId(id.0 * 2 + random.i64(0..2))));
        let some_id = |random: &mut Rng| {
            let id = random.choice(rows).unwrap().id;
            UsageId { tail: id.tail + pick(random, &[0, 0, 1, -1]), ..id }
        };
        let search =
            Search { filter: &filter, customer, key, before: None, limit: pick(random, &[3, 1, 40, 999]) };
        let ids = Vec::from_iter((0..random.usize(1..40)).map(|_| some_id(random)));
        match random.u8(..40) {
            0 => {
                let retention = Duration::from_millis(random.u64(end as u64 * 2 / 3..end as u64));
                let mut deleted = 0;
                while let rows @ 1.. =
                    retention::delete_some(connection, Moment(end), retention).await.unwrap()
                {
                    deleted += rows;
                }
                deleted.to_string()
            }
            1 => {
                let customer = customer.unwrap_or(CustomerId(3));
                let search = Search { customer: Some(customer), ..everything(&filter) };
                let found = usage_search::search(connection, search).await.unwrap();
                let mut ids = Vec::from_iter(found.iter().map(|row| row.id));
                while !ids.is_empty() {
                    let cleared = erasure::clear_rows(connection, customer, &ids).await.unwrap();
                    ids.drain(..cleared);
                }
                found.len().to_string()
            }
            2..5 => {
                let ((mut first, end), mut marked) = (span(random, end), Vec::new());
                while first < end {
                    let search = Search { limit: 40, ..search };
                    let step = bulk_refunds::mark(connection, search, (first, end), Moment(7)).await.unwrap();
                    marked.extend(step.0);
                    first = step.1;
                }
                marked.sort();
                format!("{marked:?}")
            }
            5..8 => {
                let mut batch = Batch::default();
                for mut stored in by_id(connection, &ids).await {
                    stored = row(&mut Rng::with_seed(stored.id.tail.cast_unsigned()), stored.id);
                    batch.rewrite_row(UsageRow { outcome: Outcome::Undone, ..stored });
                }
                batch.save(connection).await.unwrap();
                String::new()
            }
            8..11 => format!("{:?}", by_id(connection, &ids).await),
            11..14 => {
                format!("{:?}", bulk_refunds::preview(connection, search, span(random, end)).await.unwrap())
            }
            14..22 => {
                let by = match random.bool() {
                    true => Grouping::Key(sometimes(random, |random| KeyId(random.i64(0..12)))),
                    false => Grouping::Label(
                        pick(random, &LABELS).parse().unwrap(),
                        sometimes(random, text).map(Into::into),
                    ),
                };
                let UsageFilter { route, from, to, .. } = filter.clone();
                let filter = &UsageFilter { route, from, to, ..UsageFilter::default() };
                let search = Search { filter, key: None, ..search };
                format!("{:?}", usage_groups::summary(connection, search, &by, 9999).await.unwrap().unwrap())
            }
            22 => {
                let sums = sums::of_every_account(connection).await.unwrap();
                format!("{:?}", Vec::from_iter(sums.iter().map(|sums| sums.charged_on_rows)))
            }
            _ => {
                let search = Search { before: random.bool().then(|| some_id(random)), ..search };
                format!("{:?}", usage_search::search(connection, search).await.unwrap())
            }
        }
    }
}

static NO_FILTER: std::sync::LazyLock<UsageFilter> = std::sync::LazyLock::new(UsageFilter::default);

fn everything(filter: &UsageFilter) -> Search<'_> {
    Search { filter, customer: None, key: None, before: None, limit: 99_999 }
}

fn entry(row: &UsageRow, write: RowWrite) -> Entry {
    Entry { at: row.time, row: row.clone(), write, movements: Default::default(), events: Vec::new() }
}

async fn by_id(connection: &mut Connection, ids: &[UsageId]) -> Vec<UsageRow> {
    let mut rows = usage::rows(connection, ids).await.unwrap();
    rows.sort_by_key(|row| row.id);
    rows
}

fn span(random: &mut Rng, end: i64) -> Span {
    let first = random.i64(0..end);
    (UsageId::first_seq(Moment(first)), UsageId::first_seq(Moment(random.i64(first + 1..end + 9))))
}

fn filter(random: &mut Rng, end: i64) -> UsageFilter {
    let mut filter = UsageFilter::default();
    for _ in 0..random.u8(..4) {
        let text = random.choice(TEXTS).unwrap().to_owned();
        match random.u8(..11) {
            0 => filter.route = Some(text),
            1 => filter.method = random.choice(["GET", "post", "PUT"]).map(Into::into),
            2 => filter.status = random.choice(STATUSES).map(|status| status..=status),
            3 => filter.status = random.choice([200..=299, 400..=499, 300..=399, 404..=500]),
            4 => filter.outcome = random.choice(Outcome::ALL).copied(),
            5 => filter.idempotency_key = Some(text),
            6 => filter.from = Some(Moment(random.i64(0..end))),
            7 => filter.to = Some(Moment(random.i64(0..end))),
            8 => filter.min_duration_ms = random.choice(DURATIONS).map(|ms| ms + random.u64(..2)),
            9 => filter.reason = Some(text),
            _ => drop(filter.labels.insert(pick(random, &LABELS).parse().unwrap(), text)),
        }
    }
    filter
}

#[tokio::test]
async fn every_read_and_change_gives_what_the_plain_table_gives() {
    let mut answers_with_rows = 0;
    for seed in 0..12 {
        let mut random = Rng::with_seed(seed);
        let rows = rows(&mut random, 450);
        let plain = Log::of(&rows, || None).await;
        let largest = [6, 30, 200][seed as usize % 3];
        let packed = Log::of(&rows, || (random.u8(..8) > 0).then(|| random.usize(1..largest))).await;
        assert_eq!((plain.count("usage").await, plain.count("usage_blocks").await), (450, 0));
        assert!(packed.count("usage").await < 300);

        for number in 0..150 {
            let step = random.fork();
            let answer = plain.step(step.clone(), &rows).await;
            assert_eq!(packed.step(step, &rows).await, answer, "step {number} of seed {seed}");
            answers_with_rows += usize::from(answer.contains("UsageRow"));
        }
        assert_eq!(packed.all_rows().await, plain.all_rows().await, "seed {seed}");
    }
    assert!(answers_with_rows > 400, "{answers_with_rows}");
}

#[tokio::test]
async fn finished_rows_are_packed_once_they_fill_a_block_and_open_ones_never() {
    let mut rows = rows(&mut Rng::with_seed(1), 19_000);
    let (log, open) =
        (Log::of(&rows[..5000], || None).await, rows.iter().filter(|row| row.is_open()).count());
    let mut connection = log.sqlite.writer(None).await;
    assert!(packing::pack_stored(&mut connection).await.unwrap().is_some());
    assert!(packing::pack_stored(&mut connection).await.unwrap().is_none());
    assert_eq!((log.count("usage").await, log.count("usage_blocks").await), (5000 - MOST_ROWS, 1));

    let mut batch = Batch::default();
    for rows in rows[5000..].chunks(500) {
        rows.iter().for_each(|row| batch.add_entry(entry(row, RowWrite::Insert)));
        batch.pack_new_rows(&mut connection, true).await.unwrap();
    }
    batch.pack_new_rows(&mut connection, false).await.unwrap();
    batch.save(&mut connection).await.unwrap();
    assert_eq!(log.count("usage WHERE outcome IN ('unknown', 'streaming')").await, open);
    assert!(log.count("usage").await < open + 5000 - MOST_ROWS);
    assert_eq!(log.count("usage_blocks WHERE size NOT BETWEEN 2048 AND 4096").await, 0);

    rows.sort_by_key(|row| std::cmp::Reverse(row.id));
    assert!(log.all_rows().await == rows);
}

#[tokio::test]
async fn the_books_go_on_from_the_newest_packed_row() {
    let id = UsageId { seq: UsageId::first_seq(Moment(5000)) + 7, tail: 0 };
    let log = Log::of(&[UsageRow { id, ..UsageRow::sample() }], || Some(1)).await;
    assert_eq!(meta::time_reached(&mut log.sqlite.reader().unwrap()).await.unwrap(), Moment(5000));
}

#[tokio::test]
async fn too_many_rows_are_refused_and_not_summed_in_part() {
    let row = |seq| UsageRow { id: UsageId { seq, tail: 0 }, ..UsageRow::sample() };
    for (rows, block_size) in [(3, None), (30, Some(7))] {
        let log = Log::of(&Vec::from_iter((0..rows).map(row)), || block_size).await;
        let (connection, search) = (&mut log.sqlite.reader().unwrap(), everything(&NO_FILTER));
        let summed = usage_groups::summary(connection, search, &Grouping::Key(None), 3).await.unwrap();
        assert_eq!(summed.unwrap()[0].calls, rows.cast_unsigned());
        assert_eq!(usage_groups::summary(connection, search, &Grouping::Key(None), 2).await.unwrap(), None);
    }
}

#[test]
fn a_change_of_any_byte_is_found() {
    let mut rows = rows(&mut Rng::with_seed(2), 9);
    rows.sort_by_key(|row| row.id);
    let (rows, last_seq) = (Vec::from_iter(&rows), rows[8].id.seq);
    let (data, index) = (block::encode(&rows, || {}).unwrap(), index::encode(&rows, last_seq));
    let probes = [
        Search { customer: Some(rows[0].customer_id), ..everything(&NO_FILTER) },
        everything(&UsageFilter { route: Some(rows[0].route.to_string()), ..UsageFilter::default() }),
    ]
    .map(|search| Probe::all_of(&search).remove(0));
    let changed = |bytes: &[u8], at: usize| [&bytes[..at], &[bytes[at] ^ 0x10], &bytes[at + 1..]].concat();
    assert!(Block::open(data.clone(), last_seq).is_ok());
    assert!((0..data.len()).all(|at| Block::open(changed(&data, at), last_seq).is_err()));
    assert!((0..data.len()).all(|end| Block::open(data[..end].to_vec(), last_seq).is_err()));
    for probe in probes {
        let part = &index[probe.part()];
        assert!(probe.may_match(part, last_seq).unwrap());
        assert!((0..part.len()).all(|at| probe.may_match(&changed(part, at), last_seq).is_err()));
    }
}

#[test]
fn an_index_rules_out_a_value_that_only_other_customers_had() {
    let row = |customer: i64| UsageRow {
        customer_id: CustomerId(customer),
        status: if customer % 2 == 0 { 200 } else { 404 },
        duration_ms: 1500 + customer.cast_unsigned() % 2,
        ..UsageRow::sample()
    };
    let rows = Vec::from_iter((0..1000).map(row));
    let indexes = Vec::from_iter((0..200).map(|block| index::encode(&Vec::from_iter(&rows), block)));
    let any = UsageFilter::default;
    for filter in [
        UsageFilter { status: Some(400..=499), ..any() },
        UsageFilter { min_duration_ms: Some(1501), ..any() },
    ] {
        let [of_even, of_odd] = [6, 7].map(|customer| {
            let probes =
                Probe::all_of(&Search { customer: Some(CustomerId(customer)), ..everything(&filter) });
            let passes = |(block, index): &(i64, &[Vec<u8>; index::PARTS])| {
                probes.iter().all(|probe| probe.may_match(&index[probe.part()], *block).unwrap())
            };
            (0..).zip(&indexes).filter(passes).count()
        });
        assert!(of_even <= 8 && of_odd == 200, "{of_even} {of_odd}");
    }
}

/// The bytes are those of version 1, and must stay readable.
#[test]
fn a_stored_block_and_its_index_still_read() {
    let some = |text: &str| Some(text.to_owned());
    let id = UsageId { seq: UsageId::first_seq(Moment(1_700_000_000_000)), tail: 5 << 32 | 6 };
    let [price, charged, forgiven, refunded, own_cost] = [9, 7, 2, 3, 4].map(Credits::saturating);
    let full = UsageRow {
        id,
        time: id.time(),
        query: some("q=1"),
        client_ip: "192.0.2.1".into(),
        idempotency_key: some("once"),
        status: 404,
        outcome: Outcome::NotCharged,
        reason: Some("why".into()),
        units: Some([("tokens".to_owned(), 300)].into()),
        price,
        charged,
        forgiven,
        refunded_at: Some(Moment(8)),
        refunded,
        own_cost,
        duration_ms: 12,
        labels: Some([("user".to_owned(), "u".to_owned())].into()),
        trace_id: some("ab"),
        ..UsageRow::sample()
    };
    let rows = [UsageRow::sample(), full];
    let data = hex::decode(include_str!("version_1.data.hex").trim()).unwrap();
    assert_eq!(Block::open(data, id.seq).unwrap().all_rows().unwrap(), rows);
    let index = index::encode(&Vec::from_iter(&rows), id.seq).map(hex::encode);
    assert_eq!(Vec::from_iter(include_str!("version_1.index.hex").lines()), index);
}

#[tokio::test]
async fn the_blocks_of_a_span_are_found_without_a_scan() {
    let log = Log::of(&[], || None).await;
    let query = sql!(format!("EXPLAIN QUERY PLAN SELECT last_seq {}", table::IN_SPAN), 0_i64, 1_i64, 2_i64);
    let step = |row: &mut Row| {
        let _numbers: [i64; 3] = [row.take()?, row.take()?, row.take()?];
        row.take::<String>()
    };
    let steps = log.sqlite.reader().unwrap().all(query, step).await.unwrap().join("\n");
    assert!(steps.contains("by_span (last_seq>? AND last_seq<?)") && steps.contains("by_width"), "{steps}");
}
