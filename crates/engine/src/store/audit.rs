//! Each customer's books, summed from every table that tells of them.

use paystile_ledger::Movement;

use super::sql::Sql;
use super::{Connection, Inspection, StoreError, journal, meta};
use crate::CustomerId;
use crate::usage::{Entry, Filing};

pub struct Books {
    pub customer: CustomerId,
    pub balance: i64,
    pub granted: i64,
    pub expired: i64,
    pub left_in_grants: i64,
    pub grants_out_of_range: i64,
    pub charged_by_day: i64,
    pub charged_on_rows: i64,
}

impl Books {
    fn add(&mut self, entry: &Entry) {
        for movement in &entry.movements {
            let change = match movement {
                Movement::Granted { grant, .. } => {
                    self.granted = self.granted.saturating_add(grant.credits.signed());
                    grant.credits.signed()
                }
                Movement::Expired { credits, .. } => {
                    self.expired = self.expired.saturating_add(credits.signed());
                    -credits.signed()
                }
                Movement::Spent { credits, .. } => -credits.signed(),
                Movement::Renewed { .. } | Movement::CountedToCap { .. } => 0,
            };
            self.balance = self.balance.saturating_add(change);
            self.left_in_grants = self.left_in_grants.saturating_add(change);
        }
        let charged = entry.row.charged.signed();
        self.charged_by_day = self.charged_by_day.saturating_add(charged);
        if entry.filing != Filing::CountOnly {
            self.charged_on_rows = self.charged_on_rows.saturating_add(charged);
        }
    }
}

/// The books as they will be once the journal is flushed.
pub async fn books_with_journal(inspection: Inspection) -> Result<Vec<Books>, StoreError> {
    let Inspection { mut connection, unflushed } = inspection;
    connection.execute(connection.begin_snapshot()).await?;
    let flushed = meta::journal_mark(&mut connection).await?.position;
    let mut books = books(&mut connection).await?;
    connection.commit().await?;
    for record in journal::entries(unflushed.after(flushed)) {
        let (_, entry) = record?;
        let customer = entry.row.customer_id;
        let place = books.binary_search_by_key(&customer, |books| books.customer).map_err(|_| {
            StoreError::Other(format!("the journal has a call by {customer}, who is not in the database"))
        })?;
        books[place].add(&entry);
    }
    Ok(books)
}

/// One statement, so it sees one moment even while calls are being charged.
pub async fn books(connection: &mut Connection) -> Result<Vec<Books>, StoreError> {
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
        Ok(Books {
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
