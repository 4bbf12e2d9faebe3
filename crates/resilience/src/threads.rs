//! Threads that serve one dependency alone.

use std::io;
use std::sync::Arc;

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::JoinHandle;

use crate::setting::require;

const MAX_THREADS: usize = 1024;

/// A tokio runtime for one dependency, so that its work cannot hold up any other threads.
///
/// It bounds nothing by itself: put a [`Bulkhead`](crate::Bulkhead) in front. Clones share the threads.
/// Dropping the last clone cancels what still runs on them, never blocks, and is safe inside a runtime.
#[derive(Clone, Debug)]
pub struct DedicatedThreads {
    handle: Handle,
    _runtime: Arc<StopInBackground>,
}

/// A plain `Runtime` blocks when it is dropped, and panics if that happens in async code.
#[derive(Debug)]
struct StopInBackground(Option<Runtime>);

impl Drop for StopInBackground {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

impl DedicatedThreads {
    /// Starts `threads` threads, each called `name`.
    ///
    /// # Errors
    /// If `threads` is not from 1 to 1024, `name` holds a NUL, or the system refuses the runtime.
    pub fn new(name: &str, threads: usize) -> io::Result<Self> {
        let in_range = (1..=MAX_THREADS).contains(&threads);
        require(in_range, "threads", format_args!("from 1 to {MAX_THREADS}"), threads)
            .and(require(!name.contains('\0'), "name", "free of NUL characters", name))
            .map_err(|invalid| io::Error::new(io::ErrorKind::InvalidInput, invalid))?;
        let runtime =
            Builder::new_multi_thread().worker_threads(threads).thread_name(name).enable_all().build()?;
        Ok(Self { handle: runtime.handle().clone(), _runtime: Arc::new(StopInBackground(Some(runtime))) })
    }

    /// Runs `future` on these threads. As with `tokio::spawn`, dropping the handle does not stop it.
    pub fn spawn<F>(&self, future: F) -> JoinHandle<F::Output>
    where
        F: Future + Send + 'static,
        F::Output: Send + 'static,
    {
        self.handle.spawn(future)
    }
}
