//! Many changes folded into a few statements.

use foldhash::HashMap;
use paystile_ledger::{Calendar, Event, Hold, Moment, Movement};

use super::daily::DailyChanges;
use super::last_commits::{self, LastCommit};
use super::movements::Movements;
use super::sql::{Bulk, INT, Sql, in_order, values};
use super::{Connection, StoreError, audit, claims, holds, outbox, packing, usage};
use crate::model::{
    AuditRow, Claim, CustomerId, Entry, Letter, Message, Notice, Revision, RowWrite, UsageId, UsageRow,
};

static CHANGE_ACCOUNTS: Bulk = Bulk {
    text: "UPDATE accounts SET version = version + 1, stamp = @mark, balance = balance + @change, owed = owed + @debt,
           grants_made = grants_made + @made, response_bytes = response_bytes + @bytes {from} WHERE customer_id = @owner",
    columns: &[("owner", INT), ("change", INT), ("debt", INT), ("made", INT), ("bytes", INT), ("mark", INT)],
};

#[derive(Default)]
pub(crate) struct Batch<'a> {
    accounts: HashMap<CustomerId, AccountChange>,
    stamp: i64,
    movements: Movements,
    messages: Vec<Message>,
    /// Where the messages go.
    destinations: &'a [String],
    pub audit_row: Option<AuditRow>,
    pub last_commit: Option<LastCommit>,
    pub holds: Vec<(UsageId, CustomerId, Hold)>,
    pub days: DailyChanges,
    new_rows: Vec<UsageRow>,
    rewritten_rows: HashMap<UsageId, UsageRow>,
    /// Each with whether the table has it already.
    pub claims: HashMap<String, (Claim, bool)>,
}

#[derive(Default)]
struct AccountChange {
    balance: i64,
    owed: i64,
    grants_made: u32,
    response_bytes: u64,
    /// Stored responses that start before this are dropped.
    first_response_kept: u64,
}

impl<'a> Batch<'a> {
    /// `stamp` must be random.
    pub fn new(destinations: &'a [String], calendar: Calendar, stamp: i64) -> Self {
        Self { destinations, stamp, days: DailyChanges::new(calendar), ..Self::default() }
    }

    /// `message` is not made if no one is to be told.
    pub fn announce(&mut self, message: impl FnOnce() -> Message) {
        if !self.destinations.is_empty() {
            self.messages.push(message());
        }
    }

    /// Also raises the account's version, even with no movement.
    pub fn add_changes(
        &mut self,
        customer: CustomerId,
        movements: &[Movement],
        events: &[Event],
        at: Moment,
    ) {
        for event in events {
            self.announce(|| Message::of_account(customer, at, event));
            if let Some(notice) = Notice::of(event) {
                self.announce(|| Message::of_letter(&Letter::ToOwners { customer, notice }, at));
            }
        }
        let account = self.accounts.entry(customer).or_default();
        for movement in movements {
            account.balance += movement.balance_change();
            account.owed += movement.owed_change();
            match movement {
                Movement::Granted { .. } => account.grants_made += 1,
                Movement::Repaid(repayment) => self.days.add_repayment(customer, repayment, at),
                _ => {}
            }
            self.movements.add(customer, movement, at);
        }
    }

    pub fn add_entry(&mut self, Entry { at, row, write, movements, events }: Entry) {
        if !movements.is_empty() {
            self.add_changes(row.customer_id, &movements, &events, at);
        }
        self.days.add_call(&row, write, &movements, at);
        match write {
            RowWrite::Insert => self.new_rows.push(row),
            RowWrite::Amend { .. } | RowWrite::Instalment(_) => self.rewrite_row(row),
            RowWrite::CountOnly => {}
        }
    }

    pub fn count_response(&mut self, customer: CustomerId, bytes: u64, first_kept: u64) {
        let account = self.accounts.entry(customer).or_default();
        account.response_bytes += bytes;
        account.first_response_kept = first_kept;
    }

    /// Replaces a stored row and leaves the daily totals alone.
    pub fn rewrite_row(&mut self, row: UsageRow) {
        self.rewritten_rows.insert(row.id, row);
    }

    /// How many it changes.
    pub fn accounts(&self) -> usize {
        self.accounts.len()
    }

    /// The revision that it leaves an account at.
    pub fn revision_after(&self, customer: CustomerId, before: Revision) -> Revision {
        let changed = Revision { version: before.version + 1, stamp: self.stamp };
        if self.accounts.contains_key(&customer) { changed } else { before }
    }

    /// Moves new rows straight into blocks, if there are enough. SQLite only.
    pub async fn pack_new_rows(
        &mut self,
        connection: &mut Connection,
        more_follow: bool,
    ) -> Result<(), StoreError> {
        packing::pack_new(connection, &mut self.new_rows, more_follow).await
    }

    /// Writes the rows one by one, and returns those that the database rejects. SQLite only: PostgreSQL would end
    /// the transaction at the first.
    pub async fn save_rows_singly(
        &mut self,
        connection: &mut Connection,
    ) -> Result<Vec<(UsageRow, StoreError)>, StoreError> {
        let (new, rewritten) = (std::mem::take(&mut self.new_rows), std::mem::take(&mut self.rewritten_rows));
        let rows =
            new.into_iter().map(|row| (row, true)).chain(rewritten.into_values().map(|row| (row, false)));
        let mut rejected = Vec::new();
        for (row, is_new) in rows {
            let alone = std::slice::from_ref(&row);
            let write = if is_new { usage::insert(alone) } else { usage::rewrite(alone.iter()) };
            match connection.execute_and_count(write).await {
                Ok(0) => {
                    if usage::rewrite_packed(connection, &HashMap::from_iter([(row.id, row.clone())])).await?
                        == 0
                    {
                        rejected
                            .push((row, StoreError::Rejected("it amends a row that is not stored".into())));
                    }
                }
                Ok(_) => {}
                Err(error) if error.is_rejection() => rejected.push((row, error)),
                Err(error) => return Err(error),
            }
        }
        Ok(rejected)
    }

    pub async fn save(&self, connection: &mut Connection) -> Result<(), StoreError> {
        usage::rewrite_packed(connection, &self.rewritten_rows).await?;
        connection.pipeline(self.statements()).await.map(drop)
    }

    pub async fn save_and_commit(&self, connection: &mut Connection) -> Result<(), StoreError> {
        usage::rewrite_packed(connection, &self.rewritten_rows).await?;
        let mut statements = self.statements();
        statements.push(Sql::new("COMMIT"));
        connection.pipeline(statements).await.map(drop)
    }

    fn statements(&self) -> Vec<Sql<'_>> {
        let claims = |stored| {
            let kept = self.claims.values().filter(move |claim| claim.1 == stored && !claim.0.is_blank());
            kept.map(|claim| claims::row_of(&claim.0))
        };
        let blank_claims = self.claims.values().filter(|(claim, stored)| *stored && claim.is_blank());
        let over_their_bound = self.accounts.iter().filter(|(_, change)| change.first_response_kept > 0);
        let mut statements = vec![
            claims::INSERT.of(claims(false)),
            claims::UPDATE.of(claims(true)),
            claims::DROP_RESPONSES
                .of(over_their_bound.map(|(id, change)| values![*id, change.first_response_kept])),
        ];
        statements.extend(self.movements.statements());
        statements.extend([
            holds::insert(&self.holds),
            CHANGE_ACCOUNTS.of(in_order(&self.accounts).map(|(id, change)| {
                values![
                    *id,
                    change.balance,
                    change.owed,
                    change.grants_made,
                    change.response_bytes,
                    self.stamp
                ]
            })),
            self.days.statement(),
            usage::insert(&self.new_rows),
            usage::rewrite(self.rewritten_rows.values()),
            outbox::insert(&self.messages, self.destinations),
            audit::insert(self.audit_row.as_ref()),
        ]);
        statements.extend(claims::delete(blank_claims.map(|(claim, _)| claim.name.as_str()).collect()));
        statements.extend(self.last_commit.as_ref().map(last_commits::statement));
        statements.retain(|statement| !statement.values.is_empty());
        statements
    }
}
