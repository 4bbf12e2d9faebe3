//! Asks PostgreSQL about keys that the cache cannot vouch for.
//!
//! One look-up runs at a time and takes every key that is waiting, which bounds what a flood of unknown keys
//! can cost the database.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{mpsc, oneshot};

use crate::Problem;
use crate::directory::KeyHash;
use crate::engine::Core;
use crate::store::{StoreError, members};

const QUEUE: usize = 16_384;
const BATCH: usize = 1024;
const PATIENCE: Duration = Duration::from_secs(5);

type Lookup = (KeyHash, oneshot::Sender<()>);

pub(crate) struct Loader(mpsc::Sender<Lookup>);

impl Loader {
    pub fn new() -> (Self, mpsc::Receiver<Lookup>) {
        let (sender, receiver) = mpsc::channel(QUEUE);
        (Self(sender), receiver)
    }

    /// Returns once the directory has what the database knew of this key at some time after the call.
    pub async fn refresh(&self, hash: KeyHash) -> Result<(), Problem> {
        let (done, finished) = oneshot::channel();
        self.0.try_send((hash, done)).map_err(|_| Problem::store_unavailable())?;
        match tokio::time::timeout(PATIENCE, finished).await {
            Ok(Ok(())) => Ok(()),
            _ => Err(Problem::store_unavailable()),
        }
    }
}

pub(crate) async fn run(core: Arc<Core>, mut queue: mpsc::Receiver<Lookup>) {
    let mut lookups = Vec::new();
    while let Some(1..) = core.closing.run_until_cancelled(queue.recv_many(&mut lookups, BATCH)).await {
        let hashes: Vec<KeyHash> = lookups.iter().map(|(hash, _)| *hash).collect();
        let mut loaded = load(&core, &hashes).await;
        if loaded.is_err() {
            // The connection may have died while it was idle.
            loaded = load(&core, &hashes).await;
        }
        match loaded {
            Ok(()) => lookups.drain(..).for_each(|(_, done)| _ = done.send(())),
            Err(error) => tracing::error!(%error, "keys could not be looked up"),
        }
        lookups.clear();
    }
}

async fn load(core: &Core, hashes: &[KeyHash]) -> Result<(), StoreError> {
    let mut connection = core.store.write(|| ()).await?;
    let read_at = Instant::now();
    for member in members::load(&mut connection, members::Scope::HoldersOf(hashes)).await? {
        core.directory.install(member, read_at);
    }
    hashes.iter().for_each(|hash| core.directory.forget_if_older(hash, read_at));
    Ok(())
}
