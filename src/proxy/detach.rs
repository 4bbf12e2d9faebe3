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
    /// Makes the call only once it has its box, so that its several kilobytes need not be copied there.
    pub fn new(peer: Arc<Peer>, call: impl FnOnce() -> F) -> Self {
        Self { peer, call: Some(Box::into_pin(Box::write(Box::new_uninit(), call()))) }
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
