//! Tells the log how far a migration has got. One statement can take minutes, and blocks its thread on SQLite, so
//! the reports come from a thread of their own.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

const REPORT_EVERY: Duration = Duration::from_secs(2);

/// Reports until it is dropped.
pub struct Progress(Sender<()>);

impl Progress {
    pub fn start(steps: usize) -> Self {
        let (sender, finished_steps) = mpsc::channel();
        thread::spawn(move || {
            let (started, mut step) = (Instant::now(), 1);
            let mut next_report = started + REPORT_EVERY;
            loop {
                match finished_steps.recv_timeout(next_report.saturating_duration_since(Instant::now())) {
                    Ok(()) => step = steps.min(step + 1),
                    Err(RecvTimeoutError::Disconnected) => return,
                    Err(RecvTimeoutError::Timeout) => {
                        let seconds = started.elapsed().as_secs();
                        tracing::info!(step, steps, seconds, "still upgrading the database");
                        next_report = Instant::now() + REPORT_EVERY;
                    }
                }
            }
        });
        Self(sender)
    }

    pub fn finish_step(&self) {
        // The thread ends only once this is dropped.
        let _ = self.0.send(());
    }
}
