//! Limits how often one place in the code may warn, so that a fault on every call cannot fill the disk.

use std::collections::HashMap;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tracing::callsite::Identifier;
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::layer::Context;

pub const PERIOD: Duration = Duration::from_secs(10);
const LINES_A_PERIOD: u64 = 20;

/// Lines with these fields are never suppressed: they hold a usage row that was not stored, or a count of
/// suppressed lines.
const ALWAYS_KEPT: [&str; 2] = ["row", "left_out"];

/// Counts the warnings and errors of each call site in the current period.
#[derive(Clone, Default)]
pub struct Repeats(Arc<Mutex<HashMap<Identifier, Tally>>>);

struct Tally {
    level: Level,
    lines: u64,
    /// The message of the first suppressed line.
    message: String,
}

impl Repeats {
    /// Logs how many lines were left out, and starts to count again.
    pub fn end_period(&self) {
        let tallies = std::mem::take(&mut *self.0.lock());
        for Tally { level, lines, message } in tallies.into_values() {
            match (lines.saturating_sub(LINES_A_PERIOD), level) {
                (0, _) => {}
                (left_out, Level::ERROR) => {
                    tracing::error!(left_out, like = message, "repeated lines were left out");
                }
                (left_out, _) => tracing::warn!(left_out, like = message, "repeated lines were left out"),
            }
        }
    }
}

impl<S: Subscriber> Layer<S> for Repeats {
    fn event_enabled(&self, event: &Event<'_>, _: Context<'_, S>) -> bool {
        let level = *event.metadata().level();
        if !matches!(level, Level::WARN | Level::ERROR)
            || event.fields().any(|field| ALWAYS_KEPT.contains(&field.name()))
        {
            return true;
        }
        let mut tallies = self.0.lock();
        let new = Tally { level, lines: 0, message: String::new() };
        let tally = tallies.entry(event.metadata().callsite()).or_insert(new);
        tally.lines += 1;
        if tally.lines == LINES_A_PERIOD + 1 {
            event.record(&mut |field: &Field, value: &dyn Debug| {
                if field.name() == "message" {
                    tally.message = format!("{value:?}");
                }
            });
        }
        tally.lines <= LINES_A_PERIOD
    }
}
