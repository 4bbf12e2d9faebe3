use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::Notify;

/// Tells a call that its caller has left.
#[derive(Default)]
pub struct HangUp {
    has_happened: AtomicBool,
    waiters: Notify,
}

impl HangUp {
    pub fn announce(&self) {
        self.has_happened.store(true, Ordering::SeqCst);
        self.waiters.notify_waiters();
    }

    pub fn has_happened(&self) -> bool {
        self.has_happened.load(Ordering::SeqCst)
    }

    pub async fn wait(&self) {
        let announced = pin!(self.waiters.notified());
        if !self.has_happened() {
            announced.await;
        }
    }
}
