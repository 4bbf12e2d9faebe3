//! Who is signed in to the portal, and what they may do there.

use super::{Action, Code, Customer, Key, KeyId, Problem, User, UserId, UserRole};

#[derive(Clone)]
pub struct Visitor {
    pub customer: Customer,
    pub credential: Credential,
}

/// What a visitor signed in with.
#[derive(Clone)]
pub enum Credential {
    /// A link that was mailed to this user.
    User(User),
    Key(Key),
    /// A link that an operator made. It has an owner's rights.
    Link,
}

impl Visitor {
    /// An owner manages users and every key, and alone says which keys can manage.
    pub fn is_owner(&self) -> bool {
        match &self.credential {
            Credential::User(user) => user.role == UserRole::Owner,
            Credential::Key(_) => false,
            Credential::Link => true,
        }
    }

    pub fn may_create_keys(&self) -> bool {
        !matches!(&self.credential, Credential::Key(own) if !own.manages())
    }

    /// `action` is a change, a rotation or a revocation.
    pub fn may(&self, action: Action, key: &Key) -> bool {
        // Whoever holds a key that was rotated away must not get a fresh one by it, or undo its end.
        if key.customer_id != self.customer.id || (key.replaced_by.is_some() && action != Action::RevokeKey) {
            return false;
        }
        match &self.credential {
            // Its limits are shared along its rotations. The later keys are safe from an earlier one that leaked.
            Credential::Key(own) if own.first_id == key.first_id => {
                action != Action::ChangeKey && (key.id <= own.id || own.manages())
            }
            Credential::Key(own) => own.manages(),
            Credential::User(user) if user.role == UserRole::Developer => {
                // Without its limits, a key that can manage would reach every other key.
                key.made_by == Some(user.id) && !(key.can_manage && action == Action::ChangeKey)
            }
            Credential::User(_) | Credential::Link => true,
        }
    }

    pub fn signed_in_with(&self, key: KeyId) -> bool {
        matches!(&self.credential, Credential::Key(own) if own.id == key)
    }

    pub fn user(&self) -> Option<&User> {
        if let Credential::User(user) = &self.credential { Some(user) } else { None }
    }

    /// The user whose removal offers to revoke the keys that this visitor makes.
    pub(crate) fn maker(&self) -> Option<UserId> {
        match &self.credential {
            Credential::User(user) => Some(user.id),
            Credential::Key(own) => own.made_by,
            Credential::Link => None,
        }
    }

    pub fn require(&self, action: Action, key: &Key) -> Result<(), Problem> {
        match self.may(action, key) {
            true => Ok(()),
            false if key.customer_id != self.customer.id => Err(Problem::not_found("key")),
            false if self.may(Action::RevokeKey, key) && key.replaced_by.is_some() => {
                Err(Key::rotated(Code::Forbidden))
            }
            false => Err(Problem::forbidden("You may not change this key. Ask an owner of the account.")),
        }
    }

    pub fn require_owner(&self) -> Result<(), Problem> {
        if self.is_owner() {
            Ok(())
        } else {
            Err(Problem::forbidden("Only an owner of the account may do this."))
        }
    }
}
