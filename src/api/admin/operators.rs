use axum::Json;
use http::StatusCode;
use paystile_engine::{Action, IssuedOperator, NewOperator, Operator, OperatorId, Page};
use utoipa_axum::routes;

use super::Routes;
use crate::api::ApiResult;
use crate::api::extract::{Body, Id, PageQuery, Query, Unfiltered};
use crate::api::staff::Staff;

pub fn routes() -> Routes {
    Routes::default()
        .add(&[Action::CreateOperator], routes!(create_operator))
        .add(&[Action::ListOperators], routes!(list_operators))
        .add(&[Action::RemoveOperator], routes!(remove_operator))
}

/// Give a member of staff, or a program, a token of its own
#[utoipa::path(post, path = "/v1/operators", tag = "staff", request_body = NewOperator,
    responses((status = CREATED, description = "The operator, and its token, shown once", body = IssuedOperator)))]
async fn create_operator(
    Staff(engine): Staff,
    Body(new): Body<NewOperator>,
) -> ApiResult<(StatusCode, Json<IssuedOperator>)> {
    Ok((StatusCode::CREATED, Json(engine.operators().create(new).await?)))
}

/// List the operators, other than root
#[utoipa::path(get, path = "/v1/operators", tag = "staff", params(PageQuery),
    responses((status = OK, description = "Newest first", body = Page<Operator>)))]
async fn list_operators(
    Staff(engine): Staff,
    _: Query<Unfiltered>,
    page: PageQuery,
) -> ApiResult<Json<Page<Operator>>> {
    Ok(Json(engine.operators().list(page.paging()?).await?))
}

/// Remove an operator
#[utoipa::path(delete, path = "/v1/operators/{id}", tag = "staff", params(("id" = String, Path)),
    responses((status = NO_CONTENT, description = "Its token and its sessions no longer work")))]
async fn remove_operator(Staff(engine): Staff, Id(id): Id<OperatorId>) -> ApiResult<StatusCode> {
    engine.operators().remove(id).await?;
    Ok(StatusCode::NO_CONTENT)
}
