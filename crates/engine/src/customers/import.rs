//! Many customers and their keys, all or none.

use foldhash::{HashMap, HashSet};
use http::StatusCode;
use paystile_ledger::Credits;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::watch;
use utoipa::ToSchema;

use super::{CustomerChange, Customers, NewCustomer, describe_customer, free_invite_codes};
use crate::books::Books;
use crate::keys::{NewKey, describe_key};
use crate::model::{Action, Actor, Code, Customer, Key, KeyHash, Problem, Rules};
use crate::store::customers::{self, Unique};
use crate::store::keys;

const MOST_ROWS: usize = 200_000;
const FAULTS_SHOWN: usize = 20;
/// Few enough that no round trip, and no pause between two, comes near PostgreSQL's time limits.
const ROWS_A_STEP: usize = 1000;
const UNIQUE: [Unique; 4] = [Unique::Email, Unique::ExternalId, Unique::InviteCode, Unique::KeyHash];

#[derive(Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Import {
    /// At most 200,000.
    pub customers: Vec<ImportRow>,
    /// Does everything but keep the result.
    #[serde(default)]
    pub dry_run: bool,
}

/// The fields of a new customer, and at most one key to adopt.
#[derive(Default, Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ImportRow {
    /// What errors call this row. By default its position, from 1.
    pub line: Option<usize>,
    #[schema(min_length = 1, max_length = 200)]
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(min_length = 1, max_length = 254)]
    pub email: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(min_length = 1, max_length = 255)]
    pub external_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub invite_code: Option<String>,
    #[schema(value_type = Option<u64>, maximum = 9_007_199_254_740_991_u64)]
    pub credits: Option<Credits>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_sha256: Option<String>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Imported {
    pub customers: usize,
    pub keys: usize,
    pub dry_run: bool,
}

/// A row whose fields are valid.
struct ValidRow {
    line: usize,
    customer: Customer,
    wants_auto_code: bool,
    credits: Credits,
    key: Option<(Key, KeyHash)>,
}

impl ValidRow {
    fn value(&self, unique: Unique) -> Option<String> {
        match unique {
            Unique::Email => self.customer.email.as_deref().map(customers::fold),
            Unique::ExternalId => self.customer.external_id.clone(),
            Unique::InviteCode => self.customer.invite_code.clone(),
            Unique::KeyHash => self.key.as_ref().map(|(_, hash)| hex::encode(hash.0)),
        }
    }
}

/// What is wrong, and on which line.
type RowError = (usize, Problem);

impl Customers<'_> {
    /// `written` hears how many rows are written so far.
    pub async fn import(self, import: Import, written: watch::Sender<usize>) -> Result<Imported, Problem> {
        let Import { customers: rows, dry_run } = import;
        if rows.len() > MOST_ROWS {
            let detail = format!("One import takes at most {MOST_ROWS} customers. Split the list.");
            return Err(Problem::new(Code::TooLarge, detail));
        }
        self.0
            .write(|books, actor| async move {
                let _plans_stay = books.plan_lock.read().await;
                let (valid_rows, mut faults) = describe_rows(&books, rows).await;
                faults.extend(clashes_with_stored(&books, &valid_rows).await?);
                refuse(faults)?;
                if let Err(problem) = write_rows(&books, &actor, &valid_rows, dry_run, &written).await {
                    // Another request may have taken a value since the check.
                    if problem.code().status() == StatusCode::CONFLICT {
                        refuse(clashes_with_stored(&books, &valid_rows).await?)?;
                    }
                    return Err(problem);
                }
                let keys = valid_rows.iter().filter(|row| row.key.is_some()).count();
                Ok(Imported { customers: valid_rows.len(), keys, dry_run })
            })
            .await
    }
}

fn describe_row(books: &Books, line: usize, row: ImportRow) -> Result<ValidRow, Problem> {
    let ImportRow { line: _, name, email, external_id, plan, invite_code, credits, key, key_sha256 } = row;
    let plan = plan.map(|plan| as_in_config(plan, &books.rules.load()));
    let fields = CustomerChange::from(NewCustomer {
        name,
        email,
        external_id,
        plan,
        invite_code,
        credits,
        credit_limit: None,
    });
    let customer = describe_customer(books, &fields)?;
    let (key, adopted) = describe_key(books, customer.id, NewKey { key, key_sha256, ..NewKey::default() })?;
    Ok(ValidRow {
        line,
        customer,
        wants_auto_code: fields.wants_auto_code(),
        credits: credits.unwrap_or_default(),
        key: adopted.map(|hash| (key, hash)),
    })
}

/// The config's spelling of a plan, if letter case is all that differs and only one plan fits.
fn as_in_config(plan: String, rules: &Rules) -> String {
    let mut alike = rules.plans.keys().filter(|known| known.eq_ignore_ascii_case(&plan));
    match (alike.next(), alike.next()) {
        (Some(only), None) => only.clone(),
        _ => plan,
    }
}

async fn describe_rows(books: &Books, rows: Vec<ImportRow>) -> (Vec<ValidRow>, Vec<RowError>) {
    let (mut valid_rows, mut faults) = (Vec::with_capacity(rows.len()), Vec::new());
    let mut first_lines = UNIQUE.map(|unique| (unique, HashMap::default()));
    for (position, row) in (1..).zip(rows) {
        let line = row.line.unwrap_or(position);
        match describe_row(books, line, row) {
            Ok(valid_row) => {
                for (unique, lines) in &mut first_lines {
                    if let Some(other) = valid_row.value(*unique).and_then(|value| lines.insert(value, line))
                    {
                        faults.push((line, repeated(*unique, other)));
                    }
                }
                valid_rows.push(valid_row);
            }
            Err(problem) => faults.push((line, problem)),
        }
        // On PostgreSQL, this thread also stores the charges.
        if position % 100 == 0 {
            tokio::task::yield_now().await;
        }
    }
    (valid_rows, faults)
}

async fn clashes_with_stored(books: &Books, valid_rows: &[ValidRow]) -> Result<Vec<RowError>, Problem> {
    let mut connection = books.reader().await?.for_reports();
    let mut faults = Vec::new();
    for step in valid_rows.chunks(ROWS_A_STEP) {
        for unique in UNIQUE {
            let (lines, values): (Vec<_>, Vec<_>) =
                step.iter().filter_map(|row| Some((row.line, row.value(unique)?))).unzip();
            let taken = HashSet::from_iter(customers::taken(&mut connection, unique, &values).await?);
            let clashes = lines.into_iter().zip(values).filter(|(_, value)| taken.contains(value));
            faults.extend(clashes.map(|(line, _)| (line, unique.conflict().into())));
        }
    }
    Ok(faults)
}

async fn write_rows(
    books: &Books,
    actor: &Actor,
    valid_rows: &[ValidRow],
    dry_run: bool,
    written: &watch::Sender<usize>,
) -> Result<(), Problem> {
    let wanted = valid_rows.iter().filter(|row| row.wants_auto_code).count();
    let spoken_for = valid_rows.iter().filter_map(|row| row.value(Unique::InviteCode)).collect();
    let mut transaction = books.transact(actor, &[]).await?;
    transaction.connection.expect_growth().await?;
    let mut free_codes = free_invite_codes(books, &mut transaction.connection, wanted, spoken_for).await?;
    for step in valid_rows.chunks(ROWS_A_STEP) {
        let (mut new_customers, mut new_keys) = (Vec::new(), Vec::new());
        for row in step {
            let mut customer = row.customer.clone();
            if row.wants_auto_code {
                customer.invite_code = free_codes.pop();
            }
            if let Err(problem) = transaction.open_with(&customer, row.credits) {
                return refuse(vec![(row.line, problem)]);
            }
            new_customers.push(customer);
            new_keys.extend(row.key.clone());
        }
        customers::insert(&mut transaction.connection, &new_customers).await?;
        keys::insert(&mut transaction.connection, &new_keys).await?;
        transaction.save_opened().await?;
        written.send_modify(|rows| *rows += step.len());
    }
    if !dry_run {
        let ids = |row: Option<&ValidRow>| row.map(|row| row.customer.id);
        let new = json!({
            "customers": valid_rows.len(),
            "first_id": ids(valid_rows.first()),
            "last_id": ids(valid_rows.last()),
            "keys": valid_rows.iter().filter(|row| row.key.is_some()).count(),
            "credits": valid_rows.iter().fold(Credits::ZERO, |sum, row| sum.saturating_add(row.credits)),
        });
        transaction.record(Action::ImportCustomers, None, json!({"new": new}));
        transaction.commit().await?;
    }
    Ok(())
}

fn repeated(unique: Unique, other_line: usize) -> Problem {
    let taken = Problem::from(unique.conflict());
    let field = taken.field().unwrap_or_default();
    let detail =
        format!("`{field}` is the same as on line {other_line}, and no two customers can share one.");
    Problem::new(taken.code(), detail).with("field", field)
}

/// Fails if there is a fault: with the first one's code, and the first few in `errors`.
fn refuse(mut faults: Vec<RowError>) -> Result<(), Problem> {
    faults.sort_by_key(|(line, _)| *line);
    let Some((line, first)) = faults.first() else { return Ok(()) };
    let errors = faults.iter().take(FAULTS_SHOWN).map(|(line, problem)| {
        json!({"line": line, "field": problem.field(), "code": problem.code().as_str(), "detail": problem.to_string()})
    });
    Err(Problem::new(first.code(), format!("Nothing was imported. Line {line}: {first}"))
        .with("field", first.field())
        .with("errors", errors.collect::<Value>())
        .with("error_count", faults.len()))
}
