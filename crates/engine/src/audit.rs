//! The audit log. Each change adds its own row, with `Transaction::record`.

use serde_json::Value;

use crate::access::Access;
use crate::model::page::id_filter;
use crate::model::{Action, AuditFilter, AuditRow, Page, Paging, Problem, UsageRow, text};
use crate::store::audit;

#[derive(Clone, Copy)]
pub struct Audit<'a>(pub(crate) &'a Access);

impl Audit<'_> {
    pub async fn list(self, filter: AuditFilter, paging: Paging) -> Result<Page<AuditRow>, Problem> {
        let before = paging.after()?;
        text::optional_line("actor", filter.actor.as_deref(), 254)?;
        let Ok(customer) = id_filter(filter.customer.as_deref()) else { return Ok(Page::default()) };
        self.0
            .run(|books| async move {
                let mut connection = books.reader().await?;
                let found =
                    audit::list(&mut connection, &filter, customer, before, paging.rows_to_read()).await?;
                Ok(paging.page(found, |row| row.id))
            })
            .await
    }

    /// The row of a refund or a resolution of this call.
    pub async fn of_call(self, row: &UsageRow, action: Action) -> Result<Option<AuditRow>, Problem> {
        let call = (row.customer_id, row.id);
        self.0.read(move |connection| Box::pin(audit::of_call(connection, call, action))).await
    }

    /// For a change that is not stored, such as a breaker's. Make it only once this has succeeded.
    pub async fn record(self, action: Action, details: Value) -> Result<(), Problem> {
        self.0
            .write(|books, actor| async move {
                let mut transaction = books.transact(&actor, &[]).await?;
                transaction.record(action, None, details);
                Ok(transaction.commit().await?)
            })
            .await
    }
}
