use axum::Json;
use paystile_engine::{Action, AuditFilter, AuditRow, Page, Problem};
use paystile_ledger::Calendar;
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::Routes;
use crate::api::ApiResult;
use crate::api::extract::{PageQuery, Query, parsed};
use crate::api::staff::Staff;
use crate::api::usage::period;

pub fn routes() -> Routes {
    Routes::default().add(&[Action::ReadAudit], routes!(list_audit))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AuditQuery {
    /// An actor's id, or its whole name.
    #[param(max_length = 254)]
    pub actor: Option<String>,
    /// A customer's id.
    pub customer: Option<String>,
    #[param(value_type = Option<Action>, inline)]
    pub action: Option<String>,
    /// Changes made at or after this RFC 3339 time, or from the start of this date.
    pub from: Option<String>,
    /// Changes made before this RFC 3339 time, or to the end of this date.
    pub to: Option<String>,
}

impl AuditQuery {
    pub fn filter(self, calendar: &Calendar) -> Result<AuditFilter, Problem> {
        let (from, to) = period(self.from.as_deref(), self.to.as_deref(), calendar)?;
        let action = parsed("action", self.action.as_deref())?;
        Ok(AuditFilter { actor: self.actor, customer: self.customer, action, from, to })
    }
}

/// Search the audit log
#[utoipa::path(get, path = "/v1/audit", tag = "staff", params(AuditQuery, PageQuery),
    responses((status = OK, description = "Newest first", body = Page<AuditRow>)))]
async fn list_audit(
    Staff(engine): Staff,
    Query(query): Query<AuditQuery>,
    page: PageQuery,
) -> ApiResult<Json<Page<AuditRow>>> {
    Ok(Json(engine.audit().list(query.filter(&engine.calendar())?, page.paging()?).await?))
}
