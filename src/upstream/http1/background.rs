//! The rest of an exchange, in a task of its own: on an upstream's threads, or because its upload must go on while
//! nobody reads the response.

use std::future::poll_fn;
use std::pin::pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::body::Frame;
use paystile_resilience::DedicatedThreads;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::{Connection, Fault};

/// Dropping it closes the connection.
pub struct Background {
    /// It closes without a last piece if the exchange fails.
    pieces: mpsc::Receiver<Piece>,
    body_left: Option<u64>,
    /// Back from the task, once the body has ended.
    pub connection: Option<Box<Connection>>,
    _task: AbortOnDropHandle<()>,
}

enum Piece {
    More(Frame<Bytes>, Option<u64>),
    Last(Option<Frame<Bytes>>, Box<Connection>),
}

impl Background {
    pub fn spawn(connection: Box<Connection>, threads: Option<&DedicatedThreads>) -> Self {
        let ((sender, pieces), body_left) = (mpsc::channel(1), connection.body_left());
        let task = match threads {
            Some(threads) => threads.spawn(pass_on(connection, sender)),
            None => tokio::spawn(pass_on(connection, sender)),
        };
        Self { pieces, body_left, connection: None, _task: AbortOnDropHandle::new(task) }
    }

    pub fn body_left(&self) -> Option<u64> {
        self.body_left
    }

    pub fn poll_frame(&mut self, context: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Fault>>> {
        if self.connection.is_some() {
            return Poll::Ready(None);
        }
        let frame;
        (frame, self.body_left, self.connection) =
            match ready!(self.pieces.poll_recv(context)).ok_or(Fault::CutOff)? {
                Piece::More(frame, left) => (Some(frame), left, None),
                Piece::Last(frame, connection) => (frame, Some(0), Some(connection)),
            };
        Poll::Ready(frame.map(Ok))
    }
}

async fn pass_on(mut connection: Box<Connection>, pieces: mpsc::Sender<Piece>) {
    loop {
        let mut room = pin!(pieces.reserve());
        let room = poll_fn(|context| match connection.poll_send(context) {
            // The upstream must not be left waiting for the rest of the request.
            Poll::Ready(Err(_)) if !connection.has_whole_body() => Poll::Ready(None),
            _ => room.as_mut().poll(context).map(Result::ok),
        });
        let Some(room) = room.await else { return };
        match poll_fn(|context| connection.poll_frame(context)).await.transpose() {
            Err(_) => return,
            Ok(Some(frame)) if connection.body_left() != Some(0) => {
                room.send(Piece::More(frame, connection.body_left()));
            }
            Ok(last) => return room.send(Piece::Last(last, connection)),
        }
    }
}
