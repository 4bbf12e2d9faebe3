use paystile_ledger::Moment;
use serde::Serialize;
use serde_json::{Map, Value, json};
use utoipa::ToSchema;

use super::{Action, AuditId, CustomerId};

paystile_ledger::named_enum! {
    #[derive(ToSchema)]
    ActorKind {
        Operator = "operator",
        User = "user",
        /// Someone who signed in to the portal with an API key.
        Key = "key",
        /// Someone who signed in with a link that an operator made.
        Customer = "customer",
        Stripe = "stripe",
    }
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct AuditActor {
    pub kind: ActorKind,
    pub id: String,
    /// As it was at the time. Null for a key without one, and after its customer is erased.
    pub name: Option<String>,
}

/// One change, and who made it.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct AuditRow {
    #[schema(value_type = String)]
    pub id: AuditId,
    #[schema(value_type = String, format = DateTime)]
    pub time: Moment,
    pub actor: AuditActor,
    pub action: Action,
    #[schema(value_type = Option<String>)]
    pub customer_id: Option<CustomerId>,
    /// The `id` of what changed, with its `old` and `new` values. Empty after the customer is erased.
    #[schema(value_type = Object)]
    pub details: Value,
}

#[derive(Clone, Debug, Default)]
pub struct AuditFilter {
    /// An id or a name.
    pub actor: Option<String>,
    pub customer: Option<String>,
    pub action: Option<Action>,
    pub from: Option<Moment>,
    /// Exclusive.
    pub to: Option<Moment>,
}

/// The details of a row about something new. Fields that are null are left out.
pub(crate) fn created(new: impl Serialize) -> Value {
    let mut new = fields(new);
    new.retain(|_, value| !value.is_null());
    json!({"id": new.remove("id"), "new": new})
}

pub(crate) fn removed(old: impl Serialize) -> Value {
    let mut old = fields(old);
    json!({"id": old.remove("id"), "old": old})
}

/// The fields that differ. `None` if nothing changed.
pub(crate) fn changed<T: Serialize>(old: &T, new: &T) -> Option<Value> {
    let (mut old, mut new) = (fields(old), fields(new));
    let id = new.get("id").cloned();
    new.retain(|name, value| old.get(name) != Some(value));
    old.retain(|name, _| new.contains_key(name));
    (!new.is_empty()).then(|| json!({"id": id, "old": old, "new": new}))
}

fn fields(of: impl Serialize) -> Map<String, Value> {
    if let Value::Object(fields) = json!(of) { fields } else { Map::new() }
}
