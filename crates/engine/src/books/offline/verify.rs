use crate::books::local::journal::{self, Unflushed};
use crate::model::{Database, Flows, StoreError};
use crate::store::sums::{self, Sums};
use crate::store::{Connection, Postgres, meta, migrate, partitions, sqlite};

pub struct Verification {
    pub customers: u64,
    pub differences: Vec<String>,
}

impl Verification {
    pub(super) async fn of(connection: &mut Connection) -> Result<Self, StoreError> {
        Ok(Self::of_sums(&sums::of_every_account(connection).await?))
    }

    fn of_sums(accounts: &[Sums]) -> Self {
        Self {
            customers: accounts.len() as u64,
            differences: accounts.iter().flat_map(differences).collect(),
        }
    }
}

/// Opens a database that a gateway may be serving from. With the journal's records, it has every call that was
/// settled before now.
pub(super) async fn inspect(database: &Database) -> Result<(Connection, Unflushed), StoreError> {
    let mut connection = match database {
        Database::Sqlite(path) => sqlite::inspect(path)?,
        Database::Postgres(url) => Postgres::open_to_read(url).await?.connect().await?.without_timeout(),
    };
    migrate::require_current(&mut connection).await?;
    let unflushed = match database {
        Database::Sqlite(path) => Unflushed::read(path, &mut connection).await?,
        Database::Postgres(_) => Unflushed::default(),
    };
    Ok((connection, unflushed))
}

/// Recomputes every balance from the books. It only reads, so a gateway may be serving meanwhile.
pub async fn verify(database: &Database) -> Result<Verification, StoreError> {
    let (mut connection, unflushed) = inspect(database).await?;
    connection.begin_reading().await?;
    partitions::keep_all(&mut connection).await?;
    let flushed = meta::journal_mark(&mut connection).await?.position;
    let mut accounts = sums::of_every_account(&mut connection).await?;
    connection.commit().await?;
    for record in journal::entries(unflushed.after(flushed)) {
        let (_, entry) = record?;
        let customer = entry.row.customer_id;
        let place = accounts.binary_search_by_key(&customer, |sums| sums.customer).map_err(|_| {
            StoreError::Other(format!("the journal has a call by {customer}, who is not in the database"))
        })?;
        accounts[place].add(&entry);
    }
    Ok(Verification::of_sums(&accounts))
}

fn differences(sums: &Sums) -> Vec<String> {
    let Sums { customer, balance, owed, left_in_grants, unearned_in_grants, charged_on_rows, flows, .. } =
        *sums;
    let Flows {
        borrowed,
        charged: charged_by_day,
        expired,
        repaid,
        sold,
        earned,
        expired_money,
        returned,
        ..
    } = flows;
    let mut found = Vec::new();
    if balance != flows.balance_change() || balance < 0 {
        let borrowed = if borrowed == 0 { String::new() } else { format!(" + borrowed {borrowed}") };
        found.push(format!(
            "{customer}: the balance is {balance}, but granted {}{borrowed} − charged {charged_by_day} − expired {expired} = {}",
            flows.granted.total(),
            flows.balance_change(),
        ));
    }
    if owed != flows.owed_change() || owed < 0 {
        found.push(format!(
            "{customer}: it owes {owed}, but borrowed {borrowed} − repaid {repaid} = {}",
            flows.owed_change()
        ));
    }
    if unearned_in_grants != flows.money_change() {
        found.push(format!(
            "{customer}: its grants have {unearned_in_grants} unearned, but sold {sold} − earned {earned} − expired {expired_money} − returned {returned} = {}",
            flows.money_change(),
        ));
    }
    if left_in_grants != balance {
        found
            .push(format!("{customer}: the balance is {balance}, but its grants have {left_in_grants} left"));
    }
    if sums.grants_out_of_range > 0 {
        found.push(format!(
            "{customer}: a grant has less than nothing left, more than it gave, or money but no credits"
        ));
    }
    if charged_on_rows != charged_by_day {
        found.push(format!(
            "{customer}: the daily totals charge {charged_by_day}, but the usage rows charge {charged_on_rows}"
        ));
    }
    found
}
