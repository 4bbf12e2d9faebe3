//! Reads accounts and keys for the cache and for transactions.

use foldhash::{HashMap, HashSet};
use paystile_ledger::{Account, Credits, OpenGrant, PaidFor, Renewals};

use super::connection::QueryResult;
use super::sql::{Sql, sql};
use super::value::{Json, Row, Value};
use super::{Connection, StoreError, keys, postgres};
use crate::model::{CustomerId, KeyHash, LiveKey, Revision, StoredAccount, StoredCustomer};

#[derive(Clone, Copy)]
pub enum Scope<'a> {
    /// The first id and the last.
    Between(CustomerId, CustomerId),
    Customers(&'a [CustomerId]),
    /// PostgreSQL only.
    HoldersOf(&'a [KeyHash]),
}

impl<'a> Scope<'a> {
    /// `text` says `{scope}` for the condition on its `customer_id`.
    fn select(self, text: &str) -> Sql<'a> {
        let (condition, values) = match self {
            Self::Between(first, last) => ("customer_id BETWEEN $1 AND $2", vec![first.into(), last.into()]),
            Self::Customers(ids) => ("customer_id = ANY($1)", vec![Value::list(ids.iter().copied())]),
            Self::HoldersOf(hashes) => (
                "customer_id = ANY(ARRAY(SELECT customer_id FROM keys WHERE hash = ANY($1) AND revoked_at IS NULL))",
                vec![Value::list(hashes.iter().map(|hash| &hash.0[..]))],
            ),
        };
        Sql::with(text.replace("{scope}", condition), values)
    }

    /// `details` are more columns of the customer, each after a comma.
    fn account_queries(self, details: &str) -> [Sql<'a>; 3] {
        [
            self.select("SELECT customer_id, number, remaining, expires_at, amount, credits, unearned FROM grants
                 WHERE {scope} AND is_open = 1"),
            self.select(&format!(
                "SELECT customer_id, id, {} FROM key_caps WHERE id IN
                     (SELECT cap_id FROM keys WHERE {{scope}} AND revoked_at IS NULL AND cap_id IS NOT NULL)",
                keys::CAP_FIELDS
            )),
            self.select(&format!(
                "SELECT customer_id, version, stamp, plan, grants_made, day_renewal, month_renewal, credit_limit, owed,
                     response_bytes{details}
                 FROM accounts JOIN customers ON id = customer_id WHERE {{scope}}",
            )),
        ]
    }
}

/// The answers to one pipeline, taken in order.
struct QueryResults(std::vec::IntoIter<QueryResult>);

impl QueryResults {
    fn next(&mut self) -> QueryResult {
        self.0.next().unwrap_or_default()
    }

    /// Reads rows that start with a customer id.
    fn by_customer<T>(
        &mut self,
        read: impl Fn(&mut Row) -> Result<T, StoreError>,
    ) -> Result<HashMap<CustomerId, Vec<T>>, StoreError> {
        let mut groups: HashMap<CustomerId, Vec<T>> = HashMap::default();
        for mut row in self.next().rows {
            groups.entry(row.take()?).or_insert_with(|| Vec::with_capacity(1)).push(read(&mut row)?);
        }
        Ok(groups)
    }

    /// Reads the answers to [`Scope::account_queries`]. Each row goes on with the customer's details.
    fn accounts(&mut self) -> Result<Vec<(StoredAccount, Row)>, StoreError> {
        let mut grants = self.by_customer(|row| {
            let (number, remaining, expires_at) = (row.take()?, row.take()?, row.take()?);
            let (amount, credits, unearned) = (row.take::<Option<_>>()?, row.take()?, row.take()?);
            let paid_for = amount.map(|amount| PaidFor { amount, credits, unearned });
            Ok(OpenGrant { number, remaining, expires_at, paid_for })
        })?;
        let mut caps = self.by_customer(|row| keys::read_cap(row.take()?, row))?;
        let accounts = self.next().rows.into_iter().map(|mut row| {
            let (customer, revision, plan) = (row.take()?, read_revision(&mut row)?, row.take()?);
            let (grants_made, renewals) = (row.take()?, Renewals { day: row.take()?, month: row.take()? });
            let (open, caps) =
                (grants.remove(&customer).unwrap_or_default(), caps.remove(&customer).unwrap_or_default());
            let account = Account::new(open, grants_made, renewals, caps).invoiced(row.take()?, row.take()?);
            Ok((StoredAccount { customer, revision, plan, account, response_bytes: row.take()? }, row))
        });
        accounts.collect()
    }

    fn accounts_alone(&mut self) -> Result<Vec<StoredAccount>, StoreError> {
        Ok(self.accounts()?.into_iter().map(|(account, _)| account).collect())
    }
}

/// What to do about an account that another transaction has locked. On SQLite there is none.
#[derive(Clone, Copy, PartialEq)]
pub enum Locking {
    Wait,
    /// Long enough for other nodes' commits, and then [`StoreError::Locked`].
    WaitBriefly,
    Skip,
}

/// The accounts that a transaction has to itself.
#[derive(Default)]
pub struct Locked {
    pub accounts: Vec<StoredAccount>,
    /// Customers whose accounts another transaction has.
    pub skipped: HashSet<CustomerId>,
}

/// Starts a transaction, locks these accounts and reads them. `customers` must be sorted.
pub async fn begin_and_load(
    connection: &mut Connection,
    customers: &[CustomerId],
    locking: Locking,
) -> Result<Locked, StoreError> {
    if customers.is_empty() {
        return connection.begin().await.map(|()| Locked::default());
    }
    let mut statements = begin_and_lock_statements(connection, customers, locking);
    let preamble = statements.len();
    statements.extend(Scope::Customers(customers).account_queries(""));
    let mut results = connection.pipeline(statements).await?;
    let mut accounts = QueryResults(results.split_off(preamble).into_iter()).accounts_alone()?;
    let mut skipped = HashSet::default();
    if locking == Locking::Skip && !connection.is_sqlite() {
        let locked: Vec<CustomerId> = results.pop().unwrap_or_default().read(Row::take)?;
        let unlocked = accounts.extract_if(.., |stored| locked.binary_search(&stored.customer).is_err());
        skipped.extend(unlocked.map(|stored| stored.customer));
    }
    Ok(Locked { accounts, skipped })
}

/// Starts a transaction on PostgreSQL, waits briefly for these accounts, and reads only their revisions.
pub async fn begin_and_lock(
    connection: &mut Connection,
    customers: &[CustomerId],
) -> Result<Vec<(CustomerId, Revision)>, StoreError> {
    let statements = begin_and_lock_statements(connection, customers, Locking::WaitBriefly);
    let locked = connection.pipeline(statements).await?.pop().unwrap_or_default();
    locked.read(|row| Ok((row.take()?, read_revision(row)?)))
}

/// On PostgreSQL the last one returns the accounts that it locked, in order.
fn begin_and_lock_statements<'a>(
    connection: &Connection,
    customers: &'a [CustomerId],
    locking: Locking,
) -> Vec<Sql<'a>> {
    // Always in id order, so that two nodes cannot deadlock.
    const LOCK: &str =
        "SELECT customer_id, version, stamp FROM accounts WHERE {scope} ORDER BY customer_id FOR UPDATE";
    let (begin, scope) = (connection.begin_writing(), Scope::Customers(customers));
    match locking {
        _ if connection.is_sqlite() => vec![begin],
        Locking::Wait => vec![begin, scope.select(LOCK)],
        Locking::Skip => vec![begin, scope.select(&format!("{LOCK} SKIP LOCKED"))],
        // The count ends only once every account is locked, and later locks are given the usual time.
        Locking::WaitBriefly => vec![
            Sql::new(postgres::BEGIN_BATCH),
            scope.select(&format!(
                "WITH locked AS MATERIALIZED ({LOCK}) SELECT * FROM locked
                 WHERE (SELECT set_config('lock_timeout', '3s', true) <> '' AND count(*) > 0 FROM locked)"
            )),
        ],
    }
}

fn read_revision(row: &mut Row) -> Result<Revision, StoreError> {
    Ok(Revision { version: row.take()?, stamp: row.take()? })
}

async fn as_of_one_moment(
    connection: &mut Connection,
    mut queries: Vec<Sql<'_>>,
) -> Result<QueryResults, StoreError> {
    let own_snapshot = !connection.in_transaction();
    if own_snapshot {
        queries.insert(0, connection.begin_snapshot());
        queries.push(Sql::new("COMMIT"));
    }
    Ok(QueryResults(connection.pipeline(queries).await?.split_off(own_snapshot.into()).into_iter()))
}

pub async fn without_keys(
    connection: &mut Connection,
    customers: &[CustomerId],
) -> Result<Vec<StoredAccount>, StoreError> {
    as_of_one_moment(connection, Scope::Customers(customers).account_queries("").into())
        .await?
        .accounts_alone()
}

/// Reads customers with their keys.
pub async fn load(connection: &mut Connection, scope: Scope<'_>) -> Result<Vec<StoredCustomer>, StoreError> {
    let mut queries = Vec::from(scope.account_queries(", status, external_id, prices"));
    queries
        .push(scope.select("SELECT customer_id, id, hash, routes, cap_id, expires_at FROM keys WHERE {scope} AND revoked_at IS NULL"));
    let mut results = as_of_one_moment(connection, queries).await?;
    let accounts = results.accounts()?;
    let mut keys = results.by_customer(|row| {
        Ok(LiveKey {
            id: row.take()?,
            hash: row.take()?,
            routes: row.take::<Option<Json<_>>>()?.map(|routes| routes.0),
            cap: row.take()?,
            expires_at: row.take()?,
        })
    })?;
    let loaded = accounts.into_iter().map(|(account, mut row)| {
        let mut keys = keys.remove(&account.customer).unwrap_or_default();
        for key in &mut keys {
            // New calls need hold nothing against a cap that is lifted.
            key.cap.take_if(|id| account.account.cap(*id).is_some_and(|cap| cap.limit.is_none()));
        }
        let (status, external_id) = (row.take()?, row.take()?);
        let prices = row.take::<Option<Json<_>>>()?.map(|prices| prices.0);
        Ok(StoredCustomer { account, status, external_id, prices, keys })
    });
    loaded.collect()
}

pub async fn count(connection: &mut Connection) -> Result<usize, StoreError> {
    Ok(connection.value(Sql::new("SELECT count(*) FROM accounts")).await?.unwrap_or(0))
}

/// Reads every customer, so few at a time that their rows take little memory. Nothing may change them meanwhile.
pub async fn load_all(
    connection: &mut Connection,
    mut each: impl FnMut(StoredCustomer),
) -> Result<(), StoreError> {
    const PAGE: &str = "SELECT min(customer_id), max(customer_id) FROM
        (SELECT customer_id FROM accounts WHERE customer_id > $1 ORDER BY customer_id LIMIT 500) AS page";
    let ends = |row: &mut Row| Ok(row.take::<Option<_>>()?.zip(row.take::<Option<_>>()?));
    let mut after = CustomerId(i64::MIN);
    while let Some((first, last)) = connection.first(sql!(PAGE, after), ends).await?.flatten() {
        load(connection, Scope::Between(first, last)).await?.into_iter().for_each(&mut each);
        after = last;
    }
    Ok(())
}

/// What all customers owe, and those who owe the most.
pub async fn debts(
    connection: &mut Connection,
    most: usize,
) -> Result<(i64, Vec<(CustomerId, Credits)>), StoreError> {
    let total =
        connection.value(Sql::new("SELECT CAST(coalesce(sum(owed), 0) AS BIGINT) FROM accounts")).await?;
    let largest = sql!(
        "SELECT customer_id, owed FROM accounts WHERE owed > 0 ORDER BY owed DESC, customer_id LIMIT $1",
        most
    );
    Ok((total.unwrap_or(0), connection.all(largest, |row| Ok((row.take()?, row.take()?))).await?))
}
