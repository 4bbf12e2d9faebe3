//! The upstream's time limits. Time spent waiting on the caller counts toward none of them.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, Sleep};

use super::failure::Failure;
use super::flow::Progress;

pub struct Deadlines {
    started: Instant,
    in_all: Duration,
    silence: Duration,
    last_heard: Instant,
    upload: Option<Arc<Progress>>,
    /// How long the upload had waited on the caller before `started`.
    waited_before: Duration,
}

impl Deadlines {
    pub fn new(now: Instant, in_all: Duration, silence: Duration, upload: Option<Arc<Progress>>) -> Self {
        let waited_before = upload.as_ref().map_or(Duration::ZERO, |upload| upload.report(now).waited);
        Self { started: now, in_all, silence, last_heard: now, upload, waited_before }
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
        self.last_heard = Instant::now();
    }

    /// Takes the time since the upstream was last heard off the clocks.
    pub fn waited_on_caller(&mut self) {
        let since = self.last_heard;
        self.heard();
        self.in_all += self.last_heard - since;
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

    fn upload_failure(&self) -> Option<Failure> {
        self.upload.as_ref()?.failure()
    }

    pub fn upload_is_finished(&self) -> bool {
        self.upload.as_ref().is_none_or(|upload| upload.is_finished())
    }
}
