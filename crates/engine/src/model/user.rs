use paystile_ledger::Moment;
use serde::Serialize;
use utoipa::ToSchema;

use super::{CustomerId, UserId};

paystile_ledger::named_enum! {
    #[derive(ToSchema)]
    Language { English = "en", Korean = "ko" }
}

paystile_ledger::named_enum! {
    #[derive(ToSchema)]
    UserRole { Owner = "owner", Developer = "developer" }
}

/// A person in a customer's team.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct User {
    #[schema(value_type = String)]
    pub id: UserId,
    #[schema(value_type = String)]
    pub customer_id: CustomerId,
    pub email: String,
    pub role: UserRole,
    /// Of their mail. It follows their last sign-in.
    pub language: Option<Language>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Moment,
    /// Null until they accept their invitation.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub accepted_at: Option<Moment>,
}

impl User {
    pub fn is_active_owner(&self) -> bool {
        self.role == UserRole::Owner && self.accepted_at.is_some()
    }
}
