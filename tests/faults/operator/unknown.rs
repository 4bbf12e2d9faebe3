//! Resolving calls whose outcome is unknown.

use futures_util::{StreamExt, stream};
use serde_json::json;

use crate::admin::{Staff, list};
use crate::books::Row;
use crate::caller::call_number;
use crate::catalog::GIVE_UP_AFTER;
use crate::history::Request;
use crate::support::sleep;
use crate::world::World;

/// Tells the truth about each unknown call that no undo will settle. Returns how many were unknown.
pub async fn resolve_all(world: &World) -> usize {
    let unknown: Vec<Row> = list(world, "/v1/usage?outcome=unknown").await;
    if !unknown.is_empty() {
        // After this, none of their commands can still take effect.
        sleep(GIVE_UP_AFTER).await;
    }
    stream::iter(&unknown).for_each_concurrent(4, |row| resolve(world, row)).await;
    unknown.len()
}

async fn resolve(world: &World, row: &Row) {
    let happened = {
        let mut history = world.history.borrow_mut();
        let job = history.call(call_number(row)).expect("an unknown row from an audited round").job;
        if job.route.undo {
            return;
        }
        let happened = !history.standing_effects(job.number).is_empty();
        history.confirmed.extend(happened.then(|| row.id.clone()));
        history.resolutions.entry(row.id.clone()).or_insert_with(Request::sent_now);
        happened
    };
    let path = format!("/v1/usage/{}/resolve", row.id);
    let answer = Staff::Support.ask(world, "POST", &path, &json!({"happened": happened})).await;
    assert!(matches!(answer.status, 200 | 409), "{path}: {}", answer.body);
    if answer.status == 200 {
        world.history.borrow_mut().resolutions.get_mut(&row.id).unwrap().acknowledge(true);
        world.tally.count("unknown: resolved by the operator");
    }
}
