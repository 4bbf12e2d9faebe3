//! Asks PostgreSQL about keys that the cache cannot vouch for.
//!
//! One look-up runs at a time and takes every key that is waiting, which bounds what a flood of unknown keys
//! can cost the database. Keys that this node knows have a queue of their own, which such a flood cannot fill.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashSet;
use tokio::sync::{mpsc, oneshot};

use crate::books::Books;
use crate::model::{KeyHash, Problem, StoreError};
use crate::store::accounts;

const QUEUE: usize = 16_384;
const BATCH: usize = 1024;
const MAX_WAIT: Duration = Duration::from_secs(5);
/// Keeps a flood of wrong keys from running one look-up after another.
const PAUSE_AFTER_A_WRONG_KEY: Duration = Duration::from_millis(20);

type Lookup = (KeyHash, oneshot::Sender<()>);

pub(crate) struct Loader {
    known: mpsc::Sender<Lookup>,
    unknown: mpsc::Sender<Lookup>,
}

pub(crate) struct Queues {
    known: mpsc::Receiver<Lookup>,
    unknown: mpsc::Receiver<Lookup>,
    /// Unknown API keys are looked up from this time on, or sooner in the same query as a known one.
    unknown_from: tokio::time::Instant,
}

impl Loader {
    pub fn new() -> (Self, Queues) {
        let (known, unknown) = (mpsc::channel(QUEUE), mpsc::channel(QUEUE));
        (
            Self { known: known.0, unknown: unknown.0 },
            Queues { known: known.1, unknown: unknown.1, unknown_from: tokio::time::Instant::now() },
        )
    }

    /// Returns once the cache has what the database knew of this key at some time after the call.
    pub async fn refresh(&self, hash: KeyHash, is_known: bool) -> Result<(), Problem> {
        let (done, finished) = oneshot::channel();
        let queue = if is_known { &self.known } else { &self.unknown };
        queue.try_send((hash, done)).map_err(|_| Problem::store_unavailable())?;
        match tokio::time::timeout(MAX_WAIT, finished).await {
            Ok(Ok(())) => Ok(()),
            _ => Err(Problem::store_unavailable()),
        }
    }
}

impl Queues {
    /// Up to a batch from each queue.
    async fn take(&mut self) -> Option<Vec<Lookup>> {
        let first = tokio::select! {
            first = self.known.recv() => first?,
            first = async {
                if self.unknown_from > tokio::time::Instant::now() {
                    tokio::time::sleep_until(self.unknown_from).await;
                }
                self.unknown.recv().await
            } => first?,
        };
        let mut lookups = vec![first];
        for queue in [&mut self.known, &mut self.unknown] {
            lookups.extend(std::iter::from_fn(|| queue.try_recv().ok()).take(BATCH));
        }
        Some(lookups)
    }
}

pub(crate) async fn run(books: Arc<Books>, mut queues: Queues) {
    while let Some(Some(lookups)) = books.tasks.closing.run_until_cancelled(queues.take()).await {
        let hashes: Vec<KeyHash> = lookups.iter().map(|(hash, _)| *hash).collect();
        let mut loaded = load(&books, &hashes).await;
        if loaded.is_err() {
            // The connection may have died while it was idle.
            loaded = load(&books, &hashes).await;
        }
        match loaded {
            Ok(all_found) => {
                if !all_found {
                    queues.unknown_from = tokio::time::Instant::now() + PAUSE_AFTER_A_WRONG_KEY;
                }
                lookups.into_iter().for_each(|(_, done)| _ = done.send(()));
            }
            Err(error) => tracing::error!(%error, "keys could not be looked up"),
        }
    }
}

/// Says whether every key was found.
async fn load(books: &Books, hashes: &[KeyHash]) -> Result<bool, StoreError> {
    let mut connection = books.reader().await?;
    let read_at = Instant::now();
    let mut missing: HashSet<KeyHash> = hashes.iter().copied().collect();
    for loaded in accounts::load(&mut connection, accounts::Scope::HoldersOf(hashes)).await? {
        loaded.keys.iter().for_each(|key| _ = missing.remove(&key.hash));
        books.cache.install(loaded, read_at);
    }
    // A key that was found stays, even where the cache kept a newer entry with an earlier time.
    missing.iter().for_each(|hash| books.cache.forget_if_older(hash, read_at));
    Ok(missing.is_empty())
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_flood_of_unknown_keys_is_bounded_and_delays_no_known_key() {
        let (loader, mut queues) = Loader::new();
        let flood = (0..2 * QUEUE).map(|number| loader.refresh(KeyHash::of(&number.to_le_bytes()), false));
        assert_eq!(flood.filter_map(FutureExt::now_or_never).filter(Result::is_err).count(), QUEUE);

        let known = KeyHash::of(b"known");
        assert!(loader.refresh(known, true).now_or_never().is_none(), "the known key was refused");
        let first = queues.take().await.unwrap();
        assert!(first.len() <= 2 * BATCH && first.iter().any(|(hash, _)| *hash == known));
    }
}
