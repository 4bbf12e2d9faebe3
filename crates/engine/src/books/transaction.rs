//! Lock, load, decide, write, commit, update the cache: written once, for both databases.

use std::sync::Arc;
use std::time::Instant;

use foldhash::{HashMap, HashMapExt, HashSet};
use paystile_ledger::{
    Account, Admission, CapId, Changes, ChargeOn, Command, Credits, Ending, Holds, Moment, Outcome, Refund,
    Refusal, Standing, Terms, check_and_hold, decide, hold_later_charge,
};
use serde_json::Value;

use super::Backend;
use super::cache::OwnHold;
use super::calls::charge;
use super::committer::HoldRequest;
use super::local::Pause;
use crate::books::Books;
use crate::model::{
    Action, Actor, AuditId, AuditRow, Claim, CustomerId, Entry, Letter, Message, Problem, Revision, RowWrite,
    Rules, StoreError, StoredAccount, StoredCustomer, UsageId, UsageRow,
};
use crate::store::accounts::{self, Locked, Locking, Scope};
use crate::store::{Batch, Connection, claims, holds, search_index};

/// Dropping it without [`Transaction::commit`] changes nothing.
pub(crate) struct Transaction<'a> {
    books: &'a Books,
    pub actor: Actor,
    _pause: Option<Pause<'a>>,
    pub connection: Connection,
    began_at: Instant,
    /// Read once the locks are held, so that one account's movements are in time order.
    pub now: Moment,
    accounts: HashMap<CustomerId, StoredAccount>,
    /// Customers whose accounts another transaction has.
    pub skipped: HashSet<CustomerId>,
    /// As they were when locked.
    claims: HashMap<String, Claim>,
    holds: HashMap<CustomerId, Holds>,
    /// Kept until the cache has the new balance.
    own_holds: Vec<OwnHold>,
    rules: Arc<Rules>,
    batch: Batch<'a>,
    /// Customers whose details or keys changed.
    touched: Vec<CustomerId>,
    /// What the cache learns at the commit.
    reread: Vec<StoredCustomer>,
}

impl Books {
    fn new_batch(&self) -> Batch<'_> {
        Batch::new(&self.destinations, self.calendar(), fastrand::i64(..))
    }

    /// Begins a change to the books, with these customers' accounts locked and loaded. Every change goes through
    /// here, except the journal's charges, the packing of rows, and a node's own records: its lease, the clock and its
    /// unanswered charges.
    pub async fn transact(
        &self,
        actor: &Actor,
        customers: &[CustomerId],
    ) -> Result<Transaction<'_>, StoreError> {
        self.transact_with(actor, customers, Locking::Wait).await
    }

    /// Begins a change to one customer, who must exist and not be erased.
    pub async fn transact_on(&self, actor: &Actor, customer: CustomerId) -> Result<Transaction<'_>, Problem> {
        let transaction = self.transact(actor, &[customer]).await?;
        if transaction.account(customer)?.is_erased() { Err(Problem::erased()) } else { Ok(transaction) }
    }

    /// A whole transaction that touches no account.
    pub async fn change<T>(
        &self,
        actor: &Actor,
        work: impl AsyncFnOnce(&mut Connection) -> Result<T, StoreError>,
    ) -> Result<T, Problem> {
        let mut transaction = self.transact(actor, &[]).await?;
        let result = work(&mut transaction.connection).await?;
        transaction.commit().await?;
        Ok(result)
    }

    pub(super) async fn transact_with(
        &self,
        actor: &Actor,
        customers: &[CustomerId],
        locking: Locking,
    ) -> Result<Transaction<'_>, StoreError> {
        let mut customers = customers.to_vec();
        customers.sort_unstable();
        customers.dedup();
        let (mut connection, pause) = match &self.backend {
            Backend::Local(local) => {
                let (connection, pause) = local.writer_pausing(self, &customers).await?;
                (connection, Some(pause))
            }
            Backend::Shared(shared) => (shared.postgres.connect().await?, None),
        };
        let began_at = Instant::now();
        let Locked { accounts: locked, skipped } = match &self.backend {
            Backend::Shared(shared) if locking == Locking::WaitBriefly => {
                shared.locker.lock(&self.cache, &mut connection, &customers).await?
            }
            _ => accounts::begin_and_load(&mut connection, &customers, locking).await?,
        };
        let mut accounts = HashMap::with_capacity(locked.len());
        accounts.extend(locked.into_iter().map(|stored| (stored.customer, stored)));
        let (batch, touched) = (self.new_batch(), Vec::new());
        Ok(Transaction {
            books: self,
            actor: actor.clone(),
            _pause: pause,
            connection,
            began_at,
            now: self.now(),
            accounts,
            skipped,
            claims: HashMap::new(),
            holds: HashMap::new(),
            own_holds: Vec::new(),
            rules: self.rules.load_full(),
            batch,
            touched,
            reread: Vec::new(),
        })
    }
}

impl Transaction<'_> {
    pub fn account(&self, customer: CustomerId) -> Result<&StoredAccount, Problem> {
        self.accounts.get(&customer).ok_or_else(|| Problem::not_found("customer"))
    }

    /// Adds the transaction's one row to the audit log, unless Paystile acts by itself.
    pub fn record(&mut self, action: Action, customer: impl Into<Option<CustomerId>>, details: Value) {
        self.batch.audit_row = self.actor.in_audit_log().map(|actor| {
            let id = AuditId(self.books.new_record_id());
            AuditRow { id, time: id.time(), actor, action, customer_id: customer.into(), details }
        });
    }

    /// Puts a letter in the outbox, if mail is sent.
    pub fn post(&mut self, letter: &Letter) {
        self.batch.announce(|| Message::of_letter(letter, self.now));
    }

    /// Takes in the empty account of a customer that this transaction inserted.
    pub fn open_account(&mut self, customer: CustomerId, plan: &str) {
        let stored = StoredAccount {
            customer,
            revision: Revision::default(),
            plan: plan.into(),
            account: Account::default(),
            response_bytes: 0,
        };
        self.accounts.insert(customer, stored);
        self.touch(customer);
    }

    /// Says that the customer's details or keys changed, so that caches and the search index get them again.
    pub fn touch(&mut self, customer: CustomerId) {
        self.touched.push(customer);
        self.batch.add_changes(customer, &[], &[], self.now);
    }

    /// Has the commit say that nobody has been told of these charges yet.
    pub(super) fn list_as_unanswered(&mut self, charges: impl Iterator<Item = UsageId>) {
        self.batch.last_commit =
            self.books.unanswered().and_then(|list| list.add(self.books.ids.node, charges));
    }

    /// Their customers must be among those locked.
    pub async fn load_claims(&mut self, names: &[&str]) -> Result<(), StoreError> {
        if !names.is_empty() {
            let stored = claims::lock(&mut self.connection, names).await?;
            self.claims.extend(stored.into_iter().map(|claim| (claim.name.clone(), claim)));
        }
        Ok(())
    }

    pub fn claim(&self, name: &str, customer: CustomerId) -> Claim {
        let known = self.batch.claims.get(name).map(|(claim, _)| claim).or_else(|| self.claims.get(name));
        known.cloned().unwrap_or_else(|| Claim::free(name.to_owned(), customer))
    }

    /// A response that takes the customer past `stored_responses` drops their oldest.
    pub fn put_claim(&mut self, mut claim: Claim) {
        let stored = self.claims.contains_key(&claim.name);
        // An erasure goes on until it has deleted the stored claims, and no new one may follow it.
        if !stored && self.accounts.get(&claim.customer).is_some_and(StoredAccount::is_erased) {
            return;
        }
        if let Some((response, account)) = claim.response.as_ref().zip(self.accounts.get_mut(&claim.customer))
        {
            claim.response_start = Some(account.response_bytes);
            account.response_bytes += response.len() as u64;
            let first_kept = account.response_bytes.saturating_sub(self.rules.stored_responses);
            self.batch.count_response(claim.customer, response.len() as u64, first_kept);
        }
        self.batch.claims.insert(claim.name.clone(), (claim, stored));
    }

    /// Releases the holds of `calls`, and reads what `customers` then hold.
    pub async fn load_holds(
        &mut self,
        calls: &[UsageId],
        customers: &[CustomerId],
    ) -> Result<(), StoreError> {
        self.holds = holds::release_and_sum(&mut self.connection, calls, customers).await?;
        Ok(())
    }

    pub(super) fn hold(&mut self, request: &HoldRequest) -> Result<Admission, Problem> {
        let stored = self.accounts.get(&request.customer).ok_or_else(|| Problem::not_found("customer"))?;
        let holds = self.holds.entry(request.customer).or_default();
        let admission =
            check_and_hold(&stored.account, self.rules.terms(&stored.plan), request.quote, holds, self.now)?;
        if let Admission::Run(Some(hold)) = admission {
            self.batch.holds.push((request.call, request.customer, hold));
        }
        Ok(admission)
    }

    /// Later decisions follow the new plan's terms.
    pub fn set_plan(&mut self, customer: CustomerId, plan: &str) {
        if let Some(stored) = self.accounts.get_mut(&customer) {
            stored.plan = plan.into();
        }
    }

    pub fn decide(&mut self, customer: CustomerId, command: Command) -> Result<Changes, Problem> {
        self.decide_by(customer, |account, terms, now| decide(account, terms, command, now))
    }

    /// Applies what time has made due.
    pub fn catch_up(&mut self, customer: CustomerId) -> Result<Standing, Problem> {
        self.decide(customer, Command::CatchUp)?;
        Ok(self.account(customer)?.account.standing())
    }

    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    /// `message` is not made if there is no webhook.
    pub fn announce(&mut self, message: impl FnOnce() -> Message) {
        self.batch.announce(message);
    }

    /// Applies the changes that one of the ledger's rules makes of the customer's account.
    pub fn decide_by(
        &mut self,
        customer: CustomerId,
        rule: impl FnOnce(&Account, &Terms, Moment) -> Result<Changes, Refusal>,
    ) -> Result<Changes, Problem> {
        let stored = self.accounts.get_mut(&customer).ok_or_else(|| Problem::not_found("customer"))?;
        let changes = rule(&stored.account, self.rules.terms(&stored.plan), self.now)?;
        stored.account.apply(&changes.movements);
        self.batch.add_changes(customer, &changes.movements, &changes.events, self.now);
        Ok(changes)
    }

    /// Charges a call and files its row.
    pub fn settle(
        &mut self,
        row: &mut UsageRow,
        write: RowWrite,
        cap: Option<CapId>,
    ) -> Result<Standing, Problem> {
        let stored = self.accounts.get_mut(&row.customer_id).ok_or_else(|| Problem::not_found("customer"))?;
        let Changes { movements, events, .. } =
            charge(&mut stored.account, (&self.rules, &stored.plan), (row, write), cap, self.now);
        if row.outcome == Outcome::Unknown {
            self.batch.announce(|| Message::call_unknown(row, self.now));
        }
        self.batch.add_entry(Entry { at: self.now, row: row.clone(), write, movements, events });
        Ok(stored.account.standing())
    }

    /// Charges a new row that no call has held credits for, in full or not at all.
    pub async fn settle_whole(&mut self, row: &mut UsageRow) -> Result<(), Problem> {
        let customer = row.customer_id;
        let in_memory = self.books.cache.account(customer).filter(|_| self.books.cache_is_complete());
        if !self.books.cache_is_complete() {
            self.load_holds(&[], &[customer]).await?;
        }
        let stored = self.accounts.get(&customer).ok_or_else(|| Problem::not_found("customer"))?;
        let terms = self.rules.terms(&stored.plan);
        let hold = |holds: &mut Holds| hold_later_charge(&stored.account, terms, row.price, holds, self.now);
        match in_memory {
            // A paused account still admits calls.
            Some(cached) => {
                let held = hold(&mut cached.state.lock().activity().holds)?;
                self.own_holds.extend(held.map(|held| OwnHold(cached, held)));
            }
            None => drop(hold(self.holds.entry(customer).or_default())?),
        }
        self.settle(row, RowWrite::Insert, None).map(drop)
    }

    /// Gives a stored, uncharged row a final ending that is free.
    pub fn revise(&mut self, row: &mut UsageRow, ending: Ending) -> Result<(), Problem> {
        let write = RowWrite::amending(row);
        row.conclude(row.status, ending.verdict(&ChargeOn::default()));
        self.settle(row, write, None).map(drop)
    }

    /// Refunds a stored row. Of `refund`, only the choices of whoever asks for it are used.
    pub fn refund(&mut self, mut row: UsageRow, refund: Refund) -> Result<Changes, Problem> {
        let (reference, already_refunded) = (row.id.to_string(), row.refunded_at.is_some());
        let refund = Refund { reference, charged: row.charged, already_refunded, ..refund };
        (row.refunded_at, row.refunded) = (Some(self.now), refund.amount());
        let changes = self.decide(row.customer_id, Command::Refund(refund))?;
        self.count_refund(row.customer_id, &row.route, row.refunded);
        self.batch.rewrite_row(row);
        Ok(changes)
    }

    /// Adds to the daily totals.
    pub fn count_refund(&mut self, customer: CustomerId, route: &str, credits: Credits) {
        self.batch.days.add_refund(customer, route, credits, self.now);
    }

    /// Writes the accounts opened so far and lets go of them, so that a large transaction goes in small steps.
    /// Only for a transaction that locked no account.
    pub async fn save_opened(&mut self) -> Result<(), StoreError> {
        self.save().await?;
        // On shared books the cache fills as keys are used.
        if self.books.cache_is_complete() {
            self.reread_touched().await?;
        }
        self.accounts.clear();
        self.touched.clear();
        self.batch = self.books.new_batch();
        Ok(())
    }

    async fn save(&mut self) -> Result<(), StoreError> {
        self.batch.save(&mut self.connection).await?;
        if self.rules.search_index {
            search_index::add(&mut self.connection, &self.touched, self.now).await?;
        }
        Ok(())
    }

    async fn reread_touched(&mut self) -> Result<(), StoreError> {
        let loaded = accounts::load(&mut self.connection, Scope::Customers(&self.touched)).await?;
        self.reread.extend(loaded);
        Ok(())
    }

    pub async fn commit(mut self) -> Result<(), StoreError> {
        let read_at = Instant::now();
        if self.touched.is_empty() {
            self.batch.save_and_commit(&mut self.connection).await?;
        } else {
            if self.rules.search_index {
                search_index::delete_earlier(&mut self.connection, &self.touched).await?;
            }
            self.save().await?;
            self.reread_touched().await?;
            self.connection.commit().await?;
        }
        for loaded in self.reread.drain(..) {
            // The transaction's own copy lacks any change to the caps.
            self.accounts.remove(&loaded.account.customer);
            self.books.cache.install(loaded, read_at);
        }
        for (customer, mut stored) in self.accounts.drain() {
            let locked = stored.revision;
            stored.revision = self.batch.revision_after(customer, locked);
            self.books.cache.install_change(stored, locked, self.began_at);
        }
        Ok(())
    }
}
