//! Every billing rule of Paystile. No I/O and no clock: time is an argument.
//!
//! [`decide`] turns a [`Command`] into [`Changes`]; a store saves them, and [`Account::apply`] folds them in.

mod account;
mod calendar;
mod cap;
mod check;
mod credits;
mod decide;
mod grpc;
mod idempotency;
mod invite;
mod last_event;
mod later_charge;
mod moment;
mod money;
mod outcome;
mod pricing;
mod reversal;
mod select;
mod terms;

pub use account::{
    Account, GrantKind, Movement, NewGrant, OpenGrant, PaidFor, Renewals, Repayment, RepaymentKind, Standing,
};
pub use calendar::{Calendar, Period};
pub use cap::{Cap, CapId, CapRenewal};
pub use check::{Admission, HeldUp, Hold, Holds, Quote, can_pay, check_and_hold};
pub use credits::{Credits, InvalidCredits};
pub use decide::{Changes, Command, Event, Refund, Refusal, decide};
pub use grpc::GrpcStatus;
pub use idempotency::{IdempotencyKey, InvalidIdempotencyKey};
pub use invite::{InvalidInviteCode, InviteCode};
pub use last_event::LastEvent;
pub use later_charge::hold_later_charge;
pub use moment::{Day, Moment};
pub use money::{CreditValue, Currency, Money};
pub use outcome::{ChargeOn, Effect, Ending, InvalidChargeOn, Outcome, Seen, Verdict, status_range};
pub use pricing::{
    BYTES_PER_TOKEN, Contract, Cost, Format, InvalidContract, InvalidTariff, Limits, Measure, Measurement,
    OnHangup, Price, Side, SocketRate, SocketUse, Tariff, TextSeen, TokenRates, Unit, UnitCount, Unpriceable,
    Work,
};
pub use reversal::{Purchase, Reversed, Share, reverse};
pub use select::{
    Condition, Doubt, Expected, Field, Pointer, RequestFacts, Selector, Shortlist, Text, Unclear, Value,
    choose,
};
pub use terms::{Allowance, OnUpgrade, Overdraft, Terms};

/// Declares an enum whose variants have fixed names in the API and the database.
// A name is a `tt`, since utoipa overlooks a `rename` that comes as a `literal`.
#[macro_export]
macro_rules! named_enum {
    ($(#[$meta:meta])* $name:ident { $($(#[$variant_meta:meta])* $variant:ident = $text:tt),+ $(,)? }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
        pub enum $name {
            $($(#[$variant_meta])* #[serde(rename = $text)] $variant),+
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $text),+
                }
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                match text {
                    $($text => Ok(Self::$variant),)+
                    _ => Err(format!("must be one of {}", [$($text),+].join(", "))),
                }
            }
        }
    };
}
