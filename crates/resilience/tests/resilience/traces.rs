//! Replays traces recorded from Resilience4j 2.4.0; `tests/data/README.md` gives the format.

use std::collections::VecDeque;

use paystile_resilience::{BreakerConfig, BreakerPermit};
use serde::Deserialize;
use serde_json::Value;

use crate::support::{Clock, ms};

#[derive(Deserialize)]
struct Trace {
    config: Config,
    steps: Vec<Vec<Value>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    sliding_window_type: String,
    sliding_window_size: u32,
    minimum_number_of_calls: u32,
    failure_rate_threshold: f32,
    slow_call_rate_threshold: f32,
    slow_call_duration_threshold_ms: u64,
    wait_duration_in_open_state_ms: u64,
    permitted_number_of_calls_in_half_open_state: u32,
}

fn breaker_config(config: &Config) -> BreakerConfig {
    match config.sliding_window_type.as_str() {
        "count" => BreakerConfig::default().count_window(config.sliding_window_size),
        "time" => BreakerConfig::default().time_window(config.sliding_window_size),
        other => panic!("unknown window type {other}"),
    }
    .minimum_calls(config.minimum_number_of_calls)
    .failure_rate_threshold(config.failure_rate_threshold)
    .slow_call_rate_threshold(config.slow_call_rate_threshold)
    .slow_call_duration(ms(config.slow_call_duration_threshold_ms))
    .wait_in_open_state(ms(config.wait_duration_in_open_state_ms))
    .half_open_permits(config.permitted_number_of_calls_in_half_open_state)
}

fn replay(line: usize, trace: &Trace) {
    let clock = Clock::default();
    let breaker = clock.breaker(breaker_config(&trace.config));
    let mut permits = VecDeque::<BreakerPermit>::new();
    for (index, step) in trace.steps.iter().enumerate() {
        let place = format!("line {line}, step {index}: {step:?}");
        let before = breaker.state();
        let mut new_permit = None;
        match step[0].as_str().unwrap() {
            "acquire" => {
                new_permit = breaker.try_acquire().ok();
                assert_eq!(step[1], new_permit.is_some(), "{place}");
            }
            result @ ("success" | "failure") => {
                let permit = permits.pop_front().expect(&place);
                permit.record(result == "failure", ms(step[1].as_u64().unwrap()));
            }
            "release" => drop(permits.pop_front().expect(&place)),
            "wait" => clock.advance(step[1].as_u64().unwrap()),
            _ => panic!("unknown step at {place}"),
        }
        assert_eq!(step.last().unwrap(), breaker.state().as_str(), "{place}");
        if breaker.state() != before {
            permits.clear();
        }
        permits.extend(new_permit);
    }
}

#[test]
fn every_resilience4j_trace_replays_exactly() {
    let lines: Vec<_> = include_str!("../data/breaker-traces.jsonl").lines().collect();
    assert_eq!(lines.len(), 120);
    for (number, line) in (1..).zip(lines) {
        replay(number, &serde_json::from_str(line).unwrap());
    }
}
