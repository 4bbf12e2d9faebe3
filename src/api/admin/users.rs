use axum::Json;
use http::StatusCode;
use paystile_engine::{Action, CustomerId, NewUser, Page, User, UserId};
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::Routes;
use crate::api::ApiResult;
use crate::api::extract::{Body, Id, PageQuery, Query, Unfiltered};
use crate::api::staff::Staff;

pub fn routes() -> Routes {
    Routes::default()
        .add(&[Action::InviteUser], routes!(invite_user))
        .add(&[Action::Read], routes!(list_users))
        .add(&[Action::RemoveUser], routes!(remove_user))
}

/// Invite a user to a customer's team
#[utoipa::path(post, path = "/v1/customers/{id}/users", tag = "users", params(("id" = String, Path)),
    request_body = NewUser, responses((status = CREATED, description = "The user, who has yet to accept", body = User)))]
async fn invite_user(
    Staff(engine): Staff,
    Id(customer): Id<CustomerId>,
    Body(new): Body<NewUser>,
) -> ApiResult<(StatusCode, Json<User>)> {
    Ok((StatusCode::CREATED, Json(engine.users().invite(customer, new).await?)))
}

/// List a customer's users
#[utoipa::path(get, path = "/v1/customers/{id}/users", tag = "users", params(("id" = String, Path), PageQuery),
    responses((status = OK, description = "Newest first", body = Page<User>)))]
async fn list_users(
    Staff(engine): Staff,
    Id(customer): Id<CustomerId>,
    _: Query<Unfiltered>,
    page: PageQuery,
) -> ApiResult<Json<Page<User>>> {
    Ok(Json(engine.users().list(customer, page.paging()?).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Removal {
    /// Also revoke the keys that the user made.
    #[serde(default)]
    revoke_keys: bool,
}

/// Remove a user
#[utoipa::path(delete, path = "/v1/users/{id}", tag = "users", params(("id" = String, Path)),
    request_body = Option<Removal>, responses((status = NO_CONTENT, description = "Their links and sessions no longer work")))]
async fn remove_user(
    Staff(engine): Staff,
    Id(id): Id<UserId>,
    Body(Removal { revoke_keys }): Body<Removal>,
) -> ApiResult<StatusCode> {
    engine.users().remove(id, revoke_keys).await?;
    Ok(StatusCode::NO_CONTENT)
}
