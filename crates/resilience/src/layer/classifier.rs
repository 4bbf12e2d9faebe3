//! What only the caller knows about its requests and results.

use super::Error;

/// What a call's result says of the dependency's health.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// It worked, even if its answer was "no", as with a 404 or a declined payment.
    Success,
    /// It failed, as with a 5xx, a timeout or a broken connection.
    Failure,
    /// Nothing, as when an upload broke on this side. A half-open permit is given back.
    Ignored,
}

/// Tells the breaker what failed, and the retry layer what is safe to send again.
///
/// It is never asked about [`Error::CircuitOpen`] or [`Error::BulkheadFull`], which are neither recorded nor
/// retried. It is cloned for each call, so keep that cheap.
pub trait Classifier<Request, Response>: Clone + Send + 'static {
    /// Judges a call's last result for the breaker.
    fn outcome(&self, result: Result<&Response, &Error>) -> Outcome;

    /// Whether to send `request` again after `result`. Unless the result shows that nothing was sent, say
    /// yes only for a request that may take effect twice.
    fn is_retryable(&self, request: &Request, result: Result<&Response, &Error>) -> bool;

    /// Copies a request before an attempt that may be followed by another. `None`, as for a body that
    /// streams, makes this attempt the last.
    fn try_clone(&self, request: &Request) -> Option<Request>;
}
