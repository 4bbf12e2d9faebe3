//! Each customer's books, summed from every table that tells of them.

use paystile_ledger::Movement;

use super::sql::Sql;
use super::{Connection, StoreError};
use crate::model::{CustomerId, Entry, RowWrite};

pub struct Sums {
    pub customer: CustomerId,
    pub balance: i64,
    pub granted: i64,
    pub expired: i64,
    pub left_in_grants: i64,
    pub grants_out_of_range: i64,
    pub charged_by_day: i64,
    pub charged_on_rows: i64,
}

impl Sums {
    /// Adds a journal entry that the database does not have yet.
    pub fn add(&mut self, entry: &Entry) {
        for movement in &entry.movements {
            let change = movement.balance_change();
            match movement {
                Movement::Granted { .. } => self.granted = self.granted.saturating_add(change),
                Movement::Expired { .. } => self.expired = self.expired.saturating_sub(change),
                _ => {}
            }
            self.balance = self.balance.saturating_add(change);
            self.left_in_grants = self.left_in_grants.saturating_add(change);
        }
        let charged = entry.row.charged.signed();
        self.charged_by_day = self.charged_by_day.saturating_add(charged);
        if entry.write != RowWrite::CountOnly {
            self.charged_on_rows = self.charged_on_rows.saturating_add(charged);
        }
    }
}

/// One statement, so it sees one moment even while calls are being charged.
pub async fn of_every_account(connection: &mut Connection) -> Result<Vec<Sums>, StoreError> {
    let query = Sql::new(
        "SELECT customer_id, CAST(sum(balance) AS BIGINT), CAST(sum(granted) AS BIGINT),
                CAST(sum(expired) AS BIGINT), CAST(sum(remaining) AS BIGINT), CAST(sum(odd) AS BIGINT),
                CAST(sum(by_day) AS BIGINT), CAST(sum(on_rows) AS BIGINT)
         FROM (
             SELECT customer_id, balance, 0 AS granted, 0 AS expired, 0 AS remaining, 0 AS odd, 0 AS by_day,
                 0 AS on_rows FROM accounts
             UNION ALL SELECT customer_id, 0, credits, expired, remaining * is_open,
                 CASE WHEN remaining BETWEEN 0 AND credits - expired THEN 0 ELSE 1 END, 0, 0 FROM grants
             UNION ALL SELECT customer_id, 0, 0, 0, 0, 0, charged, 0 FROM usage_daily
             UNION ALL SELECT customer_id, 0, 0, 0, 0, 0, 0, charged FROM usage_deleted
             UNION ALL SELECT customer_id, 0, 0, 0, 0, 0, 0, sum(charged) FROM usage GROUP BY chunk, customer_id
         ) AS lines GROUP BY customer_id ORDER BY customer_id",
    );
    let read = |row: &mut super::value::Row| {
        Ok(Sums {
            customer: row.take()?,
            balance: row.take()?,
            granted: row.take()?,
            expired: row.take()?,
            left_in_grants: row.take()?,
            grants_out_of_range: row.take()?,
            charged_by_day: row.take()?,
            charged_on_rows: row.take()?,
        })
    };
    connection.all(query, read).await
}
