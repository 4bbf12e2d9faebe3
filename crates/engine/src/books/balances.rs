//! Reading balances. A read first applies any expiry or renewal that is due, so none waits for a background job.

use foldhash::HashMap;
use paystile_ledger::{Account, Command, Credits};

use crate::books::Books;
use crate::model::{Actor, CustomerId, Problem};
use crate::store::accounts;

impl Books {
    /// The balances as of now, with whatever was due written to the books.
    pub async fn balances(&self, customers: &[CustomerId]) -> Result<HashMap<CustomerId, Credits>, Problem> {
        let (rules, now) = (self.rules.load_full(), self.now());
        let (mut balances, mut behind, mut not_in_memory) = (HashMap::default(), Vec::new(), Vec::new());
        let mut note = |customer, account: &Account, plan: &str| {
            balances.insert(customer, account.balance());
            behind.extend(account.is_behind(rules.terms(plan), now).then_some(customer));
        };
        for &customer in customers {
            match self.cache.account(customer).filter(|_| self.cache_is_complete()) {
                Some(cached) => {
                    let state = cached.state.lock();
                    note(customer, &state.account, &state.plan);
                }
                None => not_in_memory.push(customer),
            }
        }
        if !not_in_memory.is_empty() {
            for stored in accounts::without_keys(&mut self.reader().await?, &not_in_memory).await? {
                note(stored.customer, &stored.account, &stored.plan);
            }
        }
        balances.extend(self.catch_up(&behind).await?);
        Ok(balances)
    }

    pub async fn catch_up(&self, customers: &[CustomerId]) -> Result<Vec<(CustomerId, Credits)>, Problem> {
        if customers.is_empty() {
            return Ok(Vec::new());
        }
        let mut transaction = self.transact(Actor::System, customers).await?;
        let balances =
            customers.iter().map(|&id| Ok((id, transaction.decide(id, Command::CatchUp)?.balance)));
        let balances = balances.collect::<Result<_, Problem>>()?;
        transaction.commit().await?;
        Ok(balances)
    }
}
