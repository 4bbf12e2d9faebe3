//! The books over whole days: each customer's, and their total.

use paystile_ledger::Day;
use serde::Serialize;
use utoipa::ToSchema;

use super::Usage;
use crate::model::page::id_filter;
use crate::model::{CustomerId, GrantedByKind, Page, Paging, Problem};
use crate::store::customers;
use crate::store::flows::{self, BeforeAndDuring, Period};

#[derive(Clone, Debug, Default)]
pub struct StatementFilter {
    pub customer: Option<String>,
    /// By default, the first day of the month that `to` is in.
    pub from: Option<Day>,
    /// Inclusive. By default, today.
    pub to: Option<Day>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Statement {
    #[schema(value_type = String)]
    pub customer_id: CustomerId,
    pub name: String,
    pub external_id: Option<String>,
    #[serde(flatten)]
    pub figures: StatementFigures,
}

/// Opening + granted + borrowed − charged − expired = closing.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct StatementFigures {
    #[schema(format = Date)]
    pub from: String,
    #[schema(format = Date)]
    pub to: String,
    pub opening: i64,
    pub granted: GrantedByKind,
    /// The part of `charged` that was added to what is owed.
    pub borrowed: i64,
    pub charged: i64,
    /// With what was taken back for the refunds and disputes of payments.
    pub expired: i64,
    pub closing: i64,
    /// What served calls cost beyond the balance and the credit limit. It was never charged, so it is no part of the sum.
    pub forgiven: i64,
    /// By repayments and by refunds.
    pub repaid: i64,
    /// At the end of the period.
    pub owed: i64,
    pub money: MoneyFigures,
}

/// Money that is paid and not yet earned, in the currency's smallest unit. Opening + sold − earned − expired −
/// returned = closing.
#[derive(Clone, Copy, Debug, Serialize, ToSchema)]
pub struct MoneyFigures {
    pub opening: i64,
    pub sold: i64,
    pub earned: i64,
    pub expired: i64,
    pub returned: i64,
    pub closing: i64,
}

impl StatementFigures {
    fn new(from: Day, to: Day, [before, during]: BeforeAndDuring) -> Self {
        Self {
            from: from.to_string(),
            to: to.to_string(),
            opening: before.balance_change(),
            granted: during.granted,
            borrowed: during.borrowed,
            charged: during.charged,
            expired: during.expired,
            closing: before.balance_change().saturating_add(during.balance_change()),
            forgiven: during.forgiven,
            repaid: during.repaid,
            owed: before.owed_change().saturating_add(during.owed_change()),
            money: MoneyFigures {
                opening: before.money_change(),
                sold: during.sold,
                earned: during.earned,
                expired: during.expired_money,
                returned: during.returned,
                closing: before.money_change().saturating_add(during.money_change()),
            },
        }
    }
}

impl Usage<'_> {
    pub async fn statements(
        self,
        filter: StatementFilter,
        paging: Paging,
    ) -> Result<Page<Statement>, Problem> {
        let (before, (from, to)) = (paging.after()?, self.days(&filter)?);
        let Ok(only) = id_filter(filter.customer.as_deref()) else { return Ok(Page::default()) };
        self.0
            .run_report(|books| async move {
                let mut connection = books.reader().await?;
                let found = match only {
                    Some(id) => customers::get(&mut connection, id).await?.into_iter().collect(),
                    None => customers::all(&mut connection, before, paging.rows_to_read()).await?,
                };
                let ids: Vec<CustomerId> = found.iter().map(|customer| customer.id).collect();
                drop(connection);
                books.standings(&ids).await?;
                let period = Period(&books.calendar(), from, to);
                let mut flows = flows::of_customers(&mut books.usage_reader().await?, &ids, period).await?;
                let statements = found.into_iter().map(|customer| Statement {
                    figures: StatementFigures::new(from, to, flows.remove(&customer.id).unwrap_or_default()),
                    customer_id: customer.id,
                    name: customer.name,
                    external_id: customer.external_id,
                });
                Ok(paging.page(statements.collect(), |statement| statement.customer_id))
            })
            .await
    }

    /// The sum of every statement that the filter gives.
    pub async fn statement_total(self, filter: StatementFilter) -> Result<StatementFigures, Problem> {
        let (from, to) = self.days(&filter)?;
        if filter.customer.is_some() {
            let only = self.statements(filter, Paging::new(None, None)?).await?.items.pop();
            return Ok(
                only.map_or_else(|| StatementFigures::new(from, to, Default::default()), |only| only.figures)
            );
        }
        self.0
            .run_report(|books| async move {
                while books.catch_up_some().await? > 0 {}
                let period = Period(&books.calendar(), from, to);
                Ok(StatementFigures::new(
                    from,
                    to,
                    flows::of_all_together(&mut books.usage_reader().await?, period).await?,
                ))
            })
            .await
    }

    fn days(self, filter: &StatementFilter) -> Result<(Day, Day), Problem> {
        filter.period(self.0.books.today())
    }
}

impl StatementFilter {
    /// Its first and last day. By default it is this month so far.
    pub fn period(&self, today: Day) -> Result<(Day, Day), Problem> {
        let to = self.to.unwrap_or(today.max(self.from.unwrap_or_default()));
        let from = self.from.unwrap_or(to.first_of_month());
        if from > to { Err(Problem::invalid("from", "must not be after `to`")) } else { Ok((from, to)) }
    }
}
