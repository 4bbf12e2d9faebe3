//! What may have come into and gone out of an account by each time, and what must have.

use std::time::Instant;

use super::{CLOCK_SLACK, File, refunds};

/// Movements by time, as running totals.
pub struct Totals(Vec<(Instant, i64)>);

impl Totals {
    fn of(mut movements: Vec<(Instant, i64)>) -> Self {
        movements.sort_unstable_by_key(|&(time, _)| time);
        let mut total = 0;
        for (_, credits) in &mut movements {
            total += *credits;
            *credits = total;
        }
        Self(movements)
    }

    pub fn until(&self, time: Instant) -> i64 {
        self.0[..self.0.partition_point(|&(at, _)| at <= time)].last().map_or(0, |&(_, total)| total)
    }
}

pub struct Bounds {
    pub perhaps: Totals,
    pub surely: Totals,
}

/// Movements of one sign, each of which took place in some span of time.
#[derive(Clone, Default)]
struct Spans {
    earliest: Vec<(Instant, i64)>,
    latest: Vec<(Instant, i64)>,
}

impl Spans {
    fn add(&mut self, credits: i64, earliest: Instant, latest: Option<Instant>) {
        if credits != 0 {
            self.earliest.push((earliest, credits));
            self.latest.extend(latest.map(|latest| (latest, credits)));
        }
    }

    fn bounds(self) -> Bounds {
        Bounds { perhaps: Totals::of(self.earliest), surely: Totals::of(self.latest) }
    }
}

/// Of the balance less what is owed.
pub struct Movements {
    pub added: Bounds,
    pub taken: Bounds,
    /// The part of `taken` that calls cost.
    pub charged: Bounds,
}

impl Movements {
    pub fn of(file: &File<'_>) -> Self {
        let (mut added, mut charged, history) = (Spans::default(), Spans::default(), file.history);
        for case in &file.cases {
            let Some(row) = case.row else { continue };
            charged.add(row.charged, case.call.sent, case.receipted_at());
            if row.refunded > 0 {
                added.add(row.refunded, case.call.sent, refunds::given_by(history, row));
            }
        }
        let mut taken = charged.clone();
        for grant in &file.account.grants {
            let asked = grant.reference.as_ref().and_then(|reference| history.grants.get(reference));
            let Some(asked) = asked else { continue };
            added.add(grant.credits, asked.request.sent, asked.request.done);
            if let Some(deletion) = history.deletions.get(&grant.id) {
                taken.add(grant.expired, deletion.sent, deletion.done);
            } else if let Some(reversal) = &asked.reversal {
                taken.add(grant.expired, reversal.sent, reversal.done.max(asked.request.done));
            } else if let Some(expiry) = asked.expires {
                taken.add(grant.expired, expiry - CLOCK_SLACK, None);
            }
        }
        for repayment in &file.account.repayments {
            if let Some(asked) = history.repayments.get(&repayment.reference) {
                added.add(repayment.credits, asked.request.sent, asked.request.done);
            }
        }
        let mut allowed = 0;
        for edit in &file.record().edits {
            added.add((edit.allowance - allowed).max(0), edit.request.sent, edit.request.done);
            allowed = edit.allowance.max(allowed);
        }
        Self { added: added.bounds(), taken: taken.bounds(), charged: charged.bounds() }
    }
}
