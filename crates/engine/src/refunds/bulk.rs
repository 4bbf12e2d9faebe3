//! Refunds every call that a filter matches, in steps so short that calls go on meanwhile.
//!
//! Each step is a transaction that also stores how far the refund has come, so one that is cut short can go on.

use serde_json::json;
use std::collections::BTreeMap;
use std::time::Duration;

use paystile_ledger::{Command, Credits, Refund};

use super::Refunds;
use crate::books::Books;
use crate::model::page::id_filter;
use crate::model::{Action, Actor, Code, Problem, UsageFilter, UsageId, audit, text};
use crate::store::bulk_refunds::{self, RefundTotals, Run};
use crate::store::keys;
use crate::store::usage_filter::Search;

const ROWS_A_STEP: usize = 10_000;
const CUSTOMERS_A_STEP: usize = 100;

/// A refund that is older than this and not finished has probably lost its request.
const FINISH_AFTER: Duration = Duration::from_secs(120);

pub struct BulkRefund {
    pub filter: UsageFilter,
    /// Makes the request safe to repeat. Customers see it.
    pub reference: String,
    pub reason: Option<String>,
}

impl BulkRefund {
    /// Lets a dry run refuse the same words as the refund would.
    pub fn check_words(reference: Option<&str>, reason: Option<&str>) -> Result<(), Problem> {
        reference.map(valid_reference).transpose()?;
        valid_reason(reason).map(drop)
    }
}

impl Refunds<'_> {
    /// What a refund of these calls would give back now.
    pub async fn preview(self, filter: UsageFilter) -> Result<RefundTotals, Problem> {
        let span = span(&filter)?;
        self.0
            .run_report(|books| async move {
                Ok(bulk_refunds::preview(&mut books.usage_reader().await?, search(&filter)?, span).await?)
            })
            .await
    }

    /// Refunds each matching call that has no refund yet, with one grant for each customer.
    pub async fn refund_all(self, refund: BulkRefund) -> Result<RefundTotals, Problem> {
        let (next_seq, end_seq) = span(&refund.filter)?;
        let (reference, reason) =
            (valid_reference(&refund.reference)?, valid_reason(refund.reason.as_deref())?);
        self.0
            .write(|books, actor| async move {
                let end_seq = end_seq.min(UsageId::first_seq(books.now().plus(Duration::from_millis(1))));
                let filter = with_customer_of_key(&books, refund.filter).await?;
                let run = Run { reference, filter, reason, next_seq, end_seq };
                let stored = begin(&books, &actor, &run).await?;
                if stored.filter != run.filter {
                    let detail =
                        "This reference belongs to a refund with another filter. Use a new reference.";
                    return Err(Problem::new(Code::ReferenceConflict, detail).with("field", "reference"));
                }
                finish(&books, &actor, &stored).await
            })
            .await
    }

    /// Finishes a refund that was cut short and that nobody has asked for again. Returns how many it finished.
    pub async fn finish_abandoned(self) -> Result<u64, Problem> {
        self.0
            .run(|books| async move {
                let started_before = books.now().minus(FINISH_AFTER);
                let found = bulk_refunds::unfinished(&mut books.reader().await?, started_before).await?;
                let Some(run) = found else { return Ok(0) };
                finish(&books, &Actor::System, &run).await.map(|_| 1)
            })
            .await
    }
}

fn valid_reference(given: &str) -> Result<String, Problem> {
    let reference = text::line("reference", given, 255)?;
    // A customer's refund of one call has that call's id as its reference.
    if reference.parse::<UsageId>().is_ok() {
        return Err(Problem::invalid("reference", "cannot be a call's id; put a word before it"));
    }
    Ok(reference)
}

fn valid_reason(given: Option<&str>) -> Result<Option<String>, Problem> {
    text::optional_line("reason", given, 500)
}

fn span(filter: &UsageFilter) -> Result<(i64, i64), Problem> {
    filter.check()?;
    search(filter)?;
    // The filter is stored as JSON, and PostgreSQL cannot read JSON that has one.
    let texts = [&filter.route, &filter.method, &filter.idempotency_key, &filter.reason];
    if texts.into_iter().flatten().chain(filter.labels.values()).any(|text| text.contains('\0')) {
        return Err(Problem::invalid("filter", "must have no NUL character"));
    }
    match (filter.from, filter.to) {
        (Some(from), Some(to)) if from < to => Ok((UsageId::first_seq(from), UsageId::first_seq(to))),
        (Some(_), Some(_)) => Err(Problem::invalid("filter", "must have a `from` before its `to`")),
        _ => Err(Problem::invalid("filter", "must have both `from` and `to`")),
    }
}

fn search(filter: &UsageFilter) -> Result<Search<'_>, Problem> {
    let customer = id_filter(filter.customer.as_deref())
        .map_err(|_| Problem::invalid("filter", "has a `customer` that is no id"))?;
    let key = id_filter(filter.key.as_deref())
        .map_err(|_| Problem::invalid("filter", "has a `key` that is no id"))?;
    Ok(Search { filter, customer, key, before: None, limit: ROWS_A_STEP })
}

/// An erasure finds a customer's refunds by the customer in their filters.
async fn with_customer_of_key(books: &Books, mut filter: UsageFilter) -> Result<UsageFilter, Problem> {
    if let Search { customer: None, key: Some(id), .. } = search(&filter)? {
        let key = keys::get(&mut books.reader().await?, id).await?;
        filter.customer = key.map(|key| key.customer_id.to_string());
    }
    Ok(filter)
}

/// Stores the run unless its reference has one, and returns the stored one.
async fn begin(books: &Books, actor: &Actor, run: &Run) -> Result<Run, Problem> {
    let customer = search(&run.filter)?.customer;
    let mut transaction = books.transact(actor, &[]).await?;
    if bulk_refunds::insert(&mut transaction.connection, run, transaction.now).await? {
        let filter = audit::created(&run.filter)["new"].take();
        let new = json!({"reference": run.reference, "reason": run.reason, "filter": filter});
        transaction.record(Action::RefundCalls, customer, json!({"new": new}));
    }
    let stored = bulk_refunds::lock(&mut transaction.connection, &run.reference).await?;
    transaction.commit().await?;
    Ok(stored)
}

async fn finish(books: &Books, actor: &Actor, run: &Run) -> Result<RefundTotals, Problem> {
    while mark_some(books, actor, run).await? {}
    while give_some(books, actor, run).await? {}
    books.change(actor, async |connection| bulk_refunds::finish(connection, &run.reference).await).await
}

/// Marks the matching rows among the next few as refunded, and adds them to their customers' shares. Returns
/// false if none were left.
async fn mark_some(books: &Books, actor: &Actor, run: &Run) -> Result<bool, Problem> {
    let mut transaction = books.transact(actor, &[]).await?;
    let from = bulk_refunds::lock(&mut transaction.connection, &run.reference).await?.next_seq;
    if from >= run.end_seq {
        return Ok(false);
    }
    let now = transaction.now;
    let (marked, next) =
        bulk_refunds::mark(&mut transaction.connection, search(&run.filter)?, (from, run.end_seq), now)
            .await?;
    let mut shares: BTreeMap<_, (u64, Credits)> = BTreeMap::new();
    for (customer, route, charged) in marked {
        let (calls, credits) = shares.entry(customer).or_default();
        (*calls, *credits) = (*calls + 1, credits.saturating_add(charged));
        transaction.count_refund(customer, &route, charged);
    }
    bulk_refunds::advance(&mut transaction.connection, &run.reference, next, &shares).await?;
    transaction.commit().await?;
    Ok(true)
}

/// Gives some customers their shares. Returns false if none were left.
async fn give_some(books: &Books, actor: &Actor, run: &Run) -> Result<bool, Problem> {
    let customers =
        bulk_refunds::not_given(&mut books.reader().await?, &run.reference, CUSTOMERS_A_STEP).await?;
    if customers.is_empty() {
        return Ok(false);
    }
    let mut transaction = books.transact(actor, &customers).await?;
    for (customer, charged) in
        bulk_refunds::take_shares(&mut transaction.connection, &run.reference, &customers).await?
    {
        let refund = Refund {
            reference: run.reference.clone(),
            charged,
            // One full balance must not hold up the other customers' shares.
            as_far_as_it_fits: true,
            reason: run.reason.clone(),
            ..Refund::default()
        };
        transaction.decide(customer, Command::Refund(refund))?;
    }
    transaction.commit().await?;
    Ok(true)
}
