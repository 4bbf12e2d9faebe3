//! The database's side of the search index: what the index still lacks, and what its hits are worth.
//!
//! A change stays in the outbox until searches of the index see it. So the index is right about every customer
//! who is not there, and the database is asked about the rest.

use std::collections::BTreeSet;

use super::fill_balances;
use crate::access::Access;
use crate::model::{
    Action, Code, Customer, CustomerFilter, CustomerId, IndexDocument, Page, Paging, Problem,
};
use crate::store::{customers, search_index};

const AT_A_TIME: usize = 500;
/// An index that is further behind is not asked.
const MOST_UNSENT: usize = 1000;

/// The oldest changes in the outbox.
pub struct UnsentCustomers {
    pub documents: Vec<IndexDocument>,
    entries: Vec<search_index::Entry>,
}

impl UnsentCustomers {
    /// Leaves this customer in the outbox.
    pub fn keep(&mut self, customer: CustomerId) {
        self.entries.retain(|entry| entry.customer != customer);
    }
}

/// What to ask the index for one page.
pub struct IndexQuery {
    /// Each is to be found somewhere in a document's `search_text`.
    pub words: BTreeSet<String>,
    /// Matches too.
    pub invite_code: String,
    pub before: Option<CustomerId>,
    /// To be left out: the index may be wrong about them.
    pub unsent: Vec<CustomerId>,
    pub filter: CustomerFilter,
    /// How many hits to ask for.
    pub size: usize,
    paging: Paging,
}

/// What the search index needs of the database.
#[derive(Clone, Copy)]
pub struct SearchIndex<'a>(pub(crate) &'a Access);

impl SearchIndex<'_> {
    /// `None` if the index is too far behind.
    pub async fn query(
        self,
        filter: &CustomerFilter,
        paging: &Paging,
    ) -> Result<Option<IndexQuery>, Problem> {
        let before = paging.after()?;
        filter.check()?;
        let entries =
            self.0.read(|connection| Box::pin(search_index::oldest(connection, MOST_UNSENT + 1))).await?;
        let text = filter.q.as_deref().unwrap_or_default().trim();
        Ok((entries.len() <= MOST_UNSENT).then(|| IndexQuery {
            words: customers::search_words(text),
            invite_code: text.to_owned(),
            before,
            unsent: entries.iter().map(|entry| entry.customer).collect(),
            filter: filter.clone(),
            size: paging.rows_to_read(),
            paging: paging.clone(),
        }))
    }

    /// The page, as the database has it. `None` if wrong hits took the place of others that belong on it.
    pub async fn customers_from_hits(
        self,
        query: IndexQuery,
        hits: Vec<CustomerId>,
    ) -> Result<Option<Page<Customer>>, Problem> {
        let IndexQuery { before, unsent, filter, size, paging, .. } = query;
        let cut_off_at = hits.last().copied().filter(|_| hits.len() >= size);
        let candidates = [hits, unsent].concat();
        self.0
            .run(|books| async move {
                let mut connection = books.reader().await?;
                let mut found =
                    customers::search(&mut connection, &filter, Some(&candidates), before, size).await?;
                drop(connection);
                if cut_off_at.is_some_and(|last| found.iter().filter(|found| found.id >= last).count() < size)
                {
                    return Ok(None);
                }
                fill_balances(&books, &mut found).await?;
                Ok(Some(paging.page(found, |customer| customer.id)))
            })
            .await
    }

    /// Nothing is reserved: versions make it harmless for two nodes to send the same change.
    pub async fn unsent(self) -> Result<UnsentCustomers, Problem> {
        self.0
            .run(|books| async move {
                let mut connection = books.reader().await?;
                let entries = search_index::oldest(&mut connection, AT_A_TIME).await?;
                let ids: Vec<_> = entries.iter().map(|entry| entry.customer).collect();
                let documents = if ids.is_empty() {
                    Vec::new()
                } else {
                    customers::documents(&mut connection, &ids).await?
                };
                Ok(UnsentCustomers { documents, entries })
            })
            .await
    }

    /// Call it only once searches of the index see the documents.
    pub async fn mark_indexed(self, sent: UnsentCustomers) -> Result<(), Problem> {
        self.0.write_as_system(|connection, _| Box::pin(search_index::delete(connection, sent.entries))).await
    }

    /// Queues every customer under a new version, so that it replaces whatever the index has. Says how many.
    pub async fn reindex(self) -> Result<u64, Problem> {
        if !self.0.books.rules.load().search_index {
            let detail = "There is no search index. Add `[search_index]` to the gateway's config.";
            return Err(Problem::new(Code::Conflict, detail));
        }
        let (mut count, mut before) = (0, None);
        loop {
            let queued = self
                .0
                .write(|books, actor| async move {
                    let ids = customers::ids(&mut books.reader().await?, before, AT_A_TIME).await?;
                    let mut transaction = books.transact(&actor, &ids).await?;
                    if before.is_none() {
                        transaction.record(Action::Reindex, None, serde_json::json!({}));
                    }
                    ids.iter().for_each(|&id| transaction.touch(id));
                    transaction.commit().await?;
                    Ok(ids)
                })
                .await?;
            count += queued.len() as u64;
            before = queued.last().copied();
            if queued.len() < AT_A_TIME {
                return Ok(count);
            }
        }
    }

    /// How many customers the index has yet to receive.
    pub async fn backlog(self) -> Result<u64, Problem> {
        self.0.read(|connection| Box::pin(search_index::count(connection))).await
    }
}
