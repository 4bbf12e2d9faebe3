/// A whole number of units.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct UnitCount(u64);

impl UnitCount {
    /// Stands for itself and every higher count, and costs `max`. Every JSON reader keeps it exact.
    pub const COUNTLESS: Self = Self((1 << 53) - 1);

    pub fn new(count: u64) -> Self {
        Self(count.min(Self::COUNTLESS.0))
    }

    pub fn get(self) -> u64 {
        self.0
    }

    /// From whole milliseconds, so that it agrees with the row's `duration_ms`.
    pub(super) fn of_seconds(duration: std::time::Duration) -> Option<Self> {
        u64::try_from(duration.as_millis().div_ceil(1000)).ok().map(Self::new)
    }

    pub(super) fn plus(self, other: Self) -> Self {
        Self::new(self.0 + other.0)
    }

    /// Stops at 0. A count that was too high to keep stays so.
    pub(super) fn minus(self, other: Self) -> Self {
        if self == Self::COUNTLESS { self } else { Self(self.0.saturating_sub(other.0)) }
    }

    /// Reads `12`, `1.5` or `2e3`. A unit that is begun counts in full. Anything else, such as a negative
    /// number, is no figure.
    pub fn parse(text: &str) -> Option<Self> {
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, "0"));
        let shift = exponent.strip_prefix(['+', '-']).unwrap_or(exponent);
        let is_digits = |part: &&str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
        if ![whole, fraction, shift].iter().all(is_digits) {
            return None;
        }
        let shift = shift.parse().unwrap_or(usize::MAX);
        let point = if exponent.starts_with('-') {
            whole.len().saturating_sub(shift)
        } else {
            whole.len().saturating_add(shift)
        };

        let mut digits = whole.bytes().chain(fraction.bytes()).map(|digit| u64::from(digit - b'0'));
        let append = |count: u64, digit| count.saturating_mul(10).saturating_add(digit);
        let zeros = u32::try_from(point.saturating_sub(whole.len() + fraction.len())).unwrap_or(u32::MAX);
        let count = digits.by_ref().take(point).fold(0, append).saturating_mul(10_u64.saturating_pow(zeros));
        let begun = digits.any(|digit| digit > 0);
        Some(Self(count.saturating_add(begun.into()).min(Self::COUNTLESS.0)))
    }
}
