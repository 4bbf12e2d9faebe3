//! The layout of a block: usage rows in the order of their ids, column by column.
//!
//! Fields that go together share a column. Each column is compressed by itself, so a search opens only those that it
//! asks about. The order and the types of the fields here are the stored format.

use std::cell::OnceCell;
use std::ops::Range;

use paystile_ledger::{Credits, Moment, Outcome};
use serde::{Deserialize, Serialize};

use super::StoreError;
use super::column::{self, Column, Damaged, Values};
use super::seal::{damaged, seal, unseal};
use crate::model::ids::NODE_SHIFT;
use crate::model::{CustomerId, KeyId, UsageId, UsageRow};

#[derive(Clone, Copy)]
pub enum Field {
    /// From the `seq` of the row before.
    SeqStep,
    Node,
    Random,
    Caller,
    Kind,
    Bill,
    Duration,
    Path,
    Query,
    ClientIp,
    IdempotencyKey,
    Units,
    Labels,
    TraceId,
}

const COLUMNS: usize = Field::TraceId as usize + 1;

#[derive(Serialize, Deserialize)]
pub struct Caller<'a> {
    pub customer: CustomerId,
    pub key: Option<KeyId>,
    plan: &'a str,
}

#[derive(Serialize, Deserialize)]
pub struct Kind<'a> {
    pub route: &'a str,
    pub method: &'a str,
    pub status: u16,
    pub outcome: Outcome,
    pub reason: Option<&'a str>,
    attempts: u32,
}

#[derive(Serialize, Deserialize)]
pub struct Bill {
    price: Credits,
    pub charged: Credits,
    pub forgiven: Credits,
    pub own_cost: Credits,
    pub refunded: Credits,
    pub refunded_at: Option<Moment>,
}

#[derive(Serialize, Deserialize)]
struct Header {
    first_seq: i64,
    last_seq: i64,
    rows: u16,
    column_lengths: [u32; COLUMNS],
}

/// `rows` are in the order of their ids. `pause` is called between the columns.
pub fn encode(rows: &[&UsageRow], pause: impl Fn()) -> Result<Vec<u8>, StoreError> {
    let (first_seq, last_seq) = (rows[0].id.seq, rows[rows.len() - 1].id.seq);
    let mut columns = vec![Vec::new(); COLUMNS];
    macro_rules! put {
        ($field:ident, $cell:expr) => {
            columns[Field::$field as usize] =
                column::encode(rows.iter().copied().map($cell)).map_err(StoreError::other)?;
            pause();
        };
    }
    let mut seq = first_seq;
    put!(SeqStep, |row| row.id.seq.wrapping_sub(std::mem::replace(&mut seq, row.id.seq)));
    put!(Node, |row| row.id.node());
    put!(Random, |row| (row.id.tail as u32).to_le_bytes());
    put!(Caller, |row| Caller { customer: row.customer_id, key: row.key_id, plan: &row.plan });
    put!(Kind, |row| Kind {
        route: &row.route,
        method: &row.method,
        status: row.status,
        outcome: row.outcome,
        reason: row.reason.as_deref(),
        attempts: row.attempts,
    });
    put!(Bill, |&UsageRow { price, charged, forgiven, own_cost, refunded, refunded_at, .. }| {
        Bill { price, charged, forgiven, own_cost, refunded, refunded_at }
    });
    put!(Duration, |row| row.duration_ms);
    put!(Path, |row| row.path.as_str());
    put!(Query, |row| &row.query);
    put!(ClientIp, |row| row.client_ip.as_str());
    put!(IdempotencyKey, |row| &row.idempotency_key);
    put!(Units, |row| &row.units);
    put!(Labels, |row| &row.labels);
    put!(TraceId, |row| &row.trace_id);

    let column_lengths = std::array::from_fn(|field| columns[field].len() as u32);
    let header = Header { first_seq, last_seq, rows: rows.len() as u16, column_lengths };
    columns.insert(0, postcard::to_stdvec(&header).map_err(StoreError::other)?);
    Ok(seal(&columns))
}

/// A stored block. A row is named by its position in it.
pub struct Block {
    pub first_seq: i64,
    pub last_seq: i64,
    rows: u16,
    bytes: Vec<u8>,
    /// Each with its place in `bytes`, and opened when it is first read.
    columns: [(Range<usize>, OnceCell<Column>); COLUMNS],
}

impl Block {
    pub fn open(bytes: Vec<u8>, last_seq: i64) -> Result<Self, StoreError> {
        let (header, rest) =
            postcard::take_from_bytes::<Header>(unseal(&bytes, last_seq)?).map_err(|_| damaged(last_seq))?;
        let mut end = bytes.len() - rest.len();
        let columns = header.column_lengths.map(|length| {
            let start = end;
            end = end.saturating_add(length as usize);
            (start..end, OnceCell::new())
        });
        if end != bytes.len() || header.last_seq != last_seq {
            return Err(damaged(last_seq));
        }
        Ok(Self { first_seq: header.first_seq, last_seq, rows: header.rows, bytes, columns })
    }

    pub fn positions(&self) -> Range<usize> {
        0..self.rows.into()
    }

    pub fn ids(&self) -> Result<Vec<UsageId>, StoreError> {
        let steps = self.map(Field::SeqStep, |step: i64| step)?;
        let nodes = self.map(Field::Node, |node: i64| node << NODE_SHIFT)?;
        let random = self.map(Field::Random, |bytes| i64::from(u32::from_le_bytes(bytes)))?;
        let mut seq = self.first_seq;
        let id = |row| {
            seq = seq.wrapping_add(*steps.of(row));
            UsageId { seq, tail: nodes.of(row) | random.of(row) }
        };
        Ok(self.positions().map(id).collect())
    }

    /// Calls `make` once for each distinct value of the field, which must be read as the type that it was put in as.
    pub fn map<'a, T: Deserialize<'a>, U>(
        &'a self,
        field: Field,
        make: impl FnMut(T) -> U,
    ) -> Result<Values<'a, U>, StoreError> {
        self.column(field).and_then(|column| column.map(make)).map_err(|Damaged| damaged(self.last_seq))
    }

    /// Like [`Self::map`], for the value that each row has for one label.
    pub fn map_label<'a, U>(
        &'a self,
        name: &str,
        mut make: impl FnMut(Option<&'a [u8]>) -> U,
    ) -> Result<Values<'a, U>, StoreError> {
        let values = |column: &'a Column| column.map_encoded(|labels| label_in(labels, name).map(&mut make));
        self.column(Field::Labels).and_then(values).map_err(|Damaged| damaged(self.last_seq))
    }

    pub fn rows(&self, positions: impl IntoIterator<Item = usize>) -> Result<Vec<UsageRow>, StoreError> {
        let ids = self.ids()?;
        let rows = positions.into_iter().map(|row| self.row(row, ids[row]));
        rows.collect::<Result<_, _>>().map_err(|Damaged| damaged(self.last_seq))
    }

    pub fn all_rows(&self) -> Result<Vec<UsageRow>, StoreError> {
        self.rows(self.positions())
    }

    fn row(&self, row: usize, id: UsageId) -> Result<UsageRow, Damaged> {
        let Caller { customer, key, plan } = self.cell(Field::Caller, row)?;
        let Kind { route, method, status, outcome, reason, attempts } = self.cell(Field::Kind, row)?;
        let Bill { price, charged, forgiven, own_cost, refunded, refunded_at } =
            self.cell(Field::Bill, row)?;
        Ok(UsageRow {
            id,
            time: id.time(),
            customer_id: customer,
            key_id: key,
            plan: plan.into(),
            route: route.into(),
            method: method.into(),
            path: self.cell(Field::Path, row)?,
            query: self.cell(Field::Query, row)?,
            client_ip: self.cell(Field::ClientIp, row)?,
            idempotency_key: self.cell(Field::IdempotencyKey, row)?,
            status,
            outcome,
            reason: reason.map(Into::into),
            units: self.cell(Field::Units, row)?,
            price,
            charged,
            forgiven,
            refunded_at,
            refunded,
            own_cost,
            duration_ms: self.cell(Field::Duration, row)?,
            attempts,
            labels: self.cell(Field::Labels, row)?,
            trace_id: self.cell(Field::TraceId, row)?,
        })
    }

    fn cell<'a, T: Deserialize<'a>>(&'a self, field: Field, row: usize) -> Result<T, Damaged> {
        self.column(field)?.cell(row)
    }

    fn column(&self, field: Field) -> Result<&Column, Damaged> {
        let (place, opened) = &self.columns[field as usize];
        if let Some(column) = opened.get() {
            return Ok(column);
        }
        let column = Column::decode(&self.bytes[place.clone()], self.rows)?;
        Ok(opened.get_or_init(|| column))
    }
}

/// Finds a label in an encoded `Option<Labels>`, without building the map.
fn label_in<'a>(labels: &'a [u8], name: &str) -> postcard::Result<Option<&'a [u8]>> {
    let (count, mut rest) = postcard::take_from_bytes::<Option<usize>>(labels)?;
    for _ in 0..count.unwrap_or(0) {
        let (found, value);
        ((found, value), rest) = postcard::take_from_bytes::<(&[u8], &[u8])>(rest)?;
        if found == name.as_bytes() {
            return Ok(Some(value));
        }
    }
    Ok(None)
}
