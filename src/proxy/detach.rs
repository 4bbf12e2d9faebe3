//! hyper drops a call when its caller hangs up. The call must still finish and be charged.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use super::Peer;

/// Runs a call in its connection's task. If hyper drops it unfinished, it continues in a new task.
pub struct Detached<F: Future<Output: Send> + Send + 'static> {
    peer: Arc<Peer>,
    call: Option<Pin<Box<F>>>,
}

impl<F: Future<Output: Send> + Send + 'static> Detached<F> {
    pub fn new(peer: Arc<Peer>, call: F) -> Self {
        Self { peer, call: Some(Box::pin(call)) }
    }
}

impl<F: Future<Output: Send> + Send + 'static> Future for Detached<F> {
    type Output = Result<F::Output, Infallible>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        // Taken out while it runs, so that a call that panics is dropped and not resumed.
        let Some(mut call) = self.call.take() else { return Poll::Pending };
        let polled = call.as_mut().poll(context);
        if polled.is_pending() {
            self.call = Some(call);
        }
        polled.map(Ok)
    }
}

impl<F: Future<Output: Send> + Send + 'static> Drop for Detached<F> {
    fn drop(&mut self) {
        if let (Some(call), Ok(runtime)) = (self.call.take(), tokio::runtime::Handle::try_current()) {
            self.peer.hang_up.announce();
            self.peer.app.work.spawn_on(async move { drop(call.await) }, &runtime);
        }
    }
}
