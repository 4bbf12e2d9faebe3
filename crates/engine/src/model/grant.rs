use paystile_ledger::{Credits, GrantKind, Moment};
use serde::Serialize;
use utoipa::ToSchema;

use super::{CustomerId, GrantId};

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Grant {
    #[schema(value_type = String)]
    pub id: GrantId,
    #[schema(value_type = String)]
    pub customer_id: CustomerId,
    pub kind: GrantKind,
    #[schema(value_type = u64)]
    pub credits: Credits,
    #[schema(value_type = u64)]
    pub remaining: Credits,
    pub reason: Option<String>,
    pub reference: Option<String>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Moment,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expires_at: Option<Moment>,
    /// What was left when it expired or was deleted.
    #[schema(value_type = u64)]
    pub expired: Credits,
}
