//! Tests of the public API, on injected or paused clocks.

#![cfg(test)]

mod breaker;
mod bulkhead;
mod layers;
mod leaks;
mod policies;
mod support;
mod traces;
