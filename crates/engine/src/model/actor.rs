use std::sync::Arc;

use super::{Action, ActorKind, AuditActor, Credential, Operator, Problem, Visitor};

/// Who makes a change to the books. Every transaction is told.
#[derive(Clone)]
pub(crate) enum Actor {
    Operator(Arc<Operator>),
    Visitor(Arc<Visitor>),
    /// Someone who has not signed in to the portal.
    Anonymous,
    Stripe,
    /// Paystile itself: the charges of calls, expiry, deliveries and other background work.
    System,
}

impl Actor {
    /// For a request whose fields decide what it needs.
    pub fn require(&self, action: Action) -> Result<(), Problem> {
        match self {
            Self::Operator(operator) => operator.role.require(&[action]),
            _ => Err(Problem::forbidden("Only the API's operator may do this.")),
        }
    }

    pub fn visitor(&self) -> Option<&Visitor> {
        if let Self::Visitor(visitor) = self { Some(visitor) } else { None }
    }

    /// `None` for one whose changes are not recorded.
    pub fn in_audit_log(&self) -> Option<AuditActor> {
        let (kind, id, name) = match self {
            Self::Operator(operator) => {
                let id = operator.stored_id().map_or_else(|| Operator::ROOT.to_owned(), |id| id.to_string());
                (ActorKind::Operator, id, Some(operator.name.clone()))
            }
            Self::Visitor(visitor) => match &visitor.credential {
                Credential::User(user) => (ActorKind::User, user.id.to_string(), Some(user.email.clone())),
                Credential::Key(key) => (ActorKind::Key, key.id.to_string(), key.name.clone()),
                Credential::Link => (
                    ActorKind::Customer,
                    visitor.customer.id.to_string(),
                    Some(visitor.customer.name.clone()),
                ),
            },
            Self::Stripe => (ActorKind::Stripe, "stripe".to_owned(), Some("Stripe".to_owned())),
            Self::Anonymous | Self::System => return None,
        };
        Some(AuditActor { kind, id, name })
    }
}
