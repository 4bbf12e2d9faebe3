//! Values on their way into and out of either database. Every number is a 64-bit integer.

use std::borrow::Cow;

use compact_str::CompactString;
use paystile_ledger::{CapId, Credits, Day, GrantKind, Moment, Money, Outcome, Period, RepaymentKind};

use super::StoreError;
use crate::model::{
    Action, ActorKind, Attention, AuditId, ClaimState, CustomerId, CustomerStatus, DeliveryId,
    DeliveryStatus, KeyHash, KeyId, Language, OperatorId, PaymentId, PaymentKind, PaymentStatus,
    ReversalKind, ReversalStage, Role, SubscriptionStatus, UserId, UserRole,
};

#[derive(Clone, Debug, Default, Hash, PartialEq)]
pub(crate) enum Value<'a> {
    #[default]
    Null,
    Int(i64),
    Text(Cow<'a, str>),
    Blob(Cow<'a, [u8]>),
    /// For `= ANY($n)`.
    List(Vec<Value<'a>>),
}

impl<'a> Value<'a> {
    pub fn list<T: Into<Value<'a>>>(items: impl IntoIterator<Item = T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

/// One row of a result, read column by column.
pub(crate) struct Row(pub(super) std::vec::IntoIter<Value<'static>>);

impl Row {
    pub fn take<T: FromValue>(&mut self) -> Result<T, StoreError> {
        self.0.next().and_then(T::from_value).ok_or_else(|| {
            StoreError::Rejected(format!(
                "the database holds a value that is no {}",
                std::any::type_name::<T>()
            ))
        })
    }
}

pub(crate) trait FromValue: Sized {
    fn from_value(value: Value<'static>) -> Option<Self>;
}

macro_rules! stored_as_integer {
    ($($type:ty: $into:expr, $from:expr;)+) => {$(
        impl From<$type> for Value<'_> {
            fn from(value: $type) -> Self {
                Self::Int($into(value))
            }
        }

        impl FromValue for $type {
            fn from_value(value: Value<'static>) -> Option<Self> {
                if let Value::Int(integer) = value { $from(integer) } else { None }
            }
        }
    )+};
}

fn clamped(value: impl TryInto<i64>) -> i64 {
    value.try_into().unwrap_or(i64::MAX)
}

fn fitted<T: TryFrom<i64>>(value: i64) -> Option<T> {
    value.try_into().ok()
}

stored_as_integer! {
    i64: clamped, Some;
    u16: clamped, fitted;
    u32: clamped, fitted;
    u64: clamped, fitted;
    usize: clamped, fitted;
    bool: i64::from, |value| Some(value != 0);
    Credits: Credits::signed, fitted;
    Money: Money::signed, |value| Money::new(fitted(value)?).ok();
    Moment: |moment: Moment| moment.0, |value| Some(Moment(value));
    Day: |day: Day| day.0, |value| Some(Day(value));
    CustomerId: |id: CustomerId| id.0, |value| Some(CustomerId(value));
    CapId: |id: CapId| id.0, |value| Some(CapId(value));
    KeyId: |id: KeyId| id.0, |value| Some(KeyId(value));
    DeliveryId: |id: DeliveryId| id.0, |value| Some(DeliveryId(value));
    OperatorId: |id: OperatorId| id.0, |value| Some(OperatorId(value));
    UserId: |id: UserId| id.0, |value| Some(UserId(value));
    AuditId: |id: AuditId| id.0, |value| Some(AuditId(value));
    PaymentId: |id: PaymentId| id.0, |value| Some(PaymentId(value));
}

macro_rules! stored_by_name {
    ($($type:ty),+) => {$(
        impl From<$type> for Value<'_> {
            fn from(value: $type) -> Self {
                value.as_str().into()
            }
        }

        impl FromValue for $type {
            fn from_value(value: Value<'static>) -> Option<Self> {
                String::from_value(value)?.parse().ok()
            }
        }
    )+};
}

stored_by_name!(
    Outcome,
    Period,
    GrantKind,
    RepaymentKind,
    CustomerStatus,
    ClaimState,
    DeliveryStatus,
    PaymentStatus,
    PaymentKind,
    Attention,
    ReversalKind,
    ReversalStage,
    SubscriptionStatus,
    Action,
    ActorKind,
    Role,
    UserRole,
    Language
);

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Value<'_> {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl<'a> From<&'a [u8]> for Value<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Self::Blob(bytes.into())
    }
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl FromValue for String {
    fn from_value(value: Value<'static>) -> Option<Self> {
        if let Value::Text(text) = value { Some(text.into_owned()) } else { None }
    }
}

impl FromValue for CompactString {
    fn from_value(value: Value<'static>) -> Option<Self> {
        String::from_value(value).map(Self::new)
    }
}

impl FromValue for Vec<u8> {
    fn from_value(value: Value<'static>) -> Option<Self> {
        if let Value::Blob(bytes) = value { Some(bytes.into_owned()) } else { None }
    }
}

impl<T: FromValue> FromValue for Option<T> {
    fn from_value(value: Value<'static>) -> Option<Self> {
        if let Value::Null = value { Some(None) } else { T::from_value(value).map(Some) }
    }
}

/// A column of JSON text.
pub(crate) struct Json<T>(pub T);

impl<T: serde::Serialize> From<Json<T>> for Value<'_> {
    fn from(json: Json<T>) -> Self {
        serde_json::to_string(&json.0).ok().into()
    }
}

impl<T: serde::de::DeserializeOwned> FromValue for Json<T> {
    fn from_value(value: Value<'static>) -> Option<Self> {
        serde_json::from_str(&String::from_value(value)?).ok().map(Json)
    }
}

impl FromValue for KeyHash {
    fn from_value(value: Value<'static>) -> Option<Self> {
        Vec::from_value(value)?.try_into().ok().map(Self)
    }
}
