//! Promise 6: a keyed command takes effect once, and is charged once.

use std::collections::HashMap;

use super::{Case, File, Findings};

pub fn check(file: &File<'_>, findings: &mut Findings) {
    let mut jobs: HashMap<u64, Vec<&Case<'_>>> = HashMap::new();
    for case in file.cases.iter().filter(|case| case.call.job.route.command) {
        jobs.entry(case.call.job.number).or_default().push(case);
    }
    for (job, cases) in jobs {
        let effects = file.history.effects.get(&job);
        let done_by = file.history.standing_effects(job).first().map(|effect| effect.call);
        let evidence = (effects, &cases);
        let once = effects.is_none_or(|effects| effects.most_at_once <= 1);
        findings.require(once, "6: a command takes effect once", &evidence);

        let rows = || cases.iter().filter_map(|case| case.row);
        let served = rows().filter(|row| row.is_served()).count();
        findings.require(served <= 1, "6: a command is charged once", &evidence);
        findings.require(
            served == 0 || done_by.is_some(),
            "6: a command that is charged took effect",
            &evidence,
        );
        // A call whose charge could not be stored in time is free.
        let unstored = rows()
            .find(|row| row.outcome == "interrupted" && row.reason.as_deref() == Some("store_unavailable"));
        let is_paid = served > 0 || unstored.is_some();
        findings.require(done_by.is_none() || is_paid, "6: a command that took effect is charged", &evidence);

        let first = rows().find(|row| row.is_served()).or(unstored);
        for case in &cases {
            let seen = &case.call.seen;
            if seen.is_success() {
                let is_the_result = done_by.is_some() && seen.done_by == done_by;
                findings.require(is_the_result, "6: every success tells of the one effect", &evidence);
            }
            if let Some(receipt) = seen.receipt.as_ref().filter(|receipt| receipt.replayed) {
                let is_replay = receipt.charged == Some(0)
                    && case.call.attempts == 0
                    && first.is_some_and(|first| first.id == receipt.id)
                    && case.row.is_none_or(|row| row.outcome == "replayed");
                findings.require(is_replay, "6: a replay is free, and names the first call", &evidence);
            }
        }
    }
}
