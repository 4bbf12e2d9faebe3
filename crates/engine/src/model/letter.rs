//! Mail that waits in the outbox. A letter holds only ids and figures: its address, its text and the secret of its
//! link are added when it is sent, so that the outbox and its backups have none of them.

use paystile_ledger::{Credits, Event};
use serde::{Deserialize, Serialize};

use super::{CustomerId, Language, UserId};

/// The outbox's destination for letters.
pub const MAIL: &str = "mail";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Letter {
    Confirmation {
        signup: i64,
    },
    /// For users who have the same address.
    SignIn {
        users: Vec<(CustomerId, UserId)>,
        language: Language,
    },
    Invitation {
        customer: CustomerId,
        user: UserId,
    },
    /// It becomes a `Notice` for each reader.
    ToOwners {
        customer: CustomerId,
        notice: Notice,
    },
    /// With no user, it goes to the customer's contact address.
    Notice {
        customer: CustomerId,
        user: Option<UserId>,
        notice: Notice,
    },
}

/// News of an account.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Notice {
    BalanceLow {
        balance: Credits,
    },
    BalanceEmpty,
    LimitReached {
        credit_limit: Credits,
    },
    /// `paid` is an amount as Stripe counts it, and its currency.
    Payment {
        credits: Option<Credits>,
        paid: Option<(i64, String)>,
    },
}

impl Notice {
    pub(crate) fn of(event: &Event) -> Option<Self> {
        match *event {
            Event::Low { balance, .. } if !balance.is_zero() => Some(Self::BalanceLow { balance }),
            Event::Depleted => Some(Self::BalanceEmpty),
            Event::LimitReached { credit_limit, .. } => Some(Self::LimitReached { credit_limit }),
            Event::Low { .. } | Event::Granted { .. } => None,
        }
    }

    pub(crate) fn topic(&self) -> &'static str {
        match self {
            Self::BalanceLow { .. } => "mail.balance_low",
            Self::BalanceEmpty => "mail.balance_empty",
            Self::LimitReached { .. } => "mail.limit_reached",
            Self::Payment { .. } => "mail.payment",
        }
    }
}

impl Letter {
    pub fn topic(&self) -> &'static str {
        match self {
            Self::Confirmation { .. } => "mail.confirmation",
            Self::SignIn { .. } => "mail.sign_in",
            Self::Invitation { .. } => "mail.invitation",
            Self::ToOwners { notice, .. } | Self::Notice { notice, .. } => notice.topic(),
        }
    }

    pub fn customer(&self) -> Option<CustomerId> {
        match self {
            Self::Confirmation { .. } => None,
            Self::SignIn { users, .. } => users.first().map(|&(customer, _)| customer),
            Self::Invitation { customer, .. }
            | Self::ToOwners { customer, .. }
            | Self::Notice { customer, .. } => Some(*customer),
        }
    }
}
