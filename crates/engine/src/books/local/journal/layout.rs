//! The bytes of a journal entry, in each version of the journal. Fields are stored by position, so a released
//! version never changes: add another, and go on reading the old ones.

use std::borrow::Cow;
use std::collections::BTreeMap;

use paystile_ledger::{Credits, Event, Moment, Movement, Outcome};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::model::{CustomerId, Entry, KeyId, Labels, LoggedRequest, RowWrite, UsageId, UsageRow};

#[derive(Clone, Copy, PartialEq)]
pub enum Version {
    One,
    Two,
}

impl Version {
    pub const CURRENT: Self = Self::Two;
    pub const ALL: [Self; 2] = [Self::Two, Self::One];

    /// As a file's header has it.
    pub fn name(self) -> &'static [u8] {
        match self {
            Self::One => b"1\n",
            Self::Two => b"2\n",
        }
    }

    pub fn decode(self, bytes: &[u8]) -> postcard::Result<Entry> {
        match self {
            Self::One => {
                let layout = postcard::from_bytes::<Layout<'_, Moment, Option<Moment>, ()>>(bytes);
                layout.map(|layout| layout.into_entry(|()| Default::default()))
            }
            Self::Two => postcard::from_bytes::<Layout<'_>>(bytes).map(|layout| {
                layout.into_entry(|(labels, own_cost, trace_id)| {
                    (labels.into_owned(), own_cost, trace_id.into_owned())
                })
            }),
        }
    }
}

/// What version 2 added to a row: its labels, its cost and its trace id.
type LaterFields = (Option<Labels>, Credits, Option<String>);

/// The parameters are the types of the fields that only some versions have. `()` takes no bytes.
#[derive(Serialize, Deserialize)]
pub struct Layout<
    'a,
    Time = (),
    RefundedAt = (),
    Added = (Cow<'a, Option<Labels>>, Credits, Cow<'a, Option<String>>),
> {
    at: Moment,
    id: UsageId,
    time: Time,
    customer_id: CustomerId,
    key_id: KeyId,
    plan: &'a str,
    route: &'a str,
    method: &'a str,
    path: &'a str,
    query: Option<&'a str>,
    client_ip: &'a str,
    idempotency_key: Option<&'a str>,
    status: u16,
    outcome: Outcome,
    reason: Option<&'a str>,
    units: Cow<'a, Option<BTreeMap<String, u64>>>,
    price: Credits,
    charged: Credits,
    forgiven: Credits,
    refunded_at: RefundedAt,
    duration_ms: u64,
    attempts: u32,
    added: Added,
    write: RowWrite,
    movements: SmallVec<[Movement; 2]>,
    events: Vec<Event>,
}

impl<'a> Layout<'a> {
    pub fn new(
        at: Moment,
        row: &'a UsageRow,
        write: RowWrite,
        movements: SmallVec<[Movement; 2]>,
        events: Vec<Event>,
    ) -> Self {
        Self {
            at,
            id: row.id,
            time: (),
            customer_id: row.customer_id,
            key_id: row.key_id.unwrap_or(KeyId::NONE),
            plan: &row.plan,
            route: &row.route,
            method: &row.method,
            path: &row.path,
            query: row.query.as_deref(),
            client_ip: &row.client_ip,
            idempotency_key: row.idempotency_key.as_deref(),
            status: row.status,
            outcome: row.outcome,
            reason: row.reason.as_deref(),
            units: Cow::Borrowed(&row.units),
            price: row.price,
            charged: row.charged,
            forgiven: row.forgiven,
            refunded_at: (),
            duration_ms: row.duration_ms,
            attempts: row.attempts,
            added: (Cow::Borrowed(&row.labels), row.own_cost, Cow::Borrowed(&row.trace_id)),
            write,
            movements,
            events,
        }
    }

    pub fn of(entry: &'a Entry) -> Self {
        Self::new(entry.at, &entry.row, entry.write, entry.movements.clone(), entry.events.clone())
    }
}

impl<Time, RefundedAt, Added> Layout<'_, Time, RefundedAt, Added> {
    fn into_entry(self, read: fn(Added) -> LaterFields) -> Entry {
        let (labels, own_cost, trace_id) = read(self.added);
        let request = LoggedRequest {
            route: self.route.into(),
            method: self.method.into(),
            path: self.path.into(),
            query: self.query.map(Into::into),
            client_ip: self.client_ip.into(),
        };
        let key = Some(self.key_id).filter(|key| *key != KeyId::NONE);
        let row = UsageRow {
            idempotency_key: self.idempotency_key.map(Into::into),
            status: self.status,
            outcome: self.outcome,
            reason: self.reason.map(Into::into),
            units: self.units.into_owned(),
            price: self.price,
            charged: self.charged,
            forgiven: self.forgiven,
            duration_ms: self.duration_ms,
            attempts: self.attempts,
            labels,
            own_cost,
            trace_id,
            ..UsageRow::new(self.id, self.customer_id, key, self.plan.into(), request)
        };
        Entry { at: self.at, row, write: self.write, movements: self.movements, events: self.events }
    }
}
