//! All that has happened to a customer, in one list.

use std::cmp::Reverse;

use paystile_ledger::{Day, Moment};

use super::Support;
use crate::model::{
    Action, AuditFilter, AuditRow, CustomerId, Grant, GroupBy, Paging, Payment, Problem, RepaymentRecord,
    SummaryFilter, Totals,
};
use crate::store::{audit, grants, payments, repayments};
use crate::usage::Usage;

const ENTRIES_A_PAGE: usize = 25;
/// Of one kind, when a page ends among entries of one moment.
const MOST_OF_A_MOMENT: usize = 1000;

pub enum HistoryEntry {
    /// A day's calls together, since they would crowd out the rest.
    Calls(Totals),
    Grant(Grant),
    Payment(Box<Payment>),
    Repayment(RepaymentRecord),
    Change(AuditRow),
}

pub struct History {
    /// Newest first. A day's calls have the last moment of that day.
    pub entries: Vec<(Moment, HistoryEntry)>,
    /// The `before` of the next page.
    pub next: Option<Moment>,
}

impl Support<'_> {
    /// `with_changes` adds the customer's rows of the audit log.
    pub async fn history(
        self,
        customer: CustomerId,
        before: Option<Moment>,
        with_changes: bool,
    ) -> Result<History, Problem> {
        let mut page = newest(self.entries(customer, before, with_changes, ENTRIES_A_PAGE + 1).await?);
        if page.entries.len() > ENTRIES_A_PAGE {
            page = newest(self.entries(customer, before, with_changes, MOST_OF_A_MOMENT).await?);
        }
        page.entries.retain(|(_, entry)| !repeats_another(entry));
        Ok(page)
    }

    /// Up to `limit` of each kind.
    async fn entries(
        self,
        customer: CustomerId,
        before: Option<Moment>,
        with_changes: bool,
        limit: usize,
    ) -> Result<Vec<(Moment, HistoryEntry)>, Problem> {
        let (days, own) = (self.days(customer, before).await?, Some(customer));
        self.0
            .run(|books| async move {
                let connection = &mut books.usage_reader().await?;
                let mut entries = days;
                let granted = grants::list(connection, own, None, (None, before), None, limit).await?;
                entries
                    .extend(granted.into_iter().map(|grant| (grant.created_at, HistoryEntry::Grant(grant))));
                for payment in payments::made_before(connection, customer, before, limit).await? {
                    entries.push((payment.created_at, HistoryEntry::Payment(payment.into())));
                }
                for repayment in repayments::made_before(connection, customer, before, limit).await? {
                    entries.push((repayment.created_at, HistoryEntry::Repayment(repayment)));
                }
                // A refund that only lowers a debt makes no grant, so its audit row is all that tells of it.
                let action = (!with_changes).then_some(Action::RefundCall);
                let filter = AuditFilter { to: before, action, ..AuditFilter::default() };
                let rows = audit::list(connection, &filter, own, None, limit).await?;
                entries.extend(rows.into_iter().map(|row| (row.time, HistoryEntry::Change(row))));
                Ok(entries)
            })
            .await
    }

    async fn days(
        self,
        customer: CustomerId,
        before: Option<Moment>,
    ) -> Result<Vec<(Moment, HistoryEntry)>, Problem> {
        let calendar = self.0.books.calendar();
        let to = before.map(|before| calendar.day(before).previous());
        let filter = SummaryFilter { customer: Some(customer.to_string()), to, ..SummaryFilter::default() };
        let days =
            Usage(self.0).summary(GroupBy::Day, filter, Paging::new(Some(ENTRIES_A_PAGE + 1), None)?).await?;
        let entries = days.items.into_iter().filter_map(|totals| {
            let end = calendar.start(totals.group.parse::<Day>().ok()?.next());
            Some((Moment(end.0 - 1), HistoryEntry::Calls(totals)))
        });
        Ok(entries.collect())
    }
}

/// A page ends between two moments, so that the next one can start at a moment.
fn newest(mut entries: Vec<(Moment, HistoryEntry)>) -> History {
    entries.sort_by_key(|&(time, _)| Reverse(time));
    let next = entries.get(ENTRIES_A_PAGE).and(entries.get(ENTRIES_A_PAGE - 1)).map(|&(time, _)| time);
    entries.retain(|&(time, _)| Some(time) >= next);
    History { entries, next }
}

/// Some audit rows, and days with money but no calls, tell what an entry of another kind tells.
fn repeats_another(entry: &HistoryEntry) -> bool {
    match entry {
        HistoryEntry::Change(row) => {
            matches!(row.action, Action::Grant | Action::Repay | Action::ReceivePayment | Action::LinkPayment)
        }
        HistoryEntry::Calls(totals) => totals.calls == 0 && totals.refunded == 0,
        _ => false,
    }
}
