//! Calls a dependency that goes down and comes back, and prints what the breaker makes of it.

use std::ops::Range;
use std::time::Duration;

use paystile_resilience::{
    BoxError, BreakerConfig, Budget, Bulkhead, CircuitBreaker, Classifier, Error, Outcome, ResilienceLayer,
    RetryPolicy,
};
use tokio::time::sleep;
use tower::{Layer, ServiceExt, service_fn};

const OUTAGE: Range<u32> = 3..8;

/// Reads are safe to repeat, so every error is both a failure and worth another try.
#[derive(Clone)]
struct Reads;

impl Classifier<u32, String> for Reads {
    fn outcome(&self, result: Result<&String, &Error>) -> Outcome {
        if result.is_ok() { Outcome::Success } else { Outcome::Failure }
    }

    fn is_retryable(&self, _: &u32, result: Result<&String, &Error>) -> bool {
        result.is_err()
    }

    fn try_clone(&self, request: &u32) -> Option<u32> {
        Some(*request)
    }
}

async fn read_sensor(call: u32) -> Result<String, BoxError> {
    if OUTAGE.contains(&call) {
        sleep(Duration::from_secs(60)).await;
    }
    Ok("21.5 °C".to_owned())
}

async fn ride_out_the_outage() -> Result<Vec<Result<String, Error>>, BoxError> {
    let millis = Duration::from_millis;
    let config =
        BreakerConfig::default().count_window(4).wait_in_open_state(millis(700)).half_open_permits(2);
    let breaker = CircuitBreaker::new(config)?;
    breaker.on_transition(|from, to| println!("         breaker: {from} -> {to}"));

    let sensor = ResilienceLayer::new(Reads)
        .budget(Budget::new(millis(500), millis(100))?)
        .breaker(breaker)
        .retry(RetryPolicy::new(2, millis(20), 2.0, 0.5)?)
        .bulkhead(Bulkhead::new(10, Duration::ZERO, 0)?)
        .timeout(millis(100))?
        .layer(service_fn(read_sensor));

    let mut results = Vec::new();
    for call in 1..=10 {
        let result = sensor.clone().oneshot(call).await;
        match &result {
            Ok(reading) => println!("call {call:2}: {reading}"),
            Err(error) => println!("call {call:2}: {error}"),
        }
        results.push(result);
        sleep(millis(200)).await;
    }
    Ok(results)
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    ride_out_the_outage().await.map(drop)
}

#[tokio::test(start_paused = true)]
async fn the_breaker_opens_and_the_calls_recover() {
    let results = ride_out_the_outage().await.unwrap();
    assert!(matches!(results[2..4], [Err(Error::Timeout), Err(Error::Timeout)]));
    assert!(results[4..7].iter().all(|result| matches!(result, Err(Error::CircuitOpen(_)))));
    assert!(results[7..].iter().all(Result::is_ok));
}
