//! Erases a customer: first its account and details in one transaction, then its calls in short steps.

use std::time::Duration;

use paystile_ledger::{Command, Credits, Ending, Outcome};
use serde_json::json;

use super::Customers;
use crate::books::{Books, Transaction};
use crate::model::{Action, Actor, Code, CustomerId, ERASED_PLAN, Problem, UsageFilter};
use crate::store::usage_filter::Search;
use crate::store::{erasure, usage, usage_search};

const ROWS_A_STEP: usize = 2000;

/// An erasure that is older than this and not finished has probably lost its request.
const FINISH_AFTER: Duration = Duration::from_secs(60);

impl Customers<'_> {
    /// Asking again finishes an erasure that was cut short.
    pub async fn erase(self, id: CustomerId) -> Result<(), Problem> {
        self.0
            .write(|books, actor| async move {
                begin(&books, &actor, id).await?;
                finish(&books, id).await
            })
            .await
    }

    /// Finishes an erasure that was cut short. Returns how many it finished.
    pub async fn finish_erasure(self) -> Result<u64, Problem> {
        self.0
            .run(|books| async move {
                let found =
                    erasure::unfinished(&mut books.reader().await?, books.now().minus(FINISH_AFTER)).await?;
                let Some(id) = found else { return Ok(0) };
                finish(&books, id).await.map(|()| 1)
            })
            .await
    }
}

impl Transaction<'_> {
    pub(crate) fn expire_all(&mut self, id: CustomerId) -> Result<(), Problem> {
        let open = Vec::from_iter(self.account(id)?.account.open_grants().iter().map(|grant| grant.number));
        open.into_iter().try_for_each(|number| self.decide(id, Command::Expire { number }).map(drop))
    }
}

async fn begin(books: &Books, actor: &Actor, id: CustomerId) -> Result<(), Problem> {
    let mut transaction = books.transact(actor, &[id]).await?;
    if transaction.account(id)?.is_erased() {
        return Ok(());
    }
    transaction.set_plan(id, ERASED_PLAN);
    let standing = transaction.catch_up(id)?;
    if !standing.owed.is_zero() {
        let detail = format!("This customer owes {} credits. Record a repayment first.", standing.owed);
        return Err(Problem::new(Code::Conflict, detail).with("reason", "owes"));
    }
    transaction.decide(id, Command::SetCreditLimit(Credits::ZERO))?;
    transaction.expire_all(id)?;
    let now = transaction.now;
    erasure::begin(transaction.connection.for_long_work(), id, now).await?;
    transaction.touch(id);
    let details = json!({"id": id, "old": {"balance": standing.balance}, "new": {"balance": 0}});
    transaction.record(Action::EraseCustomer, id, details);
    Ok(transaction.commit().await?)
}

async fn finish(books: &Books, id: CustomerId) -> Result<(), Problem> {
    while delete_some_claims(books, id).await? {}
    let (filter, mut before) = (UsageFilter::default(), None);
    loop {
        let search = Search { filter: &filter, customer: Some(id), key: None, before, limit: ROWS_A_STEP };
        let rows = usage_search::search(&mut books.usage_reader().await?, search).await?;
        let Some(last) = rows.last() else { break };
        before = Some(last.id);
        let mut ids = Vec::from_iter(rows.iter().map(|row| row.id));
        while !ids.is_empty() {
            let clear = async |connection: &mut _| erasure::clear_rows(connection, id, &ids).await;
            let cleared = books.change(&Actor::System, clear).await?;
            ids.drain(..cleared);
        }
    }
    books
        .change(&Actor::System, async |connection| erasure::finish(connection.for_long_work(), id).await)
        .await
}

/// A call whose outcome is unknown cannot be followed up without its claim, so it ends free. Returns false if no
/// claim was left.
async fn delete_some_claims(books: &Books, id: CustomerId) -> Result<bool, Problem> {
    let names = erasure::claims(&mut books.usage_reader().await?, id).await?;
    if names.is_empty() {
        return Ok(false);
    }
    let names = Vec::from_iter(names.iter().map(String::as_str));
    let mut transaction = books.transact(&Actor::System, &[id]).await?;
    transaction.load_claims(&names).await?;
    let calls = Vec::from_iter(names.iter().filter_map(|name| transaction.claim(name, id).call));
    for mut row in usage::rows(&mut transaction.connection, &calls).await? {
        if row.outcome == Outcome::Unknown {
            transaction.revise(&mut row, Ending::Interrupted)?;
        }
    }
    erasure::delete_claims(&mut transaction.connection, &names).await?;
    transaction.commit().await?;
    Ok(true)
}
