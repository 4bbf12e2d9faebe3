//! Compares a round's history with the books. A check allows whatever some order of events could explain, so
//! that neither a race nor a slow machine can fail it.

mod balances;
mod charges;
mod commands;
mod coverage;
mod erasure;
mod grants;
mod keys;
mod log;
mod movements;
mod prices;
mod receipts;
mod refunds;
mod sums;

use std::collections::{BTreeMap, HashMap};
use std::fmt::{self, Debug};
use std::time::{Duration, Instant};

use crate::books::{Account, AuditRow, Row};
use crate::caller::call_number;
use crate::history::{Call, Customer, History, Request};
use crate::power::Power;
use crate::support::millis;
use crate::tally::Tally;

/// How far the wall clock, by which grants expire, may move against the run's own.
pub const CLOCK_SLACK: Duration = millis(50);

/// How long another node may take to see a change to a key or a customer.
const SEEN_WITHIN: Duration = millis(1000);

/// Whether every node must have known of the change when the call was sent.
fn must_be_seen(change: &Request, call: &Call) -> bool {
    change.done.is_some_and(|done| done + SEEN_WITHIN < call.sent)
}

/// For each check that failed, how often, and the first case. A check's name starts with its promise.
#[derive(Default)]
pub struct Findings(BTreeMap<&'static str, (u64, String)>);

impl Findings {
    pub fn require(&mut self, holds: bool, check: &'static str, evidence: &dyn Debug) {
        if !holds {
            self.0.entry(check).or_insert_with(|| (0, format!("{evidence:?}"))).0 += 1;
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (check, (count, first)) in &self.0 {
            writeln!(formatter, "FAILED {count} times: promise {check}\n    {first}")?;
        }
        Ok(())
    }
}

/// A call beside its row.
#[derive(Debug)]
struct Case<'a> {
    call: &'a Call,
    row: Option<&'a Row>,
    /// A status check or the operator said that it happened.
    confirmed: bool,
    /// The process that took the call was later killed.
    killed: bool,
}

impl Case<'_> {
    /// When the caller was told of its charge, if it was.
    fn receipted_at(&self) -> Option<Instant> {
        let (seen, charged) = (&self.call.seen, self.row?.charged);
        seen.status
            .filter(|_| seen.receipt.as_ref().is_some_and(|receipt| receipt.charged == Some(charged)))
            .map(|(_, time)| time)
    }
}

/// All the evidence on one customer.
struct File<'a> {
    customer: usize,
    history: &'a History,
    account: &'a Account,
    cases: Vec<Case<'a>>,
    /// Positions in `cases`, by the id of the row.
    by_id: HashMap<&'a str, usize>,
}

impl<'a> File<'a> {
    fn new(customer: usize, history: &'a History, account: &'a Account, findings: &mut Findings) -> Self {
        let mut rows = HashMap::new();
        for row in &account.rows {
            let other = rows.insert(call_number(row), row);
            findings.require(other.is_none(), "2: a call has one row", &(row, other));
        }
        let (mut cases, mut by_id) = (Vec::new(), HashMap::new());
        let calls = (history.first_call..).zip(&history.calls);
        for (number, call) in calls.filter(|(_, call)| call.job.customer == customer) {
            let row = rows.remove(&number);
            by_id.extend(row.map(|row| (row.id.as_str(), cases.len())));
            let confirmed = row.is_some_and(|row| history.confirmed.contains(&row.id));
            cases.push(Case { call, row, confirmed, killed: history.killed.contains(&call.process) });
        }
        findings.require(rows.is_empty(), "4: every row is of a call that its customer made", &rows);
        Self { customer, history, account, cases, by_id }
    }

    fn record(&self) -> &'a Customer {
        &self.history.customers[self.customer]
    }

    fn case_of(&self, row_id: &str) -> Option<&Case<'a>> {
        self.by_id.get(row_id).map(|&position| &self.cases[position])
    }
}

pub fn run(
    history: &History,
    accounts: &[Account],
    log: &[AuditRow],
    power: Power,
    tally: &Tally,
) -> Findings {
    // Only the checks that need no receipt apply where the last charges may be lost.
    let (mut findings, keeps_charges) = (Findings::default(), power != Power::CutWithoutSyncs);
    for (customer, account) in accounts.iter().enumerate() {
        if history.customers[customer].erasure.is_some() {
            erasure::check(customer, history, account, keeps_charges, &mut findings);
            continue;
        }
        let file = File::new(customer, history, account, &mut findings);
        sums::check(&file, &mut findings);
        grants::check(&file, &mut findings);
        refunds::check(&file, keeps_charges, &mut findings);
        commands::check(&file, &mut findings);
        if keeps_charges {
            let movements = movements::Movements::of(&file);
            balances::check(&file, &movements, &mut findings);
            keys::check(&file, &movements, &mut findings);
            charges::check(&file, &mut findings);
            receipts::check(&file, &mut findings);
            coverage::count(&file, tally);
        }
    }
    // Only a node's last commits may be listed, and each has at most a call for each of its callers.
    let charged = || accounts.iter().flat_map(|account| &account.rows).filter(|row| row.charged > 0);
    let counts = (charged().filter(|row| row.is_unconfirmed()).count(), charged().count());
    findings.require(2 * counts.0 < counts.1, "2: few charges are listed as unconfirmed", &counts);
    log::check(history, accounts, log, &mut findings);
    findings
}
