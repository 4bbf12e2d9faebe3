use http::{HeaderMap, HeaderName, HeaderValue};
use paystile_ledger::Credits;

pub const TRANSACTION_ID: HeaderName = HeaderName::from_static("x-transaction-id");
const CHARGED: HeaderName = HeaderName::from_static("x-credits-charged");
const PENDING: HeaderName = HeaderName::from_static("x-credits-pending");
const REMAINING: HeaderName = HeaderName::from_static("x-credits-remaining");
const DURATION: HeaderName = HeaderName::from_static("x-duration-ms");
const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

/// The headers that only Paystile may set.
pub static RECEIPT_HEADERS: [HeaderName; 5] = [TRANSACTION_ID, CHARGED, PENDING, REMAINING, DURATION];

/// What a caller is told of a stored row.
#[derive(Clone, Debug)]
pub struct Receipt {
    pub(crate) transaction_id: HeaderValue,
    pub charged: Credits,
    /// The price of a stream, which is charged at its end.
    pub(crate) pending: Option<Credits>,
    pub(crate) remaining: Credits,
    pub(crate) duration_ms: u64,
}

impl Receipt {
    pub fn write_to(self, headers: &mut HeaderMap) {
        headers.entry(REQUEST_ID).or_insert_with(|| self.transaction_id.clone());
        headers.insert(TRANSACTION_ID, self.transaction_id);
        match self.pending {
            Some(price) => headers.insert(PENDING, price.get().into()),
            None => headers.insert(CHARGED, self.charged.get().into()),
        };
        headers.insert(REMAINING, self.remaining.get().into());
        headers.insert(DURATION, self.duration_ms.into());
    }
}
