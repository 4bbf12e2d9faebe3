//! The threads that do the store's work, and the background tasks on them.

use std::panic::AssertUnwindSafe;
use std::sync::{Arc, OnceLock};

use futures_util::FutureExt;
use tokio::runtime::{Handle, Runtime};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

#[derive(Clone)]
pub(crate) struct Tasks {
    runtime: Handle,
    /// SQLite's statements block, so each piece of work gets a thread.
    blocking: bool,
    pub closing: CancellationToken,
    background: TaskTracker,
    dead_task: Arc<OnceLock<&'static str>>,
}

/// Stops the threads when it is dropped.
pub(crate) struct Threads {
    runtime: Option<Runtime>,
    tasks: Tasks,
}

impl Tasks {
    pub(super) fn start(blocking: bool) -> std::io::Result<(Self, Threads)> {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("paystile-store")
            // Idle threads take work in turn, and each keeps the memory that it has freed until it ends.
            .thread_keep_alive(std::time::Duration::from_millis(10))
            .enable_all()
            .build()?;
        let (closing, background, dead_task) = Default::default();
        let tasks = Self { runtime: runtime.handle().clone(), blocking, closing, background, dead_task };
        Ok((tasks.clone(), Threads { runtime: Some(runtime), tasks }))
    }

    pub fn spawn<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
        if self.blocking {
            let runtime = self.runtime.clone();
            self.runtime.spawn_blocking(move || runtime.block_on(work))
        } else {
            self.runtime.spawn(work)
        }
    }

    pub(super) fn keep_running(&self, name: &'static str, work: impl Future<Output = ()> + Send + 'static) {
        self.spawn(self.background.track_future(self.clone().supervise(name, work)));
    }

    pub async fn supervise(self, name: &'static str, work: impl Future<Output = ()>) {
        if AssertUnwindSafe(work).catch_unwind().await.is_err() {
            tracing::error!(task = name, "a background task has died; restart the gateway");
            self.dead_task.get_or_init(|| name);
        }
    }

    pub fn dead_task(&self) -> Option<&'static str> {
        self.dead_task.get().copied()
    }

    /// Tells the background tasks to end, and waits for them.
    pub(super) fn stop(&self) -> impl Future<Output = ()> + use<> {
        self.closing.cancel();
        self.background.close();
        let background = self.background.clone();
        async move { background.wait().await }
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        let (stopped, Some(runtime)) = (self.tasks.stop(), self.runtime.take()) else { return };
        // A task whose timer is gone would panic, so the runtime shuts down only after they have ended.
        runtime.handle().clone().spawn(async move {
            stopped.await;
            runtime.shutdown_background();
        });
    }
}
