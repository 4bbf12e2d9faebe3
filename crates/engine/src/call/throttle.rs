//! A plan's limits on how fast, and how many at once, a customer may call.

use http::{HeaderMap, HeaderName};

use super::state::Call;
use crate::access::Access;
use crate::model::{Code, PlanRules, Problem, RateDecision};

/// The call counts as in flight until it is dropped.
pub(super) async fn check(access: &Access, call: &mut Call) -> Result<(), Problem> {
    let plan_limits = |plan: &PlanRules| (plan.max_in_flight, plan.rate_limit);
    let (most, limit) =
        match access.books.rules.load().plans.get(call.state.row.plan.as_str()).map(plan_limits) {
            None | Some((None, None)) => return Ok(()),
            Some(limits) => limits,
        };
    let (limit, shared) = {
        let mut state = call.state.key.account.state.lock();
        if let Some(most) = most.filter(|&most| state.activity().in_flight >= most) {
            let detail = format!("Your plan allows {} at once. Wait for one to finish.", calls(most));
            return Err(Problem::new(Code::RateLimited, detail));
        }
        if let (Some(limit), None) = (limit, &access.shared_limits) {
            apply_rate_decision(
                limit.check(&mut state.activity().rate, access.opened.elapsed()),
                &mut call.rate,
            )?;
        }
        state.activity().in_flight += 1;
        call.in_flight = true;
        let (Some(limit), Some(shared)) = (limit, &access.shared_limits) else { return Ok(()) };
        (limit, shared)
    };

    let answer = Box::pin(shared.check(call.state.row.customer_id, limit)).await;
    let mut state = call.state.key.account.state.lock();
    let decision = match answer {
        Some(refusal) if !refusal.allowed() => refusal,
        // The node counts what Redis admits too, so that an outage brings no fresh burst.
        _ => {
            let own = limit.check(&mut state.activity().rate, access.opened.elapsed());
            answer.unwrap_or(own)
        }
    };
    if !decision.allowed() {
        state.activity().in_flight -= 1;
        call.in_flight = false;
    }
    apply_rate_decision(decision, &mut call.rate)
}

/// Keeps the decision for the response's headers, and fails if it is a refusal.
fn apply_rate_decision(decision: RateDecision, kept: &mut Option<RateDecision>) -> Result<(), Problem> {
    *kept = Some(decision);
    if decision.allowed() {
        return Ok(());
    }
    let RateDecision { limit, retry_after, .. } = decision;
    let detail =
        format!("Your plan allows {} in {:?}. Wait for Retry-After.", calls(limit.requests()), limit.per());
    Err(Problem::new(Code::RateLimited, detail).retry_after(retry_after))
}

fn calls(count: u32) -> String {
    match count {
        1 => "1 call".to_owned(),
        count => format!("{count} calls"),
    }
}

impl RateDecision {
    /// Tells the caller where they stand against the rate limit.
    pub(super) fn write_to(self, headers: &mut HeaderMap) {
        let Self { limit, remaining, reset, .. } = self;
        headers.insert(const { HeaderName::from_static("x-ratelimit-limit") }, limit.requests().into());
        headers.insert(const { HeaderName::from_static("x-ratelimit-remaining") }, remaining.into());
        headers.insert(
            const { HeaderName::from_static("x-ratelimit-reset") },
            crate::model::problem::whole_seconds(reset).into(),
        );
    }
}
