//! Copies one direction of a WebSocket, and can put a frame of the gateway's between two others.

use bytes::{Buf, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::frames::{Frames, Piece};

/// Reads start small and grow while they are filled, so that an idle socket takes little memory.
const SMALLEST_READ: usize = 2 << 10;
const LARGEST_READ: usize = 64 << 10;

pub struct Direction<R, W> {
    from: R,
    to: W,
    /// Read and not yet written.
    buffer: BytesMut,
    /// How much of the buffer has been followed, and may be written.
    ready: usize,
    read_size: usize,
    frames: Frames,
    own_frame: Option<Vec<u8>>,
    state: State,
    has_read: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Open,
    /// The receiver is gone. What comes is still counted, since the upstream has done the work.
    Broken,
    /// The gateway's close frame is waiting for the end of the present frame.
    Closing,
    /// Nothing may follow the gateway's close frame.
    Closed,
    Over,
}

impl<R: AsyncRead + Unpin, W: AsyncWrite + Unpin> Direction<R, W> {
    /// `early` has been read already.
    pub fn new(from: R, to: W, early: &[u8]) -> Self {
        let (buffer, frames) = (early.into(), Frames::default());
        Self {
            from,
            to,
            buffer,
            ready: 0,
            read_size: SMALLEST_READ,
            frames,
            own_frame: None,
            state: State::Open,
            has_read: false,
        }
    }

    pub fn insert(&mut self, frame: Vec<u8>) {
        self.own_frame = Some(frame);
    }

    pub fn close_with(&mut self, frame: Vec<u8>) {
        if self.state == State::Open && !self.frames.has_seen_close {
            (self.own_frame, self.state) = (Some(frame), State::Closing);
        }
    }

    /// Says whether anything was read since it was last asked. A quiet direction gives its buffer back.
    pub fn was_active(&mut self) -> bool {
        if !self.has_read && self.buffer.is_empty() {
            (self.buffer, self.read_size) = (BytesMut::new(), SMALLEST_READ);
        }
        std::mem::take(&mut self.has_read)
    }

    /// Returns when the sender has ended, or the receiver is found gone. Nothing is lost if the future is dropped.
    pub async fn pass(&mut self, mut on_piece: impl FnMut(Piece<'_>)) {
        while self.state != State::Over {
            if self.write().await.is_none() {
                (self.state, self.own_frame) = (State::Broken, None);
                return;
            }
            if self.frames.payload_left == 0
                && let Some(frame) = self.own_frame.take()
            {
                (self.ready, self.buffer) =
                    (frame.len(), [&frame[..], &self.buffer].concat().as_slice().into());
                if self.state == State::Closing {
                    self.state = State::Closed;
                }
                continue;
            }
            let is_answered = self.state == State::Closed && self.frames.has_seen_close;
            if is_answered || self.read(&mut on_piece).await.is_none() {
                self.state = State::Over;
                let _ = self.to.shutdown().await;
            }
        }
    }

    async fn write(&mut self) -> Option<()> {
        if self.state == State::Broken {
            self.buffer.advance(std::mem::take(&mut self.ready));
            return Some(());
        }
        while self.ready > 0 {
            let written =
                self.to.write(&self.buffer[..self.ready]).await.ok().filter(|&written| written > 0)?;
            self.buffer.advance(written);
            self.ready -= written;
        }
        self.to.flush().await.ok()
    }

    /// Makes some bytes ready. `None` at the sender's end.
    async fn read(&mut self, on_piece: &mut impl FnMut(Piece<'_>)) -> Option<()> {
        loop {
            if self.state == State::Closed {
                let followed = self.frames.follow(&self.buffer, &mut |_| {})?;
                self.buffer.advance(followed);
                if followed > 0 {
                    return Some(());
                }
            } else {
                self.ready = self.frames.follow(&self.buffer, on_piece)?;
                if self.ready > 0 {
                    return Some(());
                }
            }
            // Stop at the end of the frame if one of the gateway's is to follow it.
            let most = if self.own_frame.is_some() { self.frames.payload_left } else { u64::MAX };
            self.buffer.reserve(self.read_size);
            let read =
                (&mut self.from).take(most).read_buf(&mut self.buffer).await.ok().filter(|&read| read > 0)?;
            if read >= self.read_size {
                self.read_size = (self.read_size * 4).min(LARGEST_READ);
            }
            self.has_read = true;
        }
    }
}
