use axum::Json;
use axum::extract::State;
use http::StatusCode;
use paystile_engine::{Action, Customer, CustomerChange, CustomerFilter, CustomerId, NewCustomer, Page};
use utoipa_axum::routes;

use super::{Routes, Shared};
use crate::api::ApiResult;
use crate::api::extract::{Body, Id, PageQuery, Query};
use crate::api::sign_in_link::{SignInLink, sign_in_link};
use crate::api::staff::Staff;

pub fn routes() -> Routes {
    Routes::default()
        .add(&[Action::MakeSignInLink], routes!(make_sign_in_link))
        .add(&[Action::CreateCustomer], routes!(create_customer))
        .add(&[Action::Read], routes!(list_customers))
        .add(&[Action::Read], routes!(show_customer))
        .add(&[Action::ChangeCustomer, Action::SetTerms], routes!(change_customer))
        .add(&[Action::EraseCustomer], routes!(erase_customer))
}

/// Create a customer
#[utoipa::path(post, path = "/v1/customers", tag = "customers", request_body = NewCustomer,
    responses((status = CREATED, description = "The customer", body = Customer)))]
async fn create_customer(
    Staff(engine): Staff,
    Body(new): Body<NewCustomer>,
) -> ApiResult<(StatusCode, Json<Customer>)> {
    Ok((StatusCode::CREATED, Json(engine.customers().create(new).await?)))
}

/// Search customers
///
/// The words of `q` may come in any order. Letter case and accents do not matter.
#[utoipa::path(get, path = "/v1/customers", tag = "customers", params(CustomerFilter, PageQuery),
    responses((status = OK, description = "Newest first", body = Page<Customer>)))]
async fn list_customers(
    State(app): Shared,
    Query(filter): Query<CustomerFilter>,
    page: PageQuery,
) -> ApiResult<Json<Page<Customer>>> {
    Ok(Json(app.search_customers(filter, page.paging()?).await?))
}

/// Read a customer
#[utoipa::path(get, path = "/v1/customers/{id}", tag = "customers", params(("id" = String, Path)),
    responses((status = OK, description = "The customer", body = Customer)))]
async fn show_customer(State(app): Shared, Id(id): Id<CustomerId>) -> ApiResult<Json<Customer>> {
    Ok(Json(app.engine.customers().get(id).await?))
}

/// Change or suspend a customer
#[utoipa::path(patch, path = "/v1/customers/{id}", tag = "customers", params(("id" = String, Path)),
    request_body = Option<CustomerChange>, responses((status = OK, description = "The customer", body = Customer)))]
async fn change_customer(
    Staff(engine): Staff,
    Id(id): Id<CustomerId>,
    Body(change): Body<CustomerChange>,
) -> ApiResult<Json<Customer>> {
    Ok(Json(engine.customers().change(id, change).await?))
}

/// Erase a customer's personal data, and keep its figures
#[utoipa::path(delete, path = "/v1/customers/{id}", tag = "customers", params(("id" = String, Path)),
    responses((status = NO_CONTENT, description = "It is erased")))]
async fn erase_customer(Staff(engine): Staff, Id(id): Id<CustomerId>) -> ApiResult<StatusCode> {
    engine.customers().erase(id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Make a one-time link to the portal
#[utoipa::path(post, path = "/v1/customers/{id}/sign-in-links", tag = "customers", params(("id" = String, Path)),
    responses((status = CREATED, description = "The link", body = SignInLink)))]
async fn make_sign_in_link(
    State(app): Shared,
    Staff(engine): Staff,
    Id(id): Id<CustomerId>,
) -> ApiResult<(StatusCode, Json<SignInLink>)> {
    Ok((StatusCode::CREATED, Json(sign_in_link(&app, &engine, id).await?)))
}
