//! Reading balances. A read first applies any expiry or renewal that is due, so none waits for a background job.

use foldhash::HashMap;
use paystile_ledger::{Account, Standing};

use crate::books::Books;
use crate::model::{Actor, CustomerId, Problem};
use crate::store::{accounts, grants};

impl Books {
    /// As of now, with whatever was due written to the books.
    pub async fn standings(
        &self,
        customers: &[CustomerId],
    ) -> Result<HashMap<CustomerId, Standing>, Problem> {
        let (rules, now) = (self.rules.load_full(), self.now());
        let (mut standings, mut behind, mut not_in_memory) = (HashMap::default(), Vec::new(), Vec::new());
        let mut note = |customer, account: &Account, plan: &str| {
            standings.insert(customer, account.standing());
            behind.extend(account.is_behind(rules.terms(plan), now).then_some(customer));
        };
        for &customer in customers {
            match self.cache.account(customer).filter(|_| self.cache_is_complete()) {
                Some(cached) => {
                    let state = cached.state.lock();
                    note(customer, &state.account, &state.plan.name);
                }
                None => not_in_memory.push(customer),
            }
        }
        if !not_in_memory.is_empty() {
            for stored in accounts::without_keys(&mut self.reader().await?, &not_in_memory).await? {
                note(stored.customer, &stored.account, &stored.plan);
            }
        }
        standings.extend(self.catch_up(&behind).await?);
        Ok(standings)
    }

    /// Expires grants and renews allowances of some of the customers who have any due. Returns for how many.
    pub async fn catch_up_some(&self) -> Result<u64, Problem> {
        let rules = self.rules.load_full();
        let allowances = rules
            .plans
            .iter()
            .filter_map(|(name, plan)| Some((name.as_str(), plan.terms.allowance.as_ref()?.every)));
        let allowances = Vec::from_iter(allowances);
        let behind =
            grants::customers_behind(&mut self.usage_reader().await?, &allowances, self.now()).await?;
        Ok(self.catch_up(&behind).await?.len() as u64)
    }

    async fn catch_up(&self, customers: &[CustomerId]) -> Result<Vec<(CustomerId, Standing)>, Problem> {
        if customers.is_empty() {
            return Ok(Vec::new());
        }
        let mut transaction = self.transact(&Actor::System, customers).await?;
        let standings = customers.iter().map(|&id| Ok((id, transaction.catch_up(id)?)));
        let standings = standings.collect::<Result<_, Problem>>()?;
        transaction.commit().await?;
        Ok(standings)
    }
}
