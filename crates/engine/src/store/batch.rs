//! Many changes folded into a few statements.

use compact_str::CompactString;
use foldhash::HashMap;
use paystile_ledger::{CapId, Credits, Day, Event, Hold, Moment, Movement, NewGrant, Period};

use super::chunks::Chunks;
use super::sql::{Bulk, INT, Sql, TEXT, values};
use super::{Connection, StoreError, claims, holds, outbox, usage};
use crate::model::{Claim, CustomerId, Entry, GrantId, Message, RowWrite, UsageId, UsageRow};

static INSERT_GRANTS: Bulk = Bulk {
    text: "INSERT INTO grants {rows}",
    columns: &[
        ("customer_id", INT),
        ("number", INT),
        ("kind", TEXT),
        ("credits", INT),
        ("remaining", INT),
        ("reason", TEXT),
        ("reference", TEXT),
        ("created_at", INT),
        ("expires_at", INT),
    ],
};

static DRAW_ON_GRANTS: Bulk = Bulk {
    text: "UPDATE grants SET remaining = remaining - @spent {from} WHERE customer_id = @owner AND number = @nth",
    columns: &[("owner", INT), ("nth", INT), ("spent", INT)],
};

static CLOSE_GRANTS: Bulk = Bulk {
    text:
        "UPDATE grants SET is_open = 0, remaining = remaining - @lost, expired = @lost, expired_at = @lost_at
           {from} WHERE customer_id = @owner AND number = @nth",
    columns: &[("owner", INT), ("nth", INT), ("lost", INT), ("lost_at", INT)],
};

static COUNT_TO_CAPS: Bulk = Bulk {
    text: "UPDATE key_caps SET spent = @more + CASE WHEN @until IS NULL THEN spent ELSE 0 END,
           renews_at = coalesce(@until, renews_at) {from} WHERE id = @cap_id",
    columns: &[("cap_id", INT), ("more", INT), ("until", INT)],
};

static RENEW: Bulk = Bulk {
    text: "UPDATE accounts SET day_renewal = coalesce(@day_end, day_renewal),
           month_renewal = coalesce(@month_end, month_renewal) {from} WHERE customer_id = @owner",
    columns: &[("owner", INT), ("day_end", INT), ("month_end", INT)],
};

static CHANGE_ACCOUNTS: Bulk = Bulk {
    text: "UPDATE accounts SET version = version + 1, balance = balance + @change, grants_made = grants_made + @made,
           response_bytes = response_bytes + @bytes {from} WHERE customer_id = @owner",
    columns: &[("owner", INT), ("change", INT), ("made", INT), ("bytes", INT)],
};

static ADD_TO_DAYS: Bulk = Bulk {
    text: "INSERT INTO usage_daily {rows} ON CONFLICT (day, customer_id, route) DO UPDATE SET
           calls = usage_daily.calls + excluded.calls, errors = usage_daily.errors + excluded.errors,
           duration_ms = usage_daily.duration_ms + excluded.duration_ms,
           charged = usage_daily.charged + excluded.charged,
           forgiven = CASE WHEN usage_daily.forgiven + excluded.forgiven < 9007199254740991
               THEN usage_daily.forgiven + excluded.forgiven ELSE 9007199254740991 END",
    columns: &[
        ("day", INT),
        ("customer_id", INT),
        ("route", TEXT),
        ("calls", INT),
        ("errors", INT),
        ("duration_ms", INT),
        ("charged", INT),
        ("forgiven", INT),
    ],
};

#[derive(Default)]
pub(crate) struct Batch<'a> {
    accounts: HashMap<CustomerId, AccountChange>,
    new_grants: Vec<(GrantId, NewGrant, Moment)>,
    spent: HashMap<GrantId, i64>,
    /// Each with what expired of it, and when.
    closed_grants: Vec<(GrantId, Credits, Option<Moment>)>,
    counted_to_caps: HashMap<CapId, CapChange>,
    /// The new ends of the daily and the monthly allowance.
    renewals: HashMap<CustomerId, [Option<Moment>; 2]>,
    messages: Vec<Message>,
    /// Where the messages go.
    webhooks: &'a [String],
    pub holds: Vec<(UsageId, CustomerId, Hold)>,
    days: HashMap<(Day, CustomerId, CompactString), DayChange>,
    new_rows: Vec<UsageRow>,
    rewritten_rows: HashMap<UsageId, UsageRow>,
    /// Each with whether the table has it already.
    pub claims: HashMap<String, (Claim, bool)>,
}

#[derive(Default)]
struct AccountChange {
    balance: i64,
    grants_made: u32,
    response_bytes: u64,
    /// Stored responses that start before this are dropped.
    first_response_kept: u64,
}

#[derive(Default)]
struct CapChange {
    /// Since the last renewal, if there is one.
    spent: i64,
    renewed_until: Option<Moment>,
}

#[derive(Default)]
struct DayChange {
    calls: i64,
    errors: i64,
    duration_ms: u64,
    charged: u64,
    forgiven: Credits,
}

impl<'a> Batch<'a> {
    pub fn new(webhooks: &'a [String]) -> Self {
        Self { webhooks, ..Self::default() }
    }

    /// `message` is not made if no one is to be told.
    pub fn announce(&mut self, message: impl FnOnce() -> Message) {
        if !self.webhooks.is_empty() {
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
        }
        let account = self.accounts.entry(customer).or_default();
        for movement in movements {
            account.balance += movement.balance_change();
            match *movement {
                Movement::Granted { number, ref grant, at } => {
                    account.grants_made += 1;
                    self.new_grants.push((GrantId { customer, number }, (**grant).clone(), at));
                }
                Movement::Expired { number, credits, at } => {
                    self.closed_grants.push((GrantId { customer, number }, credits, Some(at)));
                }
                Movement::Renewed { every, until } => {
                    self.renewals.entry(customer).or_default()[usize::from(every == Period::Month)] =
                        Some(until);
                }
                Movement::CountedToCap { cap, credits } => {
                    self.counted_to_caps.entry(cap).or_default().spent += credits.signed()
                }
                Movement::CapRenewed { cap, until } => {
                    self.counted_to_caps.insert(cap, CapChange { spent: 0, renewed_until: Some(until) });
                }
                Movement::Spent { number, credits, uses_it_up } => {
                    self.closed_grants.extend(uses_it_up.then_some((
                        GrantId { customer, number },
                        Credits::ZERO,
                        None,
                    )));
                    *self.spent.entry(GrantId { customer, number }).or_default() += credits.signed();
                }
            }
        }
    }

    pub fn add_entry(&mut self, Entry { at, row, write, movements, events }: Entry) {
        if !movements.is_empty() {
            self.add_changes(row.customer_id, &movements, &events, at);
        }
        let (calls, was_error, counted_ms) = match write {
            RowWrite::Insert | RowWrite::CountOnly => (1, false, 0),
            RowWrite::Amend { was_error, duration_ms } => (0, was_error, duration_ms),
        };
        let mut day = self.day(row.time.day(), &row);
        day.calls += calls;
        day.errors += i64::from(row.is_error()) - i64::from(was_error);
        day.duration_ms += row.duration_ms.saturating_sub(counted_ms);
        if at.day() != row.time.day() && !(row.charged.is_zero() && row.forgiven.is_zero()) {
            day = self.day(at.day(), &row);
        }
        day.charged += row.charged.get();
        day.forgiven = day.forgiven.saturating_add(row.forgiven);
        match write {
            RowWrite::Insert => self.new_rows.push(row),
            RowWrite::Amend { .. } => self.rewrite_row(row),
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

    pub fn changes_account(&self, customer: CustomerId) -> bool {
        self.accounts.contains_key(&customer)
    }

    fn day(&mut self, day: Day, row: &UsageRow) -> &mut DayChange {
        self.days.entry((day, row.customer_id, row.route.clone())).or_default()
    }

    /// Writes the new rows ahead of the rest, to free their memory.
    pub async fn save_new_rows(&mut self, connection: &mut Connection) -> Result<(), StoreError> {
        let chunks = Chunks::reserve(connection, &self.new_rows).await?;
        connection.execute(usage::insert(&self.new_rows, &chunks)).await?;
        self.new_rows.clear();
        Ok(())
    }

    /// Writes the rows one by one, and returns those that the database rejects. SQLite only: PostgreSQL would end
    /// the transaction at the first.
    pub async fn save_rows_singly(
        &mut self,
        connection: &mut Connection,
    ) -> Result<Vec<(UsageRow, StoreError)>, StoreError> {
        let chunks = Chunks::reserve(connection, &self.new_rows).await?;
        let (new, rewritten) = (std::mem::take(&mut self.new_rows), std::mem::take(&mut self.rewritten_rows));
        let rows =
            new.into_iter().map(|row| (row, true)).chain(rewritten.into_values().map(|row| (row, false)));
        let mut rejected = Vec::new();
        for (row, is_new) in rows {
            let alone = std::slice::from_ref(&row);
            let write = if is_new { usage::insert(alone, &chunks) } else { usage::rewrite(alone.iter()) };
            match connection.execute_and_count(write).await {
                Ok(0) => {
                    rejected.push((row, StoreError::Rejected("it amends a row that is not stored".into())))
                }
                Ok(_) => {}
                Err(error) if error.is_rejection() => rejected.push((row, error)),
                Err(error) => return Err(error),
            }
        }
        Ok(rejected)
    }

    pub async fn save(&self, connection: &mut Connection) -> Result<(), StoreError> {
        let chunks = Chunks::reserve(connection, &self.new_rows).await?;
        connection.pipeline(self.statements(&chunks)).await.map(drop)
    }

    pub async fn save_and_commit(&self, connection: &mut Connection) -> Result<(), StoreError> {
        let chunks = Chunks::reserve(connection, &self.new_rows).await?;
        let mut statements = self.statements(&chunks);
        statements.push(Sql::new("COMMIT"));
        connection.pipeline(statements).await.map(drop)
    }

    fn statements(&self, chunks: &Chunks) -> Vec<Sql<'_>> {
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
            INSERT_GRANTS.of(self.new_grants.iter().map(|(id, grant, at)| {
                let (reason, reference) = (grant.reason.as_deref(), grant.reference.as_deref());
                values![
                    id.customer,
                    id.number,
                    grant.kind,
                    grant.credits,
                    grant.credits,
                    reason,
                    reference,
                    *at,
                    grant.expires_at
                ]
            })),
            DRAW_ON_GRANTS
                .of(in_order(&self.spent).map(|(id, spent)| values![id.customer, id.number, *spent])),
            CLOSE_GRANTS.of(self
                .closed_grants
                .iter()
                .map(|&(id, lost, at)| values![id.customer, id.number, lost, at])),
            COUNT_TO_CAPS.of(self
                .counted_to_caps
                .iter()
                .map(|(&cap, change)| values![cap, change.spent, change.renewed_until])),
            RENEW.of(self.renewals.iter().map(|(&customer, &[day, month])| values![customer, day, month])),
            holds::insert(&self.holds),
            CHANGE_ACCOUNTS.of(in_order(&self.accounts)
                .map(|(id, change)| values![*id, change.balance, change.grants_made, change.response_bytes])),
            ADD_TO_DAYS.of(in_order(&self.days).map(|((day, customer, route), add)| {
                values![
                    *day,
                    *customer,
                    route.as_str(),
                    add.calls,
                    add.errors,
                    add.duration_ms,
                    add.charged,
                    add.forgiven
                ]
            })),
            usage::insert(&self.new_rows, chunks),
            usage::rewrite(self.rewritten_rows.values()),
            outbox::insert(&self.messages, self.webhooks),
        ];
        statements.extend(claims::delete(blank_claims.map(|(claim, _)| claim.name.as_str()).collect()));
        statements.retain(|statement| !statement.values.is_empty());
        statements
    }
}

/// In key order, neighbouring rows share a page.
fn in_order<K: Ord, V>(map: &HashMap<K, V>) -> impl Iterator<Item = (&K, &V)> {
    let mut pairs: Vec<_> = map.iter().collect();
    pairs.sort_unstable_by_key(|(key, _)| *key);
    pairs.into_iter()
}
