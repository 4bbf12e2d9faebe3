//! The values in Stripe's objects. Few are required, so that an unexpected field cannot lose a payment.

use paystile_engine::Problem;
use paystile_ledger::{Currency, Moment, Money};
use serde_json::Value;

use super::amount::as_money;

const LONGEST_TEXT: usize = 255;
/// The start of the year 9999.
const LAST_SECOND: i64 = 253_370_764_800;

/// A string field, shortened and without control characters, so that both databases accept it.
pub fn text(value: &Value) -> Option<String> {
    let letters = value.as_str().filter(|text| !text.is_empty())?.chars().take(LONGEST_TEXT);
    Some(
        letters
            .map(|letter| if letter.is_control() { char::REPLACEMENT_CHARACTER } else { letter })
            .collect(),
    )
}

/// The id of another object, which may be expanded.
pub fn id(value: &Value) -> Option<String> {
    text(value).or_else(|| text(&value["id"]))
}

pub fn own_id(object: &Value) -> Result<String, Problem> {
    text(&object["id"]).ok_or_else(|| Problem::invalid("data.object.id", "is required"))
}

/// An amount that the event means nothing without.
pub fn required_amount(object: &Value, field: &str) -> Result<i64, Problem> {
    let amount = object[field].as_i64().filter(|&amount| amount >= 0);
    amount.ok_or_else(|| Problem::invalid(&format!("data.object.{field}"), "must be a whole number from 0"))
}

pub fn moment(seconds: &Value) -> Option<Moment> {
    seconds
        .as_i64()
        .filter(|seconds| (0..=LAST_SECOND).contains(seconds))
        .map(|seconds| Moment(seconds * 1000))
}

pub fn money(amount: &Value, currency: &Value) -> Option<(Money, Currency)> {
    as_money(amount.as_u64()?, currency.as_str()?)
}
