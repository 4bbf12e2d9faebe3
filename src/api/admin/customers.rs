use axum::Json;
use axum::extract::State;
use http::StatusCode;
use paystile_engine::{Customer, CustomerChange, CustomerFilter, CustomerId, NewCustomer, Page};
use utoipa_axum::routes;

use super::{Routes, Shared};
use crate::api::ApiResult;
use crate::api::extract::{Body, Id, PageQuery, Query};
use crate::api::sign_in_link::{SignInLink, sign_in_link};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(make_sign_in_link))
        .routes(routes!(create_customer, list_customers))
        .routes(routes!(show_customer, change_customer))
}

/// Create a customer
#[utoipa::path(post, path = "/v1/customers", tag = "customers", request_body = NewCustomer,
    responses((status = CREATED, description = "The customer", body = Customer)))]
async fn create_customer(
    State(app): Shared,
    Body(new): Body<NewCustomer>,
) -> ApiResult<(StatusCode, Json<Customer>)> {
    Ok((StatusCode::CREATED, Json(app.engine.customers().create(new).await?)))
}

/// Search customers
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
    State(app): Shared,
    Id(id): Id<CustomerId>,
    Body(change): Body<CustomerChange>,
) -> ApiResult<Json<Customer>> {
    Ok(Json(app.engine.customers().change(id, change).await?))
}

/// Make a one-time link to the portal
#[utoipa::path(post, path = "/v1/customers/{id}/sign-in-links", tag = "customers", params(("id" = String, Path)),
    responses((status = CREATED, description = "The link", body = SignInLink)))]
async fn make_sign_in_link(
    State(app): Shared,
    Id(id): Id<CustomerId>,
) -> ApiResult<(StatusCode, Json<SignInLink>)> {
    Ok((StatusCode::CREATED, Json(sign_in_link(&app, id).await?)))
}
