use axum::body::Body;
use axum::response::{IntoResponse, Response};
use paystile_engine::Problem;

/// Why the meter could not do something. Returned from a handler, it becomes an RFC 9457 problem.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(crate) Problem);

impl Error {
    /// A stable name for the cause, such as `invalid_request`, `not_found`, `email_taken` or `store_unavailable`.
    pub fn code(&self) -> &str {
        self.0.code().as_str()
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        self.0.into_response().map(Body::from)
    }
}
