//! Reading the usage log.

use std::str::FromStr;

use paystile_ledger::Day;
use serde::Serialize;
use utoipa::ToSchema;

use crate::page::id_filter;
use crate::store::totals::{self, Group};
use crate::store::{keys, usage, usage_search};
use crate::{CustomerId, Engine, Page, Paging, Problem, UsageFilter, UsageId, UsageRow};

paystile_ledger::named_enum! {
    #[derive(ToSchema)]
    GroupBy { Day = "day", Route = "route", Customer = "customer" }
}

#[derive(Clone, Debug, Default)]
pub struct SummaryFilter {
    pub customer: Option<String>,
    pub route: Option<String>,
    pub from: Option<Day>,
    /// Inclusive.
    pub to: Option<Day>,
}

#[derive(Clone, Debug, Default, Serialize, ToSchema)]
pub struct Totals {
    /// A UTC date, a route's name or a customer's id.
    pub group: String,
    pub calls: u64,
    /// Calls that ended in a 5xx or a broken answer.
    pub errors: u64,
    pub credits: u64,
    /// The time of all the calls together.
    pub duration_ms: u64,
}

impl Engine {
    pub async fn usage_row(&self, id: UsageId) -> Result<UsageRow, Problem> {
        self.run(|core| async move {
            usage::rows(&mut core.store.read().await?, &[id])
                .await?
                .pop()
                .ok_or_else(|| Problem::not_found("call"))
        })
        .await
    }

    pub async fn usage(&self, filter: UsageFilter, paging: Paging) -> Result<Page<UsageRow>, Problem> {
        let before = paging.after()?;
        let (Ok(mut customer), Ok(key)) =
            (id_filter(filter.customer.as_deref()), id_filter(filter.key.as_deref()))
        else {
            return Ok(Page::default());
        };
        self.run_report(|core| async move {
            let mut connection = core.store.read().await?;
            if let Some(key) = key {
                // A key's rows are found through its owner's index.
                match keys::get(&mut connection, key).await? {
                    Some(key) if *customer.get_or_insert(key.customer_id) == key.customer_id => {}
                    _ => return Ok(Page::default()),
                }
            }
            let search =
                usage_search::Search { filter: &filter, customer, key, before, limit: paging.rows_to_read() };
            Ok(paging.page(usage_search::search(&mut connection, search).await?, |row| row.id))
        })
        .await
    }

    pub async fn summary(
        &self,
        by: GroupBy,
        filter: SummaryFilter,
        paging: Paging,
    ) -> Result<Page<Totals>, Problem> {
        self.totals(by, filter, false, paging).await
    }

    /// The groups that were charged the most.
    pub async fn leaders(
        &self,
        by: GroupBy,
        filter: SummaryFilter,
        most: usize,
    ) -> Result<Vec<Totals>, Problem> {
        Ok(self.totals(by, filter, true, Paging::new(Some(most), None)?).await?.items)
    }

    async fn totals(
        &self,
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
        &self,
        filter: SummaryFilter,
        by_credits: bool,
        paging: Paging,
    ) -> Result<Page<Totals>, Problem>
    where
        G: Group + FromStr + Send + 'static,
    {
        let after = paging.after::<G>()?;
        let Ok(customer) = id_filter(filter.customer.as_deref()) else { return Ok(Page::default()) };
        self.run_report(|core| async move {
            let mut connection = core.store.read().await?;
            let found =
                totals::summary(&mut connection, &filter, customer, after, by_credits, paging.rows_to_read())
                    .await?;
            Ok(paging.page(found, |totals| totals.group.clone()))
        })
        .await
    }
}
