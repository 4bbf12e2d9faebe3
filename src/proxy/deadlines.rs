//! The upstream's time limits. Time spent waiting on the caller counts toward none of them.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, Sleep};

use super::failure::Failure;
use super::flow::Progress;

/// A shorter wait for the caller to read is the ordinary pace of a download.
const STALL: Duration = Duration::from_millis(500);

/// An upstream may give up on a caller who has kept it waiting for this long.
const HELD_UP: Duration = Duration::from_secs(1);

pub struct Deadlines {
    started: Instant,
    in_all: Duration,
    silence: Duration,
    last_heard: Instant,
    upload: Option<Arc<Progress>>,
    /// How long the upload had waited on the caller before `started`.
    waited_before: Duration,
    /// The caller's stalls in reading, less the time since then in which the upstream had nothing to send.
    behind: Duration,
}

impl Deadlines {
    pub fn new(now: Instant, in_all: Duration, silence: Duration, upload: Option<Arc<Progress>>) -> Self {
        let waited_before = upload.as_ref().map_or(Duration::ZERO, |upload| upload.report(now).waited);
        Self { started: now, in_all, silence, last_heard: now, upload, waited_before, behind: Duration::ZERO }
    }

    pub fn started(&self) -> Instant {
        self.started
    }

    pub fn last_heard(&self) -> Instant {
        self.last_heard
    }

    pub fn silence(&self) -> Duration {
        self.silence
    }

    pub fn heard(&mut self) {
        let since = std::mem::replace(&mut self.last_heard, Instant::now());
        self.behind = self.behind.saturating_sub(self.last_heard - since);
    }

    /// Takes the time since the upstream was last heard off the clocks.
    pub fn waited_on_caller(&mut self) {
        let since = std::mem::replace(&mut self.last_heard, Instant::now());
        let waited = self.last_heard - since;
        self.in_all += waited;
        if waited >= STALL {
            self.behind += waited;
        }
    }

    /// Whether the caller, by how it sends or reads, has given the upstream cause to stop its answer.
    pub fn is_held_up_by_caller(&self) -> bool {
        let now = Instant::now();
        let withholds_upload = |upload: &Arc<Progress>| {
            upload.failure().is_some() || !upload.is_finished() && upload.report(now).waited >= HELD_UP
        };
        self.behind.saturating_sub(now - self.last_heard) >= HELD_UP
            || self.upload.as_ref().is_some_and(withholds_upload)
    }

    pub fn for_connecting(&self, limit: Duration) -> Instant {
        (Instant::now() + limit).min(self.started + self.in_all)
    }

    /// When the upstream runs out of time, as things stand. It only ever moves later.
    pub fn next(&self) -> Instant {
        let (mut last_activity, mut excused) = (self.last_heard, Duration::ZERO);
        if let Some(upload) = &self.upload {
            let report = upload.report(Instant::now());
            last_activity = last_activity.max(report.last_activity);
            excused = report.waited.saturating_sub(self.waited_before);
        }
        (self.started + self.in_all + excused).min(last_activity + self.silence)
    }

    /// `alarm` is set no later than the deadline, and is moved only when it rings early. That keeps the timer
    /// wheel out of the way of each read.
    pub async fn within<T>(
        &self,
        mut alarm: Pin<&mut Sleep>,
        work: impl Future<Output = T>,
    ) -> Result<T, Failure> {
        let mut work = pin!(work);
        loop {
            tokio::select! {
                biased;
                done = &mut work => return Ok(done),
                () = &mut alarm => match self.next() {
                    next if next <= Instant::now() => return Err(self.upload_failure().unwrap_or(Failure::TimedOut)),
                    next => alarm.as_mut().reset(next),
                },
            }
        }
    }

    /// Who broke the exchange.
    pub fn blame(&self) -> Failure {
        self.upload_failure().unwrap_or(Failure::Broken)
    }

    pub fn upload_failure(&self) -> Option<Failure> {
        self.upload.as_ref()?.failure()
    }

    pub fn upload_is_finished(&self) -> bool {
        self.upload.as_ref().is_none_or(|upload| upload.is_finished())
    }
}
