//! One thing that a metered route counts, and its rate.

use std::num::NonZeroU64;

use super::UnitCount;
use crate::{Credits, Doubt, RequestFacts, Selector, Unclear, Value};

crate::named_enum! {
    Side {
        Request = "request",
        Response = "response",
    }
}

crate::named_enum! {
    Measure {
        Value = "value",
        /// The items of a list, or the characters of a string.
        Length = "length",
        /// Of the whole body.
        Bytes = "bytes",
        /// Of the whole call.
        Seconds = "seconds",
    }
}

/// `credits` for every `per` of what it counts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unit {
    /// What the unit is called on a usage row, in a contract and in the price list.
    pub name: String,
    pub from: Side,
    pub measure: Measure,
    /// The count is the sum of these figures, less those of `minus`. A body's bytes and the seconds have none.
    pub plus: Vec<Selector>,
    pub minus: Vec<Selector>,
    /// Stands for a figure that is absent or null.
    pub default: Option<UnitCount>,
    pub credits: Credits,
    /// What `per` of it costs the operator.
    pub own_cost: Credits,
    pub per: NonZeroU64,
    /// Its rate was not given, and is that of a format's `input`, in a contract too.
    pub follows_input: bool,
}

/// Why a request's units cannot be priced.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unpriceable<'a> {
    #[error("{0}")]
    Unclear(Unclear<'a>),
    #[error("{0} is missing. This call's price depends on it")]
    Missing(&'a Selector),
    #[error("{0} must be a number that is not negative")]
    NotANumber(&'a Selector),
    #[error("{0} must be a list or a string")]
    NoLength(&'a Selector),
    #[error(
        "{0} counts as none, which some servers take for their default. Send at least 1, or leave it out"
    )]
    Zero(&'a Selector),
    #[error("This call is priced by the size of its body. Send it with no Content-Encoding")]
    Compressed,
    #[error(
        "This request would cost more than {0} credits, which is the most for one call. Ask for less at once"
    )]
    AboveMax(Credits),
}

impl Measure {
    /// The figure in a selected value, if it has one. A number in quotes counts, since that is how Protocol Buffers
    /// write a 64-bit one.
    pub fn of(self, value: &Value) -> Option<UnitCount> {
        match (self, value) {
            (Self::Value, Value::Number(text) | Value::Text(text)) => UnitCount::parse(&text.start)
                .map(|count| if text.is_cut { UnitCount::COUNTLESS } else { count }),
            (Self::Length, Value::Text(text)) => Some(UnitCount::new(text.characters)),
            (Self::Length, Value::List { items }) => Some(UnitCount::new(*items)),
            _ => None,
        }
    }
}

impl Unit {
    /// Counts a number in the response.
    pub fn new(name: &str, plus: Vec<Selector>, credits: Credits, per: NonZeroU64) -> Self {
        Self {
            name: name.to_owned(),
            from: Side::Response,
            measure: Measure::Value,
            plus,
            minus: Vec::new(),
            default: None,
            credits,
            own_cost: Credits::ZERO,
            per,
            follows_input: false,
        }
    }

    pub fn selectors(&self) -> impl Iterator<Item = &Selector> {
        self.plus.iter().chain(&self.minus)
    }

    /// False for a format's unit that its API does not report.
    pub fn can_count(&self) -> bool {
        !self.plus.is_empty() || matches!(self.measure, Measure::Bytes | Measure::Seconds)
    }

    /// Whether it depends on a figure that the response may lack.
    pub(super) fn needs_figure(&self) -> bool {
        self.from == Side::Response && !self.plus.is_empty() && self.default.is_none()
    }

    pub(super) fn counts_as(&self, other: &Self) -> bool {
        (self.from, self.measure, &self.plus, &self.minus, self.default)
            == (other.from, other.measure, &other.plus, &other.minus, other.default)
    }

    /// The count from one figure for each of its selectors.
    pub(super) fn combine(&self, figures: &[Option<UnitCount>]) -> Option<UnitCount> {
        let (plus, minus) = figures.split_at_checked(self.plus.len()).unwrap_or_default();
        let sum = plus.iter().flatten().copied().reduce(UnitCount::plus).or(self.default)?;
        Some(minus.iter().flatten().copied().fold(sum, UnitCount::minus))
    }

    pub(super) fn count_in(&self, request: &RequestFacts) -> Result<UnitCount, Unpriceable<'_>> {
        let Some(first) = self.plus.first() else {
            return request.body_length.map(UnitCount::new).ok_or(Unpriceable::Compressed);
        };
        let figures = self.selectors().map(|selector| self.figure_in(request, selector));
        self.combine(&figures.collect::<Result<Vec<_>, _>>()?).ok_or(Unpriceable::Missing(first))
    }

    fn figure_in<'a>(
        &self,
        request: &RequestFacts,
        selector: &'a Selector,
    ) -> Result<Option<UnitCount>, Unpriceable<'a>> {
        let unclear = |doubt| Unpriceable::Unclear(Unclear { selector, doubt });
        let Some(field) = request.field(selector) else { return Ok(None) };
        if let Some(doubt) = field.doubt() {
            return Err(unclear(doubt));
        }
        let is_number = self.measure == Measure::Value;
        // A browser sends a field that was left blank.
        let is_blank =
            |value: &Value| is_number && selector.pointers().is_empty() && value.as_text() == Some("");
        let Some(value) = field.value().filter(|value| !is_blank(value)) else { return Ok(None) };
        let uncountable = if is_number { Unpriceable::NotANumber } else { Unpriceable::NoLength };
        let count = self.measure.of(value).ok_or(uncountable(selector))?;
        let number = value.as_text().filter(|_| is_number).unwrap_or_default();
        // JavaScript's `parseInt` reads `9e-7` as 9.
        if number.contains('-') {
            return Err(unclear(Doubt::Spelling));
        }
        let is_below_one = count.get() == 0 || number.parse().is_ok_and(|number: f64| number < 1.0);
        if is_below_one && self.default > Some(count) && self.plus.contains(selector) {
            return Err(Unpriceable::Zero(selector));
        }
        Ok(Some(count))
    }
}
