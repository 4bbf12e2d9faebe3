//! The one error of every layer.

use crate::{BulkheadFull, CircuitOpen};

/// Any error that can cross threads, as is usual in tower.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Why a call failed. After retries, it describes the last attempt. Layers pass it on without nesting it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The breaker refused the call, so nothing was sent.
    #[error(transparent)]
    CircuitOpen(#[from] CircuitOpen),
    /// The attempt got no bulkhead slot, within its wait or the budget, so it was not sent.
    #[error(transparent)]
    BulkheadFull(#[from] BulkheadFull),
    /// The attempt was cut at its timeout. The request may have been sent.
    #[error("the attempt timed out")]
    Timeout,
    /// The call was cut at the end of its budget. The request may have been sent.
    #[error("the call's time budget is spent")]
    BudgetSpent,
    /// The wrapped service failed; `downcast_ref` gives its own error.
    #[error(transparent)]
    Inner(BoxError),
}

impl Error {
    pub(super) fn from_inner(error: impl Into<BoxError>) -> Self {
        error.into().downcast().map_or_else(Self::Inner, |ours| *ours)
    }

    /// A refusal says nothing of the dependency's health, and trying again would only add load.
    pub(super) fn is_refusal(&self) -> bool {
        matches!(self, Self::CircuitOpen(_) | Self::BulkheadFull(_))
    }
}
