//! The effects of commands, and the status checks and undos that ask about them.

use super::replies::{result, whole};
use crate::catalog::Api;
use crate::history::{Effect, History, Job};
use crate::http::Head;

/// Returns the call that had the effect.
pub fn carry_out(history: &mut History, job: Job, effect: Effect) -> u64 {
    let effects = history.effects.entry(job.number).or_default();
    let earlier = effects.standing.iter().find(|earlier| earlier.key == effect.key);
    if let Some(earlier) = earlier.filter(|_| job.route.api == Api::Careful) {
        return earlier.call;
    }
    let call = effect.call;
    effects.standing.push(effect);
    effects.most_at_once = effects.most_at_once.max(effects.standing.len());
    call
}

/// Answers a status check or an undo.
pub fn follow_up(history: &mut History, head: &Head) -> String {
    let ["", kind, job, key] = head.word(1).split('/').collect::<Vec<_>>()[..] else { return whole(400, "") };
    let job = job.parse().unwrap();
    let done_by =
        history.standing_effects(job).iter().find(|effect| effect.key == key).map(|effect| effect.call);
    if kind == "undo" {
        history.undone_keys.insert(key.to_owned());
        history.effects.entry(job).or_default().standing.retain(|effect| effect.key != key);
    } else if done_by.is_some() {
        history.confirmed.insert(head.header("x-transaction-id").unwrap().to_owned());
    }
    done_by.map_or_else(|| whole(404, ""), |call| whole(200, &result(None, call)))
}
