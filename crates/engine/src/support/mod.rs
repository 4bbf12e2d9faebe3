//! Reads for the support desk: what an identifier belongs to, what waits, and a customer's history.

mod history;

use std::time::Duration;

pub use history::{History, HistoryEntry};
use paystile_ledger::Moment;

use crate::access::Access;
use crate::keys::shown_prefix;
use crate::model::{Address, CustomerId, Key, KeyId, Payment, Problem, UsageFilter, UsageRow, text};
use crate::store::{keys, payments, support};

/// An unconfirmed charge that is not refunded stops needing attention after this long.
const UNCONFIRMED_FOR: Duration = Duration::from_hours(7 * 24);

#[derive(Clone, Copy)]
pub struct Support<'a>(pub(crate) &'a Access);

impl Support<'_> {
    /// The count of [`Self::waiting`] is exact below this.
    pub const MOST_COUNTED: usize = 100;

    /// The keys that have `text` for their id or their prefix, of one customer or of all.
    pub async fn keys(self, text: &str, customer: Option<CustomerId>) -> Result<Vec<Key>, Problem> {
        let text = searchable(text)?;
        self.0
            .run(|books| async move {
                let connection = &mut books.reader().await?;
                let ids = match text.parse::<KeyId>() {
                    Ok(id) => vec![id],
                    Err(_) => support::keys_by_prefix(connection, shown_prefix(&text), customer).await?,
                };
                let mut found = Vec::new();
                for id in ids {
                    found.extend(keys::get(connection, id).await?);
                }
                found.retain(|key| customer.is_none_or(|customer| customer == key.customer_id));
                Ok(found)
            })
            .await
    }

    /// The customers whom `text` names exactly: by an external id, an invite code, an address or a subscription.
    pub async fn customers(self, text: &str) -> Result<Vec<CustomerId>, Problem> {
        let text = searchable(text)?;
        let mailbox = Address::parse(&text).ok().map(|address| address.mailbox());
        self.0
            .read(|connection| {
                Box::pin(async move { support::customers_known_by(connection, &text, mailbox).await })
            })
            .await
    }

    /// By its own id, or by Stripe's for its session, invoice, payment intent or charge.
    pub async fn payment(self, text: &str) -> Result<Option<Payment>, Problem> {
        let text = searchable(text)?;
        self.0
            .read(|connection| {
                Box::pin(async move {
                    if let Ok(id) = text.parse() {
                        return payments::get(connection, id).await;
                    }
                    match payments::of_session(connection, &text).await? {
                        None => payments::of_source(connection, &text).await,
                        found => Ok(found),
                    }
                })
            })
            .await
    }

    /// Finds the recent charges whose callers may have had no receipt. `None` where there can be none.
    pub fn unconfirmed(self) -> Option<UsageFilter> {
        let books = &self.0.books;
        let now = books.lists_unconfirmed_charges().then(|| books.now())?;
        let (from, to) = (Some(now.minus(UNCONFIRMED_FOR)), Some(Moment(now.0 + 1)));
        Some(UsageFilter { reason: Some(UsageRow::UNCONFIRMED.into()), from, to, ..UsageFilter::default() })
    }

    /// How many things need the operator's attention.
    pub async fn waiting(self) -> Result<u64, Problem> {
        let since = self.unconfirmed().and_then(|filter| filter.from);
        self.0
            .run(move |books| async move {
                let mut connection = books.reader().await?;
                Ok(support::count_waiting(&mut connection, &books.destinations, since, Self::MOST_COUNTED)
                    .await?)
            })
            .await
    }
}

fn searchable(given: &str) -> Result<String, Problem> {
    text::line("q", given, 500)
}
