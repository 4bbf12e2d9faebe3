//! What time does to the books. No balance waits for this: every check and every read catches up first.

use std::time::Duration;

use foldhash::HashMap;
use paystile_ledger::{Account, Command, Credits};

use crate::engine::Core;
use crate::store::{grants, members, retention};
use crate::{CustomerId, Engine, Problem};

impl Engine {
    /// Expires grants and renews allowances of some idle customers, so that the books and webhooks have them on
    /// time. Returns for how many.
    pub async fn catch_up_some(&self) -> Result<u64, Problem> {
        self.run(|core| async move {
            let rules = core.rules.load_full();
            let allowances = rules
                .plans
                .iter()
                .filter_map(|(name, plan)| Some((name.as_str(), plan.terms.allowance.as_ref()?.every)));
            let behind = grants::customers_behind(
                &mut core.store.read().await?,
                &allowances.collect::<Vec<_>>(),
                core.now(),
            )
            .await?;
            Ok(core.catch_up(&behind).await?.len() as u64)
        })
        .await
    }

    /// Deletes some usage rows older than `retention`. Returns how many.
    pub async fn delete_old_usage(&self, retention: Duration) -> Result<u64, Problem> {
        self.run(|core| async move {
            Ok(retention::delete_some(&mut core.store.write(|| ()).await?, core.now().minus(retention))
                .await?)
        })
        .await
    }
}

impl Core {
    /// The balances as of now, with whatever was due written to the books.
    pub async fn balances(&self, customers: &[CustomerId]) -> Result<HashMap<CustomerId, Credits>, Problem> {
        let (rules, now) = (self.rules.load_full(), self.now());
        let (mut balances, mut behind, mut not_in_memory) = (HashMap::default(), Vec::new(), Vec::new());
        let mut note = |customer, account: &Account, plan: &str| {
            balances.insert(customer, account.balance());
            behind.extend(account.is_behind(rules.terms(plan), now).then_some(customer));
        };
        for &customer in customers {
            match self.directory.member(customer).filter(|_| !self.store.is_shared()) {
                Some(member) => {
                    let state = member.state.lock();
                    note(customer, &state.account, &state.plan);
                }
                None => not_in_memory.push(customer),
            }
        }
        if !not_in_memory.is_empty() {
            for stored in members::accounts(&mut self.store.peek().await?, &not_in_memory).await? {
                note(stored.customer, &stored.account, &stored.plan);
            }
        }
        balances.extend(self.catch_up(&behind).await?);
        Ok(balances)
    }

    async fn catch_up(&self, customers: &[CustomerId]) -> Result<Vec<(CustomerId, Credits)>, Problem> {
        if customers.is_empty() {
            return Ok(Vec::new());
        }
        let mut transaction = self.transact(customers).await?;
        let balances =
            customers.iter().map(|&id| Ok((id, transaction.decide(id, Command::CatchUp)?.balance)));
        let balances = balances.collect::<Result<_, Problem>>()?;
        transaction.commit().await?;
        Ok(balances)
    }
}
