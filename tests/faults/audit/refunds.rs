//! Promise 4: a call is refunded if that was asked for or is due, and only then. `sums.rs` checks the credits.

use std::time::Instant;

use super::{Case, File, Findings};
use crate::books::Row;
use crate::history::{BulkRefund, History};

pub fn check(file: &File<'_>, keeps_charges: bool, findings: &mut Findings) {
    for case in &file.cases {
        let Some(row) = case.row else { continue };
        let (asked, many) = (file.history.refunds.get(&row.id), Vec::from_iter(covering(file.history, row)));
        let evidence = (asked, &many, case);
        let has_cause = asked.is_some() || !many.is_empty() || was_given_up(file.history, case, row);
        let is_right = row.refunded == 0 || has_cause && row.refunded == row.charged;
        findings.require(is_right, "4: a refund has its cause, and gives back the charge", &evidence);

        let was_charged_before =
            |time| keeps_charges && case.receipted_at().is_some_and(|receipted| receipted < time);
        let is_due = asked.is_some_and(|asked| asked.done.is_some())
            || many.iter().any(|refund| was_charged_before(refund.request.sent));
        let is_kept =
            (!is_due || row.refunded == row.charged) && asked.is_none_or(|asked| asked.created <= 1);
        findings.require(is_kept, "4: an acknowledged refund is kept, once", &evidence);
    }
}

/// The refunds of many calls whose filters take the row.
pub fn covering<'a>(history: &'a History, row: &'a Row) -> impl Iterator<Item = &'a BulkRefund> {
    history.bulk_refunds.values().filter(|BulkRefund { filter, .. }| {
        (filter.from..filter.to).contains(&row.time)
            && filter.customer.as_ref().is_none_or(|customer| *customer == row.customer_id)
            && filter.route.is_none_or(|route| route == row.route)
            && filter.reason.is_none_or(|reason| Some(reason) == row.reason.as_deref())
    })
}

/// A time by which a refunded row's credits were surely back.
pub fn given_by(history: &History, row: &Row) -> Option<Instant> {
    let asked = history.refunds.get(&row.id).and_then(|asked| asked.done);
    if asked.is_none() && history.logged.contains(&row.id) {
        return None;
    }
    covering(history, row).filter_map(|refund| refund.request.done).chain(asked).max()
}

/// The node gave up on the charge, and the caller never learned of it.
fn was_given_up(history: &History, case: &Case<'_>, row: &Row) -> bool {
    let seen = &case.call.seen;
    let knew = seen.receipt.as_ref().is_some_and(|receipt| receipt.charged.is_some() || seen.complete);
    !knew && history.logged.contains(&row.id)
}
