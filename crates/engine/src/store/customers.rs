use std::collections::{BTreeSet, HashMap};

use paystile_ledger::{Credits, InviteCode};
use unicode_normalization::UnicodeNormalization;

use super::sql::{Bulk, INT, Sql, TEXT, sql, values};
use super::value::{Json, Row, Value};
use super::{Connection, StoreError};
use crate::model::{Customer, CustomerFilter, CustomerId, IndexDocument};

const COLUMNS: &[(&str, &str)] = &[
    ("id", INT),
    ("name", TEXT),
    ("email", TEXT),
    ("external_id", TEXT),
    ("plan", TEXT),
    ("invite_code", TEXT),
    ("status", TEXT),
    ("created_at", INT),
    ("email_folded", TEXT),
    ("search_text", TEXT),
    ("prices", TEXT),
    ("base_plan", TEXT),
];

static INSERT: Bulk = Bulk { text: "INSERT INTO customers {rows}", columns: COLUMNS };
static OPEN_ACCOUNTS: Bulk = Bulk { text: "INSERT INTO accounts {rows}", columns: &[("customer_id", INT)] };
static UPDATE: Bulk = Bulk {
    text: "UPDATE customers SET name = @name, email = @email, external_id = @external_id, plan = @plan,
           invite_code = @invite_code, status = @status, email_folded = @email_folded, search_text = @search_text,
           prices = @prices, base_plan = @base_plan {from} WHERE customers.id = @id",
    columns: COLUMNS,
};
static SET_SEARCH_TEXT: Bulk = Bulk {
    text: "UPDATE customers SET search_text = @search_text {from} WHERE customers.id = @id",
    columns: &[("id", INT), ("search_text", TEXT)],
};

const FIELDS: &str =
    "id, name, email, external_id, plan, invite_code, status, created_at, prices, base_plan, erased_at";

/// Makes text compare equal whatever its letter case or Unicode form. SQLite can fold only ASCII.
pub fn fold(text: &str) -> String {
    text.nfkc().flat_map(char::to_uppercase).flat_map(char::to_lowercase).nfc().collect()
}

/// Also drops accents. Other marks, such as kana voicing and Indic vowels, tell letters apart and stay.
///
/// A change here needs a migration that calls [`refold`], and a new format of the search index.
fn fold_for_search(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    for letter in fold(text).nfd() {
        match letter {
            '\u{300}'..='\u{36f}' => {}
            // Unicode does not take these apart.
            'đ' => plain.push('d'),
            'ħ' => plain.push('h'),
            'ł' => plain.push('l'),
            'ø' => plain.push('o'),
            'æ' => plain.push_str("ae"),
            'œ' => plain.push_str("oe"),
            _ => plain.push(letter),
        }
    }
    // Puts Korean syllables together again, or 서우 would find 서울.
    plain.nfc().collect()
}

fn search_text(name: &str, email: Option<&str>) -> String {
    fold_for_search(&format!("{name}\n{}", email.unwrap_or_default()))
}

/// A customer matches `text` if each of these is somewhere in their `search_text`.
pub fn search_words(text: &str) -> BTreeSet<String> {
    fold_for_search(text).split_whitespace().map(str::to_owned).collect()
}

fn row_of(customer: &Customer) -> [Value<'_>; 12] {
    let email = customer.email.as_deref();
    values![
        customer.id,
        customer.name.as_str(),
        email,
        customer.external_id.as_deref(),
        customer.plan.as_str(),
        customer.invite_code.as_deref(),
        customer.status,
        customer.created_at,
        email.map(fold),
        search_text(&customer.name, email),
        customer.prices.as_ref().map(Json),
        customer.base_plan.as_deref(),
    ]
}

/// Its standing is the ledger's to fill in.
fn read(row: &mut Row) -> Result<Customer, StoreError> {
    Ok(Customer {
        id: row.take()?,
        name: row.take()?,
        email: row.take()?,
        external_id: row.take()?,
        plan: row.take()?,
        invite_code: row.take()?,
        status: row.take()?,
        created_at: row.take()?,
        prices: row.take::<Option<Json<_>>>()?.map(|prices| prices.0),
        base_plan: row.take()?,
        erased_at: row.take()?,
        balance: Credits::ZERO,
        credit_limit: Credits::ZERO,
        owed: Credits::ZERO,
    })
}

pub async fn insert(connection: &mut Connection, customers: &[Customer]) -> Result<(), StoreError> {
    let accounts = OPEN_ACCOUNTS.of(customers.iter().map(|customer| values![customer.id]));
    connection.pipeline(vec![INSERT.of(customers.iter().map(row_of)), accounts]).await.map(drop)
}

pub async fn update(connection: &mut Connection, customer: &Customer) -> Result<(), StoreError> {
    connection.execute(UPDATE.of([row_of(customer)])).await
}

/// Rewrites each `search_text` that an earlier version folded in another way.
pub(super) async fn refold(connection: &mut Connection) -> Result<(), StoreError> {
    const AT_A_TIME: usize = 1000;
    let read = |row: &mut Row| {
        let (id, stored): (CustomerId, String) = (row.take()?, row.take()?);
        let text = search_text(&row.take::<String>()?, row.take::<Option<String>>()?.as_deref());
        Ok((id, (text != stored).then_some(text)))
    };
    let mut before = None;
    loop {
        let mut query =
            Sql::new("SELECT id, search_text, name, email FROM customers WHERE erased_at IS NULL");
        query.and("id < ?", before).bind(" ORDER BY id DESC LIMIT ?", AT_A_TIME);
        let rows = connection.all(query, read).await?;
        let Some(&(last, _)) = rows.last() else { return Ok(()) };
        before = Some(last);
        let changed = rows.into_iter().filter_map(|(id, text)| Some(values![id, text?]));
        connection.execute(SET_SEARCH_TEXT.of(changed)).await?;
    }
}

pub async fn get(connection: &mut Connection, id: CustomerId) -> Result<Option<Customer>, StoreError> {
    connection.first(sql!(format!("SELECT {FIELDS} FROM customers WHERE id = $1"), id), read).await
}

/// `among` confines the search to those customers.
pub async fn search(
    connection: &mut Connection,
    filter: &CustomerFilter,
    among: Option<&[CustomerId]>,
    before: Option<CustomerId>,
    limit: usize,
) -> Result<Vec<Customer>, StoreError> {
    let mut query = Sql::new(format!("SELECT {FIELDS} FROM customers WHERE erased_at IS NULL"));
    if let Some(text) = filter.q.as_deref().map(str::trim) {
        query.push(" AND (TRUE");
        for word in search_words(text) {
            let literal =
                word.replace('!', "!!").replace('%', "!%").replace('_', "!_").replace('\0', "\u{fffd}");
            query.bind(" AND search_text LIKE ? ESCAPE '!'", format!("%{literal}%"));
        }
        query.bind(" OR invite_code = ?)", text);
    }
    query.and("plan = ?", filter.plan.as_deref()).and("external_id = ?", filter.external_id.as_deref());
    query.and("id = ANY(?)", among.map(|ids| Value::list(ids.iter().copied())));
    query.and("id < ?", before).bind(" ORDER BY id DESC LIMIT ?", limit);
    connection.all(query, read).await
}

/// With the erased ones, newest first.
pub async fn all(
    connection: &mut Connection,
    before: Option<CustomerId>,
    limit: usize,
) -> Result<Vec<Customer>, StoreError> {
    let mut query = Sql::new(format!("SELECT {FIELDS} FROM customers WHERE TRUE"));
    query.and("id < ?", before).bind(" ORDER BY id DESC LIMIT ?", limit);
    connection.all(query, read).await
}

/// Newest first.
pub async fn ids(
    connection: &mut Connection,
    before: Option<CustomerId>,
    limit: usize,
) -> Result<Vec<CustomerId>, StoreError> {
    let mut query = Sql::new("SELECT id FROM customers WHERE TRUE");
    query.and("id < ?", before).bind(" ORDER BY id DESC LIMIT ?", limit);
    connection.all(query, Row::take).await
}

/// One statement, so that each version belongs to the details beside it.
pub async fn documents(
    connection: &mut Connection,
    ids: &[CustomerId],
) -> Result<Vec<IndexDocument>, StoreError> {
    let text = format!(
        "SELECT {FIELDS}, version, search_text FROM customers JOIN accounts ON customer_id = id WHERE id = ANY($1)"
    );
    let read = |row: &mut Row| {
        Ok(IndexDocument { customer: read(row)?, version: row.take()?, search_text: row.take()? })
    };
    connection.all(sql!(text, Value::list(ids.iter().copied())), read).await
}

/// With those that a change of subscription could move a customer to.
pub async fn plans_in_use(connection: &mut Connection) -> Result<Vec<String>, StoreError> {
    let text = "SELECT DISTINCT plan FROM customers WHERE plan <> ''
        UNION SELECT base_plan FROM customers WHERE base_plan IS NOT NULL
        UNION SELECT plan FROM subscriptions
            WHERE customer_id IS NOT NULL AND status NOT IN ('canceled', 'incomplete_expired')
            AND customer_id NOT IN (SELECT id FROM customers WHERE erased_at IS NOT NULL)";
    connection.all(Sql::new(text), Row::take).await
}

/// Waits for other nodes' unfinished changes to customers, or fails with [`StoreError::Locked`].
pub async fn await_changes(connection: &mut Connection) -> Result<(), StoreError> {
    if connection.is_sqlite() {
        return Ok(());
    }
    let lock = ["BEGIN", "SET LOCAL lock_timeout = '1s'", "LOCK TABLE customers IN SHARE MODE", "COMMIT"];
    connection.pipeline(lock.map(Sql::new).into()).await.map(drop)
}

/// What no two customers share.
#[derive(Clone, Copy)]
pub enum Unique {
    /// Folded.
    Email,
    ExternalId,
    InviteCode,
    /// In hexadecimal.
    KeyHash,
}

impl Unique {
    /// The error that the database gives for a second one.
    pub fn conflict(self) -> StoreError {
        let (table, column) = self.place();
        StoreError::Conflict(format!("{table}_{column}_key"))
    }

    fn place(self) -> (&'static str, &'static str) {
        match self {
            Self::Email => ("customers", "email_folded"),
            Self::ExternalId => ("customers", "external_id"),
            Self::InviteCode => ("customers", "invite_code"),
            Self::KeyHash => ("keys", "hash"),
        }
    }
}

/// Those of `values` that are stored already.
pub async fn taken(
    connection: &mut Connection,
    unique: Unique,
    values: &[String],
) -> Result<Vec<String>, StoreError> {
    let (table, column) = unique.place();
    let text = match unique {
        Unique::KeyHash if connection.is_sqlite() => {
            "SELECT value FROM json_each($1) WHERE EXISTS (SELECT 1 FROM keys WHERE hash = unhex(value))"
                .to_owned()
        }
        Unique::KeyHash => "SELECT encode(hash, 'hex') FROM keys
            WHERE hash = ANY(ARRAY(SELECT decode(given, 'hex') FROM unnest($1::text[]) AS given))"
            .to_owned(),
        _ => format!("SELECT {column} FROM {table} WHERE {column} = ANY($1)"),
    };
    connection.all(sql!(text, Value::list(values.iter().map(String::as_str))), Row::take).await
}

pub async fn plan_of_invite(
    connection: &mut Connection,
    code: InviteCode,
) -> Result<Option<String>, StoreError> {
    connection.value(sql!("SELECT plan FROM customers WHERE invite_code = $1", code.as_str())).await
}

pub async fn names(
    connection: &mut Connection,
    ids: Vec<CustomerId>,
) -> Result<HashMap<CustomerId, String>, StoreError> {
    let query = sql!("SELECT id, name FROM customers WHERE id = ANY($1)", Value::list(ids));
    connection.all(query, |row| Ok((row.take()?, row.take()?))).await.map(HashMap::from_iter)
}
