use std::future::pending;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use parking_lot::Mutex;
use paystile_resilience::{BoxError, BreakerConfig, CircuitBreaker, Classifier, Error, Outcome};
use tokio::time::Instant;
use tower::service_fn;
use tower::util::BoxCloneService;

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub fn poll_once<F: Future + Unpin>(future: &mut F) -> Poll<F::Output> {
    Pin::new(future).poll(&mut Context::from_waker(Waker::noop()))
}

#[derive(Clone, Default)]
pub struct Clock(Arc<Mutex<Duration>>);

impl Clock {
    pub fn breaker(&self, config: BreakerConfig) -> CircuitBreaker {
        let clock = self.clone();
        CircuitBreaker::with_clock(config, move || *clock.0.lock()).unwrap()
    }

    pub fn advance(&self, millis: u64) {
        *self.0.lock() += ms(millis);
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Call {
    Read,
    Write,
    Upload,
}

#[derive(Clone, Copy)]
pub enum Reply {
    Status(u16),
    NoConnection,
    Hang,
    Panic,
}

#[derive(Clone)]
pub struct Statuses;

impl Classifier<Call, u16> for Statuses {
    fn outcome(&self, result: Result<&u16, &Error>) -> Outcome {
        match result {
            Ok(499) => Outcome::Ignored,
            Ok(..500) => Outcome::Success,
            _ => Outcome::Failure,
        }
    }

    fn is_retryable(&self, call: &Call, result: Result<&u16, &Error>) -> bool {
        let never_sent = matches!(result, Err(Error::Inner(error)) if error.is::<std::io::Error>());
        never_sent || (*call == Call::Read && self.outcome(result) == Outcome::Failure)
    }

    fn try_clone(&self, call: &Call) -> Option<Call> {
        (*call != Call::Upload).then_some(*call)
    }
}

/// The milliseconds at which attempts arrived.
pub type Arrivals = Arc<Mutex<Vec<u128>>>;

/// A dependency that gives `replies` in turn, and then repeats the last.
pub fn dependency(replies: &[Reply]) -> (BoxCloneService<Call, u16, BoxError>, Arrivals) {
    let (replies, started, arrivals) = (replies.to_vec(), Instant::now(), Arrivals::default());
    let log = Arc::clone(&arrivals);
    let service = service_fn(move |_| {
        let mut log = log.lock();
        let reply = replies[log.len().min(replies.len() - 1)];
        log.push(started.elapsed().as_millis());
        async move {
            match reply {
                Reply::Status(status) => Ok(status),
                Reply::NoConnection => Err(std::io::Error::other("no connection").into()),
                Reply::Hang => pending().await,
                Reply::Panic => panic!("the client has a bug"),
            }
        }
    });
    (BoxCloneService::new(service), arrivals)
}
