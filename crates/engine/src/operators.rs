//! The seller's staff: their tokens, and their sessions on the console.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::access::Access;
use crate::keys::new_secret;
use crate::model::{Action, Code, KeyHash, Operator, OperatorId, Page, Paging, Problem, Role, audit, text};
use crate::people::{SESSION_LASTS, SignInSecret};
use crate::store::customers::fold;
use crate::store::operators;

const TOKEN_PREFIX: &str = "pso_";

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewOperator {
    /// The audit log shows it. No two operators have the same.
    #[schema(min_length = 1, max_length = 200)]
    pub name: String,
    pub role: Role,
}

#[derive(Serialize, ToSchema)]
pub struct IssuedOperator {
    #[serde(flatten)]
    pub operator: Operator,
    /// Shown this once: only its hash is stored.
    pub token: String,
}

#[derive(Clone, Copy)]
pub struct Operators<'a>(pub(crate) &'a Access);

impl Operators<'_> {
    pub async fn create(self, new: NewOperator) -> Result<IssuedOperator, Problem> {
        let name = text::line("name", &new.name, 200)?;
        if fold(&name) == Operator::ROOT {
            let detail = "The admin token has the name root. Choose another.";
            return Err(Problem::new(Code::Conflict, detail).with("field", "name"));
        }
        self.0
            .write(|books, actor| async move {
                let operator = Operator::new(OperatorId(books.new_record_id()), name, new.role);
                let token = new_secret(TOKEN_PREFIX)?;
                let mut transaction = books.transact(&actor, &[]).await?;
                operators::insert(&mut transaction.connection, &operator, KeyHash::of(token.as_bytes()))
                    .await?;
                transaction.record(Action::CreateOperator, None, audit::created(&operator));
                transaction.commit().await?;
                Ok(IssuedOperator { operator, token })
            })
            .await
    }

    /// Without root.
    pub async fn list(self, paging: Paging) -> Result<Page<Operator>, Problem> {
        let (before, limit) = (paging.after()?, paging.rows_to_read());
        let found =
            self.0.read(move |connection| Box::pin(operators::list(connection, before, limit))).await?;
        Ok(paging.page(found, |operator| operator.id))
    }

    /// Ends the operator's token and sessions.
    pub async fn remove(self, id: OperatorId) -> Result<Operator, Problem> {
        self.0
            .write(|books, actor| async move {
                let mut transaction = books.transact(&actor, &[]).await?;
                let removed = operators::delete(&mut transaction.connection, id).await?;
                let removed = removed.ok_or_else(|| Problem::not_found("operator"))?;
                transaction.record(Action::RemoveOperator, None, audit::removed(&removed));
                transaction.commit().await?;
                Ok(removed)
            })
            .await
    }

    /// It always asks the database, so that a removal counts at once on every node.
    pub async fn by_token(self, token: &[u8]) -> Result<Option<Operator>, Problem> {
        if !token.starts_with(TOKEN_PREFIX.as_bytes()) {
            return Ok(None);
        }
        let hash = KeyHash::of(token);
        self.0.read(move |connection| Box::pin(operators::by_token(connection, hash))).await
    }

    pub async fn open_session(self, operator: Operator) -> Result<SignInSecret, Problem> {
        let (secret, now) = (new_secret("pss_")?, self.0.books.now());
        let (hash, expires_at) = (KeyHash::of(secret.as_bytes()), now.plus(SESSION_LASTS));
        self.0
            .write(|books, actor| async move {
                let times = (now, expires_at);
                books
                    .change(&actor, async |connection| {
                        operators::insert_session(connection, hash, &operator, times).await
                    })
                    .await
            })
            .await?;
        Ok(SignInSecret { secret, expires_at })
    }

    pub async fn by_session(self, secret: &str) -> Result<Option<Operator>, Problem> {
        let (hash, now) = (KeyHash::of(secret.as_bytes()), self.0.books.now());
        self.0.read(move |connection| Box::pin(operators::by_session(connection, hash, now))).await
    }

    pub async fn end_session(self, secret: &str) -> Result<(), Problem> {
        let hash = KeyHash::of(secret.as_bytes());
        self.0
            .write_as_system(move |connection, _| Box::pin(operators::delete_session(connection, hash)))
            .await
    }
}
