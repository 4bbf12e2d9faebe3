//! Bounds a webhook's backlog. A receiver that takes deliveries keeps it all, and a dead one keeps the newest.

use std::time::Duration;

use paystile_ledger::Moment;
use tokio::time::Instant;

use super::Outbox;
use crate::books::Books;
use crate::model::{Actor, Problem};
use crate::store::outbox;

pub(super) const MOST_WHEN_DEAD: u64 = 100_000;

/// Longer than a receiver's restart.
const DEAD_AFTER: Duration = Duration::from_mins(10);
/// More than one event's tries, so that an event which the receiver always refuses does not make it dead.
const DEAD_AFTER_FAILURES: u32 = 16;
/// The waits between this many tries of one event come to over half an hour.
const TRIES_OF_A_LONG_OUTAGE: u32 = 6;

/// What this node has seen of a webhook's receiver since it started.
#[derive(Clone, Copy, Default)]
pub struct ReceiverHealth {
    has_delivered: bool,
    failures_in_a_row: u32,
    failing_since: Option<Instant>,
}

impl ReceiverHealth {
    pub fn note_delivery(&mut self) {
        *self = Self { has_delivered: true, ..Self::default() };
    }

    pub fn note_failure(&mut self) {
        self.failures_in_a_row = self.failures_in_a_row.saturating_add(1);
        self.failing_since.get_or_insert_with(Instant::now);
    }

    pub fn is_failing(&self) -> bool {
        self.failures_in_a_row >= DEAD_AFTER_FAILURES
    }

    fn is_dead(&self) -> bool {
        self.is_failing() && self.failing_since.is_some_and(|since| since.elapsed() >= DEAD_AFTER)
    }
}

impl Outbox<'_> {
    /// One step towards the bound, if the receiver is dead. Returns how many deliveries it dropped.
    pub async fn trim_backlog(self, destination: &str, health: ReceiverHealth) -> Result<u64, Problem> {
        let destination = destination.to_owned();
        self.0
            .run(|books| async move {
                // What a node saw ends with its restart, so a new one goes by the tries that are on record.
                let dead = health.is_dead()
                    || (health.is_failing() && !health.has_delivered && {
                        let mut connection = books.reader().await?;
                        outbox::any_still_failing(&mut connection, &destination, TRIES_OF_A_LONG_OUTAGE)
                            .await?
                    });
                Ok(if dead { drop_excess(&books, &destination, None).await? } else { 0 })
            })
            .await
    }
}

/// Deletes some of the deliveries that are not among the newest [`MOST_WHEN_DEAD`].
pub(super) async fn drop_excess(
    books: &Books,
    destination: &str,
    made_before: Option<Moment>,
) -> Result<u64, Problem> {
    let excess = outbox::oldest(&mut books.reader().await?, destination, MOST_WHEN_DEAD, made_before).await?;
    if excess.is_empty() {
        return Ok(0);
    }
    let dropped =
        books.change(&Actor::System, async |connection| outbox::delete_all(connection, excess).await).await?;
    tracing::error!(destination, dropped, "too many webhooks are undelivered; the oldest were dropped");
    Ok(dropped)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_receiver_is_dead_after_many_failures_over_a_long_time_until_it_takes_one() {
        let long_ago = Instant::now().checked_sub(DEAD_AFTER);
        let (mut brief, mut long) =
            (ReceiverHealth::default(), ReceiverHealth { failing_since: long_ago, ..Default::default() });
        for _ in 0..DEAD_AFTER_FAILURES {
            assert!(!long.is_dead());
            brief.note_failure();
            long.note_failure();
        }
        assert!(long.is_dead() && !brief.is_dead());
        long.note_delivery();
        assert!(!long.is_dead());
    }
}
