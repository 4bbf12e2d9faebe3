//! A plan's limits on how fast, and how many at once, a customer may call.

use std::time::Duration;

use http::{HeaderMap, HeaderName};

use super::Call;
use crate::rate_limit::{RateDecision, RateLimit};
use crate::{Code, Engine, PlanRules, Problem};

/// Where a customer stands against the rate limit.
#[derive(Clone, Copy)]
pub(super) struct Allowed {
    limit: u32,
    remaining: u32,
    reset: Duration,
}

impl Engine {
    /// The call counts as in flight until it is dropped.
    pub async fn throttle(&self, call: &mut Call) -> Result<(), Problem> {
        call.require_room_for_its_row()?;
        let plan_limits = |plan: &PlanRules| (plan.max_in_flight, plan.rate_limit);
        let (most, limit) = match self.core.rules.load().plans.get(call.row.plan.as_str()).map(plan_limits) {
            None | Some((None, None)) => return Ok(()),
            Some(limits) => limits,
        };
        let (limit, shared) = {
            let mut state = call.caller.0.member.state.lock();
            if let Some(most) = most.filter(|&most| state.in_flight >= most) {
                let detail = format!("Your plan allows {most} calls at once. Wait for one to finish.");
                return Err(Problem::new(Code::RateLimited, detail));
            }
            if let (Some(limit), None) = (limit, &self.core.shared_limits) {
                obey(limit, limit.check(&mut state.rate, self.core.opened.elapsed()), &mut call.allowed)?;
            }
            state.in_flight += 1;
            call.in_flight = true;
            let (Some(limit), Some(shared)) = (limit, &self.core.shared_limits) else { return Ok(()) };
            (limit, shared)
        };

        let answer = Box::pin(shared.check(call.row.customer_id, limit)).await;
        let mut state = call.caller.0.member.state.lock();
        let decision = match answer {
            Some(refusal) if !refusal.allowed() => refusal,
            // The node counts what Redis admits too, so that an outage brings no fresh burst.
            _ => {
                let own = limit.check(&mut state.rate, self.core.opened.elapsed());
                answer.unwrap_or(own)
            }
        };
        if !decision.allowed() {
            state.in_flight -= 1;
            call.in_flight = false;
        }
        obey(limit, decision, &mut call.allowed)
    }
}

fn obey(limit: RateLimit, decision: RateDecision, allowed: &mut Option<Allowed>) -> Result<(), Problem> {
    *allowed =
        Some(Allowed { limit: limit.requests(), remaining: decision.remaining(), reset: decision.reset() });
    if decision.allowed() {
        return Ok(());
    }
    let detail =
        format!("Your plan allows {} calls in {:?}. Wait for Retry-After.", limit.requests(), limit.per());
    Err(Problem::new(Code::RateLimited, detail).retry_after(decision.retry_after()))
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
