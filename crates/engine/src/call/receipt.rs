use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};
use paystile_ledger::{Credits, Outcome, Standing};

pub const TRANSACTION_ID: HeaderName = HeaderName::from_static("x-transaction-id");
const CHARGED: HeaderName = HeaderName::from_static("x-credits-charged");
const PENDING: HeaderName = HeaderName::from_static("x-credits-pending");
const REMAINING: HeaderName = HeaderName::from_static("x-credits-remaining");
const OWED: HeaderName = HeaderName::from_static("x-credits-owed");
const DURATION: HeaderName = HeaderName::from_static("x-duration-ms");
const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

/// The headers that only Paystile may set.
pub static RECEIPT_HEADERS: [HeaderName; 6] = [TRANSACTION_ID, CHARGED, PENDING, REMAINING, OWED, DURATION];

/// What became of a call, once that is stored.
#[derive(Clone, Copy, Debug)]
pub struct Receipt {
    pub outcome: Outcome,
    pub charged: Credits,
    pub standing: Standing,
    pub duration: Duration,
    /// The price of a stream, which is charged at its end.
    pub(super) pending: Option<Credits>,
    /// False for a call that was only counted, whose caller is sent no receipt.
    pub(super) has_row: bool,
}

impl Receipt {
    pub(super) fn write_to(&self, transaction_id: &HeaderValue, headers: &mut HeaderMap) {
        if !self.has_row {
            return;
        }
        headers.entry(REQUEST_ID).or_insert_with(|| transaction_id.clone());
        headers.insert(TRANSACTION_ID, transaction_id.clone());
        match self.pending {
            Some(price) => headers.insert(PENDING, price.get().into()),
            None => headers.insert(CHARGED, self.charged.get().into()),
        };
        headers.insert(REMAINING, self.standing.balance.get().into());
        if self.standing.is_invoiced() {
            headers.insert(OWED, self.standing.owed.get().into());
        }
        headers.insert(DURATION, u64::try_from(self.duration.as_millis()).unwrap_or(u64::MAX).into());
    }
}
