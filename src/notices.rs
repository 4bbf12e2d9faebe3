//! Queues webhook events from code that cannot wait for the database. A job stores them in the outbox.

use paystile_engine::Message;
use tokio::sync::mpsc;

pub const MOST_WAITING_NOTICES: usize = 1024;

#[derive(Clone)]
pub struct NoticeSender(mpsc::Sender<Message>);

impl NoticeSender {
    pub fn new() -> (Self, mpsc::Receiver<Message>) {
        let (sender, receiver) = mpsc::channel(MOST_WAITING_NOTICES);
        (Self(sender), receiver)
    }

    pub fn announce(&self, notice: Message) {
        if let Err(error) = self.0.try_send(notice) {
            tracing::error!(notice = ?error.into_inner(), "an event could not be stored, and is dropped");
        }
    }
}
