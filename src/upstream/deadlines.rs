//! The upstream's time limits. Time spent waiting on the caller counts toward none of them.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, Sleep};

use super::failure::Failure;
use super::limited_body::Progress;

/// A caller that takes this long to accept one chunk has stalled. Shorter waits are normal backpressure.
const STALL: Duration = Duration::from_millis(500);

/// An upstream may give up on a caller who has kept it waiting for this long.
const CALLER_DELAY_LIMIT: Duration = Duration::from_secs(1);

pub struct Deadlines {
    started: Instant,
    total_timeout: Duration,
    read_timeout: Duration,
    last_activity: Instant,
    upload: Option<Arc<Progress>>,
    /// How long the upload had waited on the caller before `started`.
    waited_before: Duration,
    /// How far a slow reader has put the stream behind. Stalls add to it, and waits for the upstream reduce it.
    read_lag: Duration,
}

impl Deadlines {
    pub fn new(
        now: Instant,
        total_timeout: Duration,
        read_timeout: Duration,
        upload: Option<Arc<Progress>>,
    ) -> Self {
        let waited_before = upload.as_ref().map_or(Duration::ZERO, |upload| upload.timing(now).waited);
        Self {
            started: now,
            total_timeout,
            read_timeout,
            last_activity: now,
            upload,
            waited_before,
            read_lag: Duration::ZERO,
        }
    }

    pub fn last_activity(&self) -> Instant {
        self.last_activity
    }

    pub fn read_timeout(&self) -> Duration {
        self.read_timeout
    }

    pub fn record_activity(&mut self) {
        let since = std::mem::replace(&mut self.last_activity, Instant::now());
        self.read_lag = self.read_lag.saturating_sub(self.last_activity - since);
    }

    /// Takes activity that was noticed late, and says whether there is then time left.
    pub fn is_put_off_by(&mut self, activity: Instant) -> bool {
        self.last_activity = self.last_activity.max(activity);
        self.next() > Instant::now()
    }

    /// Extends the deadlines by the time just spent waiting for the caller to read.
    pub fn waited_on_caller(&mut self) {
        let since = std::mem::replace(&mut self.last_activity, Instant::now());
        let waited = self.last_activity - since;
        self.total_timeout += waited;
        if waited >= STALL {
            self.read_lag += waited;
        }
    }

    /// Whether the caller sent or read so slowly that a broken response may be the caller's fault.
    pub fn is_delayed_by_caller(&self) -> bool {
        let now = Instant::now();
        let withholds_upload = |upload: &Arc<Progress>| {
            upload.failure().is_some()
                || !upload.is_finished() && upload.timing(now).waited >= CALLER_DELAY_LIMIT
        };
        self.read_lag.saturating_sub(now - self.last_activity) >= CALLER_DELAY_LIMIT
            || self.upload.as_ref().is_some_and(withholds_upload)
    }

    pub fn for_connecting(&self, limit: Duration) -> Instant {
        (Instant::now() + limit).min(self.started + self.total_timeout)
    }

    /// The nearest deadline. It only ever moves later.
    pub fn next(&self) -> Instant {
        let (mut last_activity, mut excused) = (self.last_activity, Duration::ZERO);
        if let Some(upload) = &self.upload {
            let timing = upload.timing(Instant::now());
            last_activity = last_activity.max(timing.last_activity);
            excused = timing.waited.saturating_sub(self.waited_before);
        }
        (self.started + self.total_timeout + excused).min(last_activity + self.read_timeout)
    }

    /// Runs `work` until the deadline. `timer` is reset only when it fires early, which saves a timer update on
    /// every read.
    pub async fn within<T>(
        &self,
        mut timer: Pin<&mut Sleep>,
        work: impl Future<Output = T>,
    ) -> Result<T, Failure> {
        let mut work = pin!(work);
        loop {
            tokio::select! {
                biased;
                done = &mut work => return Ok(done),
                () = &mut timer => match self.next() {
                    next if next <= Instant::now() => return Err(self.upload_failure().unwrap_or(Failure::TimedOut)),
                    next => timer.as_mut().reset(next),
                },
            }
        }
    }

    /// The failure to report for a broken connection: the caller's if the upload failed, else the upstream's.
    pub fn failure_cause(&self) -> Failure {
        self.upload_failure().unwrap_or(Failure::Broken)
    }

    pub fn upload_failure(&self) -> Option<Failure> {
        self.upload.as_ref()?.failure()
    }

    /// Whether a gRPC request is, or may yet be, more than one message.
    pub fn upload_is_a_stream(&self) -> bool {
        self.upload
            .as_ref()
            .is_some_and(|upload| !upload.is_finished() || upload.first_message().is_followed())
    }
}
