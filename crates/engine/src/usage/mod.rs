//! Reading the usage log.

mod statements;

use std::str::FromStr;
use std::time::Duration;

use paystile_ledger::Day;
pub use statements::{GrantedByKind, Statement, StatementFilter};
use utoipa::ToSchema;

use crate::access::Access;
use crate::model::page::id_filter;
use crate::model::{
    Actor, CustomerId, Page, Paging, Problem, SummaryFilter, Totals, UsageFilter, UsageId, UsageRow,
};
use crate::store::totals::{self, Group};
use crate::store::{keys, retention, usage, usage_search};

paystile_ledger::named_enum! {
    #[derive(ToSchema)]
    GroupBy { Day = "day", Route = "route", Customer = "customer" }
}

/// The usage log, its summaries and statements.
#[derive(Clone, Copy)]
pub struct Usage<'a>(pub(crate) &'a Access);

impl Usage<'_> {
    pub async fn get(self, id: UsageId) -> Result<UsageRow, Problem> {
        self.0
            .run(|books| async move {
                usage::rows(&mut books.usage_reader().await?, &[id])
                    .await?
                    .pop()
                    .ok_or_else(|| Problem::not_found("call"))
            })
            .await
    }

    pub async fn search(self, filter: UsageFilter, paging: Paging) -> Result<Page<UsageRow>, Problem> {
        let before = paging.after()?;
        let (Ok(mut customer), Ok(key)) =
            (id_filter(filter.customer.as_deref()), id_filter(filter.key.as_deref()))
        else {
            return Ok(Page::default());
        };
        self.0
            .run_report(|books| async move {
                let mut connection = books.usage_reader().await?;
                if let Some(key) = key {
                    // A key's rows are found through its owner's index.
                    match keys::get(&mut connection, key).await? {
                        Some(key) if *customer.get_or_insert(key.customer_id) == key.customer_id => {}
                        _ => return Ok(Page::default()),
                    }
                }
                let search = usage_search::Search {
                    filter: &filter,
                    customer,
                    key,
                    before,
                    limit: paging.rows_to_read(),
                };
                Ok(paging.page(usage_search::search(&mut connection, search).await?, |row| row.id))
            })
            .await
    }

    pub async fn summary(
        self,
        by: GroupBy,
        filter: SummaryFilter,
        paging: Paging,
    ) -> Result<Page<Totals>, Problem> {
        self.totals(by, filter, false, paging).await
    }

    /// The groups that were charged the most.
    pub async fn leaders(
        self,
        by: GroupBy,
        filter: SummaryFilter,
        most: usize,
    ) -> Result<Vec<Totals>, Problem> {
        Ok(self.totals(by, filter, true, Paging::new(Some(most), None)?).await?.items)
    }

    /// Deletes some usage rows older than `retention`. Returns how many.
    pub async fn delete_old(self, retention: Duration) -> Result<u64, Problem> {
        self.0
            .run(|books| async move {
                let cutoff = books.now().minus(retention);
                books
                    .change(Actor::System, async |connection| {
                        retention::delete_some(connection, cutoff).await
                    })
                    .await
            })
            .await
    }

    async fn totals(
        self,
        by: GroupBy,
        filter: SummaryFilter,
        by_credits: bool,
        paging: Paging,
    ) -> Result<Page<Totals>, Problem> {
        match by {
            GroupBy::Day => self.summary_by::<Day>(filter, by_credits, paging).await,
            GroupBy::Route => self.summary_by::<String>(filter, by_credits, paging).await,
            GroupBy::Customer => self.summary_by::<CustomerId>(filter, by_credits, paging).await,
        }
    }

    async fn summary_by<G>(
        self,
        filter: SummaryFilter,
        by_credits: bool,
        paging: Paging,
    ) -> Result<Page<Totals>, Problem>
    where
        G: Group + FromStr + Send + 'static,
    {
        let after = paging.after::<G>()?;
        let Ok(customer) = id_filter(filter.customer.as_deref()) else { return Ok(Page::default()) };
        self.0
            .run_report(|books| async move {
                let mut connection = books.usage_reader().await?;
                let found = totals::summary(
                    &mut connection,
                    &filter,
                    customer,
                    after,
                    by_credits,
                    paging.rows_to_read(),
                )
                .await?;
                Ok(paging.page(found, |totals| totals.group.clone()))
            })
            .await
    }
}
