use crate::Database;
use crate::store::audit::{self, Books};
use crate::store::{Connection, Store, StoreError};

pub struct Audit {
    pub customers: u64,
    pub differences: Vec<String>,
}

impl Audit {
    fn of(books: &[Books]) -> Self {
        Self { customers: books.len() as u64, differences: books.iter().flat_map(differences).collect() }
    }
}

/// Recomputes every balance from the books. It only reads, so a gateway may be serving meanwhile.
pub async fn verify(database: &Database) -> Result<Audit, StoreError> {
    Ok(Audit::of(&audit::books_with_journal(Store::inspect(database).await?).await?))
}

pub(super) async fn audit_of(connection: &mut Connection) -> Result<Audit, StoreError> {
    Ok(Audit::of(&audit::books(connection).await?))
}

fn differences(books: &Books) -> Vec<String> {
    let Books {
        customer, balance, granted, expired, left_in_grants, charged_by_day, charged_on_rows, ..
    } = *books;
    let expected = i128::from(granted) - i128::from(charged_by_day) - i128::from(expired);
    let mut found = Vec::new();
    if i128::from(balance) != expected || balance < 0 {
        found.push(format!(
            "{customer}: the balance is {balance}, but granted {granted} − charged {charged_by_day} − expired {expired} = {expected}"
        ));
    }
    if left_in_grants != balance {
        found
            .push(format!("{customer}: the balance is {balance}, but its grants have {left_in_grants} left"));
    }
    if books.grants_out_of_range > 0 {
        found.push(format!("{customer}: a grant has less than nothing left, or more than it gave"));
    }
    if charged_on_rows != charged_by_day {
        found.push(format!(
            "{customer}: the daily totals charge {charged_by_day}, but the usage rows charge {charged_on_rows}"
        ));
    }
    found
}
