//! Each customer's books over whole UTC days.

use paystile_ledger::{Day, GrantKind};
use serde::Serialize;
use utoipa::ToSchema;

use super::Usage;
use crate::model::page::id_filter;
use crate::model::{CustomerFilter, CustomerId, Page, Paging, Problem};
use crate::store::customers;
use crate::store::statements::{self, Line};

#[derive(Clone, Debug, Default)]
pub struct StatementFilter {
    pub customer: Option<String>,
    /// By default, the first day of the month that `to` is in.
    pub from: Option<Day>,
    /// Inclusive. By default, today.
    pub to: Option<Day>,
}

/// Opening + granted − charged − expired = closing.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Statement {
    #[schema(value_type = String)]
    pub customer_id: CustomerId,
    pub name: String,
    pub external_id: Option<String>,
    #[schema(format = Date)]
    pub from: String,
    #[schema(format = Date)]
    pub to: String,
    pub opening: i64,
    pub granted: GrantedByKind,
    pub charged: i64,
    pub expired: i64,
    pub closing: i64,
    /// What served calls cost beyond the balance. It was never charged, so it is no part of the sum.
    pub forgiven: i64,
}

#[derive(Clone, Copy, Debug, Default, Serialize, ToSchema)]
pub struct GrantedByKind {
    pub manual: i64,
    pub allowance: i64,
    pub payment: i64,
    pub refund: i64,
}

impl Statement {
    fn enter(&mut self, line: Line, before: i64, during: i64) {
        let (total, sign) = match line {
            Line::Granted(GrantKind::Manual) => (&mut self.granted.manual, 1),
            Line::Granted(GrantKind::Allowance) => (&mut self.granted.allowance, 1),
            Line::Granted(GrantKind::Payment) => (&mut self.granted.payment, 1),
            Line::Granted(GrantKind::Refund) => (&mut self.granted.refund, 1),
            Line::Charged => (&mut self.charged, -1),
            Line::Expired => (&mut self.expired, -1),
            Line::Forgiven => (&mut self.forgiven, 0),
        };
        *total = during;
        self.opening = self.opening.saturating_add(sign * before);
        self.closing = self.closing.saturating_add(sign * before.saturating_add(during));
    }
}

impl Usage<'_> {
    pub async fn statements(
        self,
        filter: StatementFilter,
        paging: Paging,
    ) -> Result<Page<Statement>, Problem> {
        let before = paging.after()?;
        let to = filter.to.unwrap_or(self.0.books.now().day().max(filter.from.unwrap_or_default()));
        let from = filter.from.unwrap_or(to.first_of_month());
        if from > to {
            return Err(Problem::invalid("from", "must not be after `to`"));
        }
        let Ok(only) = id_filter(filter.customer.as_deref()) else { return Ok(Page::default()) };
        self.0
            .run_report(|books| async move {
                let mut connection = books.reader().await?;
                let found = match only {
                    Some(id) => customers::get(&mut connection, id).await?.into_iter().collect(),
                    None => {
                        customers::search(
                            &mut connection,
                            &CustomerFilter::default(),
                            None,
                            before,
                            paging.rows_to_read(),
                        )
                        .await?
                    }
                };
                let ids: Vec<CustomerId> = found.iter().map(|customer| customer.id).collect();
                drop(connection);
                books.balances(&ids).await?;
                let lines = statements::lines(&mut books.usage_reader().await?, &ids, from, to).await?;
                let statements = found.into_iter().map(|customer| {
                    let mut statement = Statement {
                        customer_id: customer.id,
                        name: customer.name,
                        external_id: customer.external_id,
                        from: from.to_string(),
                        to: to.to_string(),
                        opening: 0,
                        granted: GrantedByKind::default(),
                        charged: 0,
                        expired: 0,
                        closing: 0,
                        forgiven: 0,
                    };
                    for &(line, before, during) in lines.get(&customer.id).into_iter().flatten() {
                        statement.enter(line, before, during);
                    }
                    statement
                });
                Ok(paging.page(statements.collect(), |statement| statement.customer_id))
            })
            .await
    }
}
