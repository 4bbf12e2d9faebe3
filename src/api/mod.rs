//! The JSON APIs, and the extractors, filters and errors that they share with the pages.

pub mod admin;
pub mod csv;
pub mod customer;
pub mod extract;
mod fields;
mod openapi;
pub mod prices;
pub mod sign_in_link;
pub mod staff;
pub mod stripe;
pub mod usage;

use axum::response::{IntoResponse, Response};
use paystile_engine::{Code, Problem};

/// A [`Problem`] that an axum handler can return.
pub struct ApiError(pub Problem);

pub type ApiResult<T> = Result<T, ApiError>;

impl From<Problem> for ApiError {
    fn from(problem: Problem) -> Self {
        Self(problem)
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        // The extension lets `web::guard` render the problem as an HTML page.
        (axum::Extension(self.0.clone()), self.0.into_response().map(axum::body::Body::from)).into_response()
    }
}

pub async fn not_found() -> ApiError {
    Problem::new(Code::NotFound, "There is nothing at this path. Check it against the docs.").into()
}

/// axum adds the `Allow` header.
pub async fn method_not_allowed() -> ApiError {
    Problem::new(Code::MethodNotAllowed, "This path does not take this method. See the Allow header.").into()
}
