use axum::Json;
use axum::extract::State;
use axum::response::Response;
use paystile_engine::{Action, Engine, Page, Problem, Statement, StatementFigures, StatementFilter};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::{Routes, Shared};
use crate::api::ApiResult;
use crate::api::csv::{self, ExportQuery, Format};
use crate::api::extract::{PageQuery, Query, parsed};

pub const COLUMNS: &[&str] = &[
    "customer_id",
    "name",
    "external_id",
    "from",
    "to",
    "opening",
    "granted.manual",
    "granted.allowance",
    "granted.payment",
    "granted.refund",
    "charged",
    "expired",
    "closing",
    "forgiven",
    "borrowed",
    "repaid",
    "owed",
    "money.opening",
    "money.sold",
    "money.earned",
    "money.expired",
    "money.returned",
    "money.closing",
];

pub fn routes() -> Routes {
    Routes::default()
        .add(&[Action::Read], routes!(list_statements))
        .add(&[Action::Read], routes!(total_of_statements))
        .add(&[Action::Read], routes!(export_statements))
}

#[derive(Clone, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct StatementQuery {
    /// A customer's id.
    pub customer: Option<String>,
    /// The first date. By default, the first of the month.
    #[param(format = Date)]
    pub from: Option<String>,
    /// The last date. By default, today.
    #[param(format = Date)]
    pub to: Option<String>,
}

impl StatementQuery {
    pub fn filter(self) -> Result<StatementFilter, Problem> {
        Ok(StatementFilter {
            from: parsed("from", self.from.as_deref())?,
            to: parsed("to", self.to.as_deref())?,
            customer: self.customer,
        })
    }
}

pub async fn export(
    engine: Engine,
    mut filter: StatementFilter,
    page: PageQuery,
) -> Result<Response, Problem> {
    // Fix the end date now, so that an export that runs past midnight covers a single period.
    filter.to = filter.to.or(filter.from.max(Some(engine.today())));
    let read = move |paging| {
        let (engine, filter) = (engine.clone(), filter.clone());
        async move { engine.usage().statements(filter, paging).await }
    };
    csv::export("statements", COLUMNS, page, read).await
}

/// Each customer's books over a period
#[utoipa::path(get, path = "/v1/statements", tag = "credits", params(StatementQuery, PageQuery),
    responses((status = OK, description = "Newest customer first", body = Page<Statement>)))]
async fn list_statements(
    State(app): Shared,
    Query(query): Query<StatementQuery>,
    page: PageQuery,
) -> ApiResult<Json<Page<Statement>>> {
    Ok(Json(app.engine.usage().statements(query.filter()?, page.paging()?).await?))
}

/// The sum of every customer's statement
#[utoipa::path(get, path = "/v1/statements/total", tag = "credits", params(StatementQuery),
    responses((status = OK, description = "The total line", body = StatementFigures)))]
async fn total_of_statements(
    State(app): Shared,
    Query(query): Query<StatementQuery>,
) -> ApiResult<Json<StatementFigures>> {
    Ok(Json(app.engine.usage().statement_total(query.filter()?).await?))
}

/// Export the statements
#[utoipa::path(get, path = "/v1/statements.csv", tag = "credits", params(StatementQuery, Format),
    responses((status = OK, description = "A line for each customer", body = String, content_type = "text/csv")))]
async fn export_statements(
    State(app): Shared,
    ExportQuery(Query(query), format): ExportQuery<Query<StatementQuery>>,
    page: PageQuery,
) -> ApiResult<Response> {
    Ok(format.apply(export(app.engine.clone(), query.filter()?, page).await?))
}
