//! What each account says that it has, beside the flows that should have led there.

use paystile_ledger::Movement;

use super::sql::Sql;
use super::value::Row;
use super::{Connection, StoreError, blocks, flows};
use crate::model::{CustomerId, Entry, Flows, RowWrite};

pub(crate) struct Sums {
    pub customer: CustomerId,
    pub balance: i64,
    pub owed: i64,
    pub left_in_grants: i64,
    pub unearned_in_grants: i64,
    pub grants_out_of_range: i64,
    pub charged_on_rows: i64,
    pub flows: Flows,
}

impl Sums {
    /// Adds a journal entry that the database does not have yet.
    pub fn add(&mut self, entry: &Entry) {
        for movement in &entry.movements {
            self.flows.add(movement);
            self.balance = self.balance.saturating_add(movement.balance_change());
            self.owed = self.owed.saturating_add(movement.owed_change());
            self.left_in_grants = self.left_in_grants.saturating_add(movement.balance_change());
            if let Movement::Earned { amount, .. } | Movement::MoneyExpired { amount, .. } = movement {
                self.unearned_in_grants = self.unearned_in_grants.saturating_sub(amount.signed());
            }
        }
        let charged = entry.row.charged.saturating_sub(entry.write.booked().charged).signed();
        self.flows.charged = self.flows.charged.saturating_add(charged);
        if entry.write != RowWrite::CountOnly {
            self.charged_on_rows = self.charged_on_rows.saturating_add(charged);
        }
    }
}

/// While calls are being charged, this needs a transaction that sees one moment.
pub async fn of_every_account(connection: &mut Connection) -> Result<Vec<Sums>, StoreError> {
    let query = Sql::new(
        "SELECT customer_id, CAST(sum(balance) AS BIGINT), CAST(sum(owed) AS BIGINT), CAST(sum(remaining) AS BIGINT),
                CAST(sum(unearned) AS BIGINT), CAST(sum(odd) AS BIGINT), CAST(sum(on_rows) AS BIGINT)
         FROM (
             SELECT customer_id, balance, owed, 0 AS remaining, 0 AS unearned, 0 AS odd, 0 AS on_rows FROM accounts
             UNION ALL SELECT customer_id, 0, 0, remaining * is_open, unearned,
                 CASE WHEN remaining BETWEEN 0 AND credits - expired - taken_back
                     AND (unearned = 0 OR unearned > 0 AND remaining > 0) THEN 0 ELSE 1 END, 0 FROM grants
             UNION ALL SELECT customer_id, 0, 0, 0, 0, 0, charged FROM usage_deleted
             UNION ALL SELECT customer_id, 0, 0, 0, 0, 0, sum(charged) FROM usage GROUP BY customer_id
         ) AS lines GROUP BY customer_id ORDER BY customer_id",
    );
    let flows = flows::of_all_time(connection).await?;
    let packed = blocks::charges(connection).await?;
    let read = |row: &mut Row| {
        let customer = row.take()?;
        Ok(Sums {
            customer,
            balance: row.take()?,
            owed: row.take()?,
            left_in_grants: row.take()?,
            unearned_in_grants: row.take()?,
            grants_out_of_range: row.take()?,
            charged_on_rows: row.take::<i64>()?.saturating_add(packed.get(&customer).copied().unwrap_or(0)),
            flows: flows.get(&customer).map(|[all, _]| *all).unwrap_or_default(),
        })
    };
    connection.all(query, read).await
}
