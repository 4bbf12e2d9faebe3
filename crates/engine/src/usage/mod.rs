//! Reading the usage log.

mod statements;

use std::str::FromStr;
use std::time::Duration;

use paystile_ledger::Day;
pub use statements::{MoneyFigures, Statement, StatementFigures, StatementFilter};

use crate::access::Access;
use crate::model::page::{TextCursor, id_filter};
use crate::model::{
    CustomerId, GroupBy, Page, Paging, Problem, SummaryFilter, Totals, UsageFilter, UsageId, UsageRow,
};
use crate::store::totals::{self, Group};
use crate::store::usage_filter::Search;
use crate::store::usage_groups::{self, Grouping};
use crate::store::{keys, retention, usage, usage_search};

/// A summary that has no daily totals to go by reads at most this many rows of the usage table.
const MOST_ROWS_SUMMED: usize = 2_000_000;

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
        filter.check()?;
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
                let search = Search { filter: &filter, customer, key, before, limit: paging.rows_to_read() };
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

    /// The days, routes or customers that were charged the most.
    pub async fn leaders(
        self,
        by: GroupBy,
        filter: SummaryFilter,
        most: usize,
    ) -> Result<Vec<Totals>, Problem> {
        Ok(self.totals(by, filter, true, Paging::new(Some(most), None)?).await?.items)
    }

    /// Deletes some usage rows older than `retention`. Returns 0 once there is nothing to do.
    pub async fn delete_old(self, retention: Duration) -> Result<u64, Problem> {
        self.0
            .write_as_system(move |connection, now| {
                Box::pin(retention::delete_some(connection, now, retention))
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
            GroupBy::Key => self.sum_rows(Grouping::Key(paging.after()?), filter, paging).await,
            GroupBy::Label(name) => {
                let after = paging.after::<TextCursor>()?.map(|cursor| cursor.0);
                self.sum_rows(Grouping::Label(name, after), filter, paging).await
            }
        }
    }

    async fn sum_rows(
        self,
        by: Grouping,
        filter: SummaryFilter,
        paging: Paging,
    ) -> Result<Page<Totals>, Problem> {
        let Ok(customer) = id_filter(filter.customer.as_deref()) else { return Ok(Page::default()) };
        let start = |day| self.0.books.calendar().start(day);
        let (from, to) = (filter.from.map(start), filter.to.map(Day::next).map(start));
        let filter = UsageFilter { route: filter.route, from, to, ..UsageFilter::default() };
        self.0
            .run_report(|books| async move {
                let limit = paging.rows_to_read();
                let search = Search { filter: &filter, customer, key: None, before: None, limit };
                let found =
                    usage_groups::summary(&mut books.usage_reader().await?, search, &by, MOST_ROWS_SUMMED)
                        .await?;
                let found = found.ok_or_else(|| {
                    Problem::invalid(
                        "from",
                        "leaves too many calls to sum; ask for fewer days, or for one customer",
                    )
                })?;
                Ok(paging.page(found, |totals| match by {
                    Grouping::Key(_) => totals.group.clone(),
                    Grouping::Label(..) => TextCursor(totals.group.clone()).to_string(),
                }))
            })
            .await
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
