//! A plan's limits on how fast, and how many at once, a customer may call.

use std::time::Duration;

use http::{HeaderMap, HeaderName};

use super::Call;
use crate::{Code, Engine, Problem};

/// Where a customer stands against the rate limit.
#[derive(Clone, Copy)]
pub(super) struct Allowed {
    limit: u32,
    remaining: u32,
    reset: Duration,
}

impl Engine {
    /// The call counts as in flight until it is dropped.
    pub fn throttle(&self, call: &mut Call) -> Result<(), Problem> {
        let rules = self.core.rules.load();
        let Some(plan) = rules.plans.get(call.row.plan.as_str()) else { return Ok(()) };
        if plan.max_in_flight.is_none() && plan.rate_limit.is_none() {
            return Ok(());
        }
        let mut state = call.caller.0.member.state.lock();
        if let Some(most) = plan.max_in_flight.filter(|&most| state.in_flight >= most) {
            let detail = format!("Your plan allows {most} calls at once. Wait for one to finish.");
            return Err(Problem::new(Code::RateLimited, detail));
        }
        if let Some(limit) = plan.rate_limit {
            let decision = limit.check(&mut state.rate, self.core.opened.elapsed());
            call.allowed = Some(Allowed {
                limit: limit.requests(),
                remaining: decision.remaining(),
                reset: decision.reset(),
            });
            if !decision.allowed() {
                let detail = format!(
                    "Your plan allows {} calls in {:?}. Wait for Retry-After.",
                    limit.requests(),
                    limit.per()
                );
                return Err(Problem::new(Code::RateLimited, detail).retry_after(decision.retry_after()));
            }
        }
        state.in_flight += 1;
        call.in_flight = true;
        Ok(())
    }
}

impl Call {
    pub fn write_rate_headers(&self, headers: &mut HeaderMap) {
        if let Some(Allowed { limit, remaining, reset }) = self.allowed {
            headers.insert(const { HeaderName::from_static("x-ratelimit-limit") }, limit.into());
            headers.insert(const { HeaderName::from_static("x-ratelimit-remaining") }, remaining.into());
            headers.insert(
                const { HeaderName::from_static("x-ratelimit-reset") },
                crate::problem::whole_seconds(reset).into(),
            );
        }
    }
}
