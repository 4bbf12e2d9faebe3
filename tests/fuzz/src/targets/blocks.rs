//! Blocks of usage rows and their indexes. No library reads them, so they are compared with what was written.

use paystile_ledger::Outcome;

use crate::model::{CustomerId, KeyId, LoggedRequest, UsageFilter, UsageId, UsageRow};
use crate::store::blocks::block::{self, Block};
use crate::store::blocks::column::Column;
use crate::store::blocks::index::{self, Probe};
use crate::store::blocks::seal::seal;
use crate::store::usage_filter::Search;

const FIRST_SEQ: i64 = 1_800_000_000_000 << 12;

pub fn check(data: &[u8]) {
    let Some((&chance, rest)) = data.split_first() else { return };
    drop(Column::decode(rest, chance.into()));
    let rows = Vec::from_iter((0..).zip(rest.split(|&byte| byte == b'\n').take(300)).map(row));
    let (listed, last_seq) = (Vec::from_iter(&rows), rows[rows.len() - 1].id.seq);
    let (bytes, parts) = (block::encode(&listed, || ()).unwrap(), index::encode(&listed, last_seq));
    let block = Block::open(bytes.clone(), last_seq).unwrap();
    assert_eq!(block.all_rows().unwrap(), rows);
    let labels = block.map_label("model", |value| value).unwrap();
    for (position, row) in rows.iter().enumerate() {
        assert_eq!(*labels.of(position), row.labels.as_ref().map(|labels| labels["model"].as_bytes()));
    }
    for probe in probes(&rows[usize::from(chance) % rows.len()]) {
        assert!(probe.may_match(&parts[probe.part()], last_seq).unwrap(), "the index hides a row");
        drop(probe.may_match(&seal(&[rest]), last_seq));
    }

    // Damage that has passed the checksum must give an error or rows, and no panic.
    let mut damaged = bytes[5..].to_vec();
    for &[high, low, byte] in rest.as_rchunks().1.iter().rev().take(usize::from(chance % 4)) {
        let place = usize::from(u16::from_be_bytes([high, low])) % damaged.len();
        damaged[place] = byte;
    }
    if let Ok(block) = Block::open(seal(&[damaged]), last_seq) {
        drop((block.all_rows(), block.map_label("model", |value| value)));
    }
}

fn row((position, line): (i64, &[u8])) -> UsageRow {
    let byte = |at: usize| line.get(at).copied().unwrap_or(0);
    let text = |at: usize| {
        line.split(|&byte| byte == b',').nth(at).map(|text| String::from_utf8_lossy(text).into_owned())
    };
    let word = |at| text(at).unwrap_or_default().into();
    let id = UsageId { seq: FIRST_SEQ + position * 256 + i64::from(byte(0)), tail: i64::from(byte(1)) << 28 };
    let request =
        LoggedRequest { route: word(0), method: word(1), path: word(2), query: text(3), client_ip: word(4) };
    UsageRow {
        status: u16::from(byte(2)) * 3,
        outcome: Outcome::ALL[usize::from(byte(3)) % Outcome::ALL.len()],
        duration_ms: 1 << (byte(4) % 64),
        idempotency_key: text(5),
        reason: text(6).map(Into::into),
        units: text(7).map(|name| [(name, u64::from(byte(5)))].into()),
        labels: text(8).map(|value| [("model".into(), value)].into()),
        trace_id: text(9),
        ..UsageRow::new(id, CustomerId(byte(6).into()), Some(KeyId(byte(7).into())), word(10), request)
    }
}

/// Of the narrowest searches that must find the row.
fn probes(row: &UsageRow) -> impl Iterator<Item = Probe> {
    let labels = row.labels.iter().flatten().map(|(name, value)| (name.parse().unwrap(), value.to_string()));
    let filter = UsageFilter {
        route: Some(row.route.to_string()),
        method: Some(row.method.to_string()),
        status: Some(row.status..=row.status),
        outcome: Some(row.outcome),
        idempotency_key: row.idempotency_key.clone(),
        min_duration_ms: Some(row.duration_ms),
        reason: row.reason.as_deref().map(Into::into),
        labels: labels.collect(),
        ..UsageFilter::default()
    };
    let scopes = [(None, None), (Some(row.customer_id), row.key_id)];
    scopes
        .into_iter()
        .flat_map(move |(customer, key)| Probe::all_of(&Search { filter: &filter, customer, key }))
}
