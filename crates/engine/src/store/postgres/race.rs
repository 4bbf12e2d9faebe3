//! Tries several ways to the same end, and takes the first that works.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until};

/// How long a try runs alone before the next one starts beside it.
const HEAD_START: Duration = Duration::from_millis(300);
/// Shorter than the time limit on connecting, so that a silent host does not hide why another one refused.
const REPORT_FAILURE_AFTER: Duration = Duration::from_secs(3);
const TRY_LAST_FOR: Duration = Duration::from_mins(5);

/// Remembers the candidates that lost to a later one, so that only one connection waits for a dead host.
pub(super) struct Race<C>(Mutex<Vec<(C, Instant)>>);

impl<C: Copy + PartialEq> Race<C> {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    /// Fails with the first error. The caller sets the time limit, since this waits while every try is silent.
    pub async fn run<T, E, F>(&self, mut candidates: Vec<C>, attempt: impl Fn(C) -> F) -> Result<T, E>
    where
        F: Future<Output = Result<T, E>>,
    {
        {
            let mut losers = self.0.lock();
            losers.retain(|(loser, at)| at.elapsed() < TRY_LAST_FOR && candidates.contains(loser));
            candidates.sort_by_key(|candidate| losers.iter().any(|(loser, _)| loser == candidate));
        }
        let report_at = Instant::now() + REPORT_FAILURE_AFTER;
        let (mut running, mut first_error) = (FuturesUnordered::new(), None);
        let mut waiting = candidates.iter().copied();
        loop {
            if let Some(candidate) = waiting.next() {
                let trying = attempt(candidate);
                running.push(async move { (candidate, trying.await) });
            }
            if (running.is_empty() || Instant::now() >= report_at)
                && let Some(error) = first_error.take()
            {
                return Err(error);
            }
            tokio::select! {
                Some((candidate, result)) = running.next() => match result {
                    Ok(found) => {
                        self.note_winner(&candidates, candidate);
                        return Ok(found);
                    }
                    Err(error) => first_error = first_error.or(Some(error)),
                },
                () = sleep(HEAD_START), if waiting.len() > 0 => {}
                () = sleep_until(report_at), if first_error.is_some() => {}
                else => std::future::pending().await,
            }
        }
    }

    fn note_winner(&self, candidates: &[C], winner: C) {
        let beaten = || candidates.iter().copied().take_while(|&candidate| candidate != winner);
        let mut losers = self.0.lock();
        losers.retain(|&(loser, _)| loser != winner && beaten().all(|candidate| candidate != loser));
        losers.extend(beaten().map(|candidate| (candidate, Instant::now())));
    }
}
