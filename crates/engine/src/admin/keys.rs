use paystile_ledger::Moment;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{customers, text};
use crate::directory::KeyHash;
use crate::store::keys;
use crate::{Code, CustomerId, Engine, KeyId, Page, Paging, Problem, StoreError};

const MOST_LIVE_KEYS: usize = 1000;
const SHOWN_PREFIX: usize = 10;

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Key {
    #[schema(value_type = String)]
    pub id: KeyId,
    #[schema(value_type = String)]
    pub customer_id: CustomerId,
    pub name: Option<String>,
    /// The key's first characters, to tell it from others.
    pub prefix: Option<String>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Moment,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub revoked_at: Option<Moment>,
}

#[derive(Serialize, ToSchema)]
pub struct IssuedKey {
    #[serde(flatten)]
    pub details: Key,
    /// Shown this once: only its hash is stored.
    pub key: Option<String>,
}

#[derive(Clone, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewKey {
    pub name: Option<String>,
}

fn new_secret() -> Result<String, StoreError> {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes).map_err(|error| StoreError::Other(error.to_string()))?;
    Ok(format!("psk_{}", hex::encode(bytes)))
}

impl Engine {
    pub async fn issue_key(&self, customer: CustomerId, new: NewKey) -> Result<IssuedKey, Problem> {
        let name = text::optional_line("name", new.name.as_deref(), 200)?;
        let secret = new_secret()?;
        self.run(|core| async move {
            let mut transaction = core.transact(&[customer]).await?;
            transaction.account(customer)?;
            if keys::count_live(&mut transaction.connection, customer).await? >= MOST_LIVE_KEYS {
                let detail = format!("A customer can have {MOST_LIVE_KEYS} keys. Revoke one first.");
                return Err(Problem::new(Code::Conflict, detail));
            }
            let details = Key {
                id: KeyId(core.new_record_id()),
                customer_id: customer,
                name,
                prefix: secret.get(..SHOWN_PREFIX).map(str::to_owned),
                created_at: transaction.now,
                revoked_at: None,
            };
            keys::insert(&mut transaction.connection, &[(details.clone(), KeyHash::of(secret.as_bytes()))])
                .await?;
            transaction.touch(customer);
            transaction.commit().await?;
            Ok(IssuedKey { details, key: Some(secret) })
        })
        .await
    }

    pub async fn key(&self, id: KeyId) -> Result<Key, Problem> {
        self.run(|core| async move {
            keys::get(&mut core.store.read().await?, id).await?.ok_or_else(|| Problem::not_found("key"))
        })
        .await
    }

    pub async fn keys(&self, customer: CustomerId, paging: Paging) -> Result<Page<Key>, Problem> {
        let before = paging.after()?;
        self.run(|core| async move {
            let mut connection = core.store.read().await?;
            customers::existing(&mut connection, customer).await?;
            Ok(paging
                .page(keys::list(&mut connection, customer, before, paging.rows_to_read()).await?, |key| {
                    key.id
                }))
        })
        .await
    }

    pub async fn revoke_key(&self, id: KeyId) -> Result<(), Problem> {
        let customer = self.key(id).await?.customer_id;
        self.run(|core| async move {
            let mut transaction = core.transact(&[customer]).await?;
            keys::revoke(&mut transaction.connection, id, transaction.now).await?;
            transaction.touch(customer);
            Ok(transaction.commit().await?)
        })
        .await
    }
}
