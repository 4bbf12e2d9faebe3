//! Rate limits that the nodes share through Redis.
//!
//! Calls only use a connection that is known to work. The first failure withdraws it, and a background task
//! finds the next, so an outage delays only the calls that were already waiting.

mod server;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use redis::Script;
use redis::aio::MultiplexedConnection;
use server::Driver;
pub use server::Redis;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::model::{CustomerId, RateDecision, RateLimit};

const CONNECT_WITHIN: Duration = Duration::from_secs(2);
const RECONNECT_AFTER: Duration = Duration::from_millis(250);
const PROBE_EVERY: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug)]
pub struct RedisStatus {
    pub up: bool,
    /// Calls that this node had to limit by itself.
    pub fallbacks: u64,
}

pub(crate) struct SharedLimits {
    server: Redis,
    script: Script,
    working: ArcSwapOption<WorkingConnection>,
    fallbacks: AtomicU64,
}

struct WorkingConnection {
    connection: MultiplexedConnection,
    failures: mpsc::Sender<String>,
}

/// The background task's side of a `WorkingConnection`.
struct Watch {
    connection: MultiplexedConnection,
    failures: mpsc::Receiver<String>,
    _driver: Driver,
}

impl SharedLimits {
    /// Waits for one attempt to connect, so that a node's first calls are shared too.
    pub async fn start(server: Redis, closing: CancellationToken) -> Arc<Self> {
        let script = Script::new(include_str!("rate_limit.lua"));
        let limits = Arc::new(Self { server, script, working: None.into(), fallbacks: 0.into() });
        let first = limits.connect().await;
        tokio::spawn(closing.run_until_cancelled_owned(Arc::clone(&limits).stay_connected(first)));
        limits
    }

    pub fn status(&self) -> RedisStatus {
        RedisStatus { up: self.working.load().is_some(), fallbacks: self.fallbacks.load(Ordering::Relaxed) }
    }

    /// `None` if the node must decide by itself.
    pub async fn check(&self, customer: CustomerId, limit: RateLimit) -> Option<RateDecision> {
        if let Some(working) = self.working.load_full() {
            match self.take(&mut working.connection.clone(), &customer.to_string(), limit).await {
                Ok(decision) => return Some(decision),
                Err(why) => {
                    self.working.compare_and_swap(&working, None);
                    // One reason is enough.
                    let _ = working.failures.try_send(why);
                }
            }
        }
        self.fallbacks.fetch_add(1, Ordering::Relaxed);
        None
    }

    async fn take(
        &self,
        connection: &mut MultiplexedConnection,
        who: &str,
        limit: RateLimit,
    ) -> Result<RateDecision, String> {
        let (requests, period) = (u128::from(limit.requests()), limit.per().as_nanos().div_ceil(1000));
        // A changed limit starts with its whole burst, as it does on one node.
        let mut script = self.script.key(format!("paystile:rate:{who}:{requests}:{period}"));
        script.arg(requests).arg(period).arg(period / requests).arg(period % requests);
        let (micros, parts): (u64, u32) = timeout(self.server.timeout, script.invoke_async(connection))
            .await
            .map_err(|_| format!("no answer within {:?}", self.server.timeout))?
            .map_err(|error| error.to_string())?;
        Ok(limit.decide((u128::from(micros) * requests + u128::from(parts)) * 1000))
    }

    /// Runs the script itself, since a server that is full or read-only still answers `PING`.
    async fn probe(&self, connection: &mut MultiplexedConnection) -> Result<(), String> {
        self.take(connection, "probe", RateLimit::ROOMY).await.map(drop)
    }

    async fn connect(&self) -> Result<Watch, String> {
        let (mut connection, driver) =
            timeout(CONNECT_WITHIN.max(self.server.timeout), self.server.connect())
                .await
                .map_err(|_| "no answer while connecting")?
                .map_err(|error| error.to_string())?;
        self.probe(&mut connection).await?;
        let (sender, failures) = mpsc::channel(1);
        self.working
            .store(Some(Arc::new(WorkingConnection { connection: connection.clone(), failures: sender })));
        Ok(Watch { connection, failures, _driver: driver })
    }

    async fn stay_connected(self: Arc<Self>, mut attempt: Result<Watch, String>) {
        let mut logged = None;
        loop {
            let why = match attempt {
                Ok(watch) => {
                    tracing::info!(redis = ?self.server, "rate limits are shared through Redis");
                    logged = None;
                    self.until_failure(watch).await
                }
                Err(why) => why,
            };
            self.working.store(None);
            if logged.as_ref() != Some(&why) {
                let error = self.server.without_password(&why);
                tracing::warn!(redis = ?self.server, error, "Redis is unusable; this node limits rates by itself");
                logged = Some(why);
            }
            sleep(RECONNECT_AFTER).await;
            attempt = self.connect().await;
        }
    }

    async fn until_failure(&self, mut watch: Watch) -> String {
        loop {
            if let Ok(why) = timeout(PROBE_EVERY, watch.failures.recv()).await {
                return why.unwrap_or_default();
            }
            if let Err(why) = self.probe(&mut watch.connection).await {
                return why;
            }
        }
    }
}
