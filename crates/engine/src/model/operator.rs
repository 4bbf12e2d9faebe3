use paystile_ledger::Moment;
use serde::Serialize;
use utoipa::ToSchema;

use super::{OperatorId, Role};

/// A member of the seller's staff, or a program of theirs.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Operator {
    #[schema(value_type = String)]
    pub id: OperatorId,
    pub name: String,
    pub role: Role,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Moment,
}

impl Operator {
    pub const ROOT: &str = "root";

    pub(crate) fn new(id: OperatorId, name: String, role: Role) -> Self {
        Self { id, name, role, created_at: id.time() }
    }

    /// The holder of the admin token. It is not stored.
    pub fn root() -> Self {
        Self::new(OperatorId(0), Self::ROOT.to_owned(), Role::Admin)
    }

    pub(crate) fn stored_id(&self) -> Option<OperatorId> {
        Some(self.id).filter(|id| id.0 != 0)
    }
}
