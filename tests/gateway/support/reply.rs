//! Scripts for the mock upstream. A reply reads in the order in which it is played:
//! `Reply::events().event("a").wait(&gate).event("b").end()`.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::wire;

/// Holds replies back until the test opens it. It stays open.
#[derive(Clone, Default)]
pub struct Gate(CancellationToken);

impl Gate {
    pub fn open(&self) {
        self.0.cancel();
    }

    pub(super) async fn opened(&self) {
        self.0.cancelled().await;
    }
}

#[derive(Clone)]
pub(super) enum Step {
    Write(Vec<u8>),
    Pause(Duration),
    Wait(Gate),
    Close,
    Reset,
}

#[derive(Clone, Default)]
pub struct Reply(pub(super) Vec<Step>);

impl Reply {
    pub const BODY: &str = r#"{"from":"upstream"}"#;

    pub fn ok() -> Self {
        Self::status(200)
    }

    pub fn status(status: u16) -> Self {
        Self::whole(status, &["Content-Type: application/json"], Self::BODY)
    }

    /// A response of declared length.
    pub fn whole(status: u16, headers: &[&str], body: impl AsRef<[u8]>) -> Self {
        let length = format!("Content-Length: {}", body.as_ref().len());
        Self::head(status, &[headers, &[&length]].concat()).bytes(body)
    }

    /// A status line and exactly these headers.
    pub fn head(status: u16, headers: &[&str]) -> Self {
        let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
        Self::default().bytes(format!("HTTP/1.1 {status} Mock\r\n{headers}\r\n"))
    }

    pub fn chunked(status: u16, content_type: &str) -> Self {
        Self::head(status, &[&format!("Content-Type: {content_type}"), "Transfer-Encoding: chunked"])
    }

    pub fn events() -> Self {
        Self::chunked(200, "text/event-stream")
    }

    /// Reads the request and never answers.
    pub fn silence() -> Self {
        Self::default().stall()
    }

    /// Reads the request and resets the connection.
    pub fn reset() -> Self {
        Self::default().then(Step::Reset)
    }

    pub fn bytes(mut self, bytes: impl AsRef<[u8]>) -> Self {
        // What is not kept apart by the script leaves in one write.
        if let Some(Step::Write(earlier)) = self.0.last_mut() {
            earlier.extend_from_slice(bytes.as_ref());
            return self;
        }
        self.then(Step::Write(bytes.as_ref().to_vec()))
    }

    pub fn chunk(self, data: impl AsRef<[u8]>) -> Self {
        self.bytes(wire::chunk(data.as_ref()))
    }

    pub fn event(self, data: &str) -> Self {
        self.chunk(format!("data: {data}\n\n"))
    }

    /// The clean end of a chunked body.
    pub fn end(self) -> Self {
        self.chunk("")
    }

    pub fn pause(self, time: Duration) -> Self {
        self.then(Step::Pause(time))
    }

    pub fn wait(self, gate: &Gate) -> Self {
        self.then(Step::Wait(gate.clone()))
    }

    /// Sends nothing more, and keeps the connection open.
    pub fn stall(self) -> Self {
        self.wait(&Gate::default())
    }

    pub fn close(self) -> Self {
        self.then(Step::Close)
    }

    /// Holds the whole reply back until the gate opens.
    pub fn behind(mut self, gate: &Gate) -> Self {
        self.0.insert(0, Step::Wait(gate.clone()));
        self
    }

    fn then(mut self, step: Step) -> Self {
        self.0.push(step);
        self
    }
}
