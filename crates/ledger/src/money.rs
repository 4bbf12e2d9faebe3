//! Amounts of money, and what a credit is worth.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Credits, InvalidCredits};

/// A whole number of the currency's smallest unit, in the same range as [`Credits`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Money(Credits);

impl Money {
    pub const ZERO: Self = Self(Credits::ZERO);

    pub fn new(amount: u64) -> Result<Self, InvalidCredits> {
        Credits::new(amount).map(Self)
    }

    pub fn get(self) -> u64 {
        self.0.get()
    }

    pub fn signed(self) -> i64 {
        self.0.signed()
    }

    /// Stops at 0 and at the largest amount.
    pub fn plus(self, change: i64) -> Self {
        Self(Credits::saturating(self.get().saturating_add_signed(change)))
    }

    /// The share `part` / `whole` of it, rounded down.
    pub(crate) fn share(self, part: Credits, whole: Credits) -> Self {
        Self(self.0.share(part.get(), whole.get()))
    }
}

/// An ISO 4217 currency.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Currency {
    iso: iso_currency::Currency,
    /// After the decimal point.
    digits: u32,
}

impl FromStr for Currency {
    type Err = &'static str;

    fn from_str(code: &str) -> Result<Self, Self::Err> {
        let iso = iso_currency::Currency::from_code(&code.to_ascii_uppercase());
        iso.and_then(|iso| Some(Self { iso, digits: iso.exponent()?.into() }))
            .ok_or(r#"expected a currency's ISO 4217 code, such as "USD" or "KRW""#)
    }
}

impl Currency {
    /// In upper case.
    pub fn code(self) -> &'static str {
        self.iso.code()
    }

    /// How many digits follow the decimal point.
    pub fn digits(self) -> u32 {
        self.digits
    }

    /// Reads an amount in whole units as people write it, such as `12.50` or `1,200`.
    pub fn parse(self, text: &str) -> Result<Money, String> {
        let (whole, fraction) = text.trim().split_once('.').unwrap_or((text.trim(), ""));
        // Anywhere else a comma may be a decimal point.
        let has_thousands = whole.split(',').skip(1).all(|group| group.len() == 3);
        let amount =
            Decimal::parse(&format!("{}.{fraction}", whole.replace(',', ""))).filter(|_| has_thousands);
        let scaled = amount
            .and_then(|amount| amount.digits.checked_mul(10_u64.pow(self.digits.checked_sub(amount.scale)?)));
        scaled.and_then(|amount| Money::new(amount).ok()).ok_or_else(|| match self.digits {
            0 => format!("must be a whole number of {}", self.code()),
            digits => {
                format!("must be an amount of {} with a point and at most {digits} decimals", self.code())
            }
        })
    }

    /// An amount of the smallest unit, such as `$1,200.50` or `₩1,200`.
    pub fn show(self, amount: i128) -> String {
        self.show_scaled(amount, self.digits)
    }

    /// `amount` has `scale` decimals, at least the currency's. Those beyond the currency's show only if needed.
    fn show_scaled(self, amount: i128, scale: u32) -> String {
        let digits = format!("{:01$}", amount.unsigned_abs(), scale as usize + 1);
        let (whole, fraction) = digits.split_at(digits.len() - scale as usize);
        let (usual, more) = fraction.split_at(self.digits as usize);
        let fraction = [usual, more.trim_end_matches('0')].concat();
        let groups = Vec::from_iter(whole.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy));
        let number = format!("{}{}{fraction}", groups.join(","), if fraction.is_empty() { "" } else { "." });
        let sign = if amount < 0 { "−" } else { "" };
        // Other symbols, such as `$` and `¥`, each stand for several currencies.
        match self.code() {
            "USD" | "KRW" | "EUR" | "GBP" | "JPY" | "INR" => format!("{sign}{}{number}", self.iso.symbol()),
            code => format!("{sign}{number} {code}"),
        }
    }
}

/// The list value of one credit, in whole units of a currency.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CreditValue(Decimal);

impl FromStr for CreditValue {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let value = Decimal::parse(text)
            .filter(|value| value.scale <= 12 && (1..10_u64.pow(15)).contains(&value.digits));
        value.map(Self).ok_or(
            r#"expected a decimal above 0 in quotes, such as "0.5", with at most 15 digits and 12 decimals"#,
        )
    }
}

impl CreditValue {
    /// What credits are worth in the smallest unit, to the nearest.
    pub fn of(self, credits: i64, currency: Currency) -> i128 {
        let (exact, scale) = self.exact(credits, currency);
        let unit = 10_i128.pow(scale - currency.digits);
        (exact + exact.signum() * (unit / 2)) / unit
    }

    /// Their exact worth, such as `$0.000003`.
    pub fn show(self, credits: i64, currency: Currency) -> String {
        let (exact, scale) = self.exact(credits, currency);
        currency.show_scaled(exact, scale)
    }

    fn exact(self, credits: i64, currency: Currency) -> (i128, u32) {
        let scale = self.0.scale.max(currency.digits);
        (i128::from(credits) * i128::from(self.0.digits) * 10_i128.pow(scale - self.0.scale), scale)
    }
}

impl fmt::Display for Money {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// `digits` / 10^`scale`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Decimal {
    digits: u64,
    scale: u32,
}

impl Decimal {
    fn parse(text: &str) -> Option<Self> {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let fraction = fraction.trim_end_matches('0');
        let digits = format!("{whole}{fraction}");
        let is_plain = !whole.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
        Some(Self {
            digits: digits.parse().ok().filter(|_| is_plain)?,
            scale: fraction.len().try_into().ok()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_are_read_and_shown_exactly() {
        let [usd, krw, bhd] = ["usd", "KRW", "BHD"].map(|code| code.parse::<Currency>().unwrap());
        for (currency, text, amount, shown) in [
            (usd, " 1,200.5 ", 120_050, "$1,200.50"),
            (usd, "0.07", 7, "$0.07"),
            (krw, "1100000.00", 1_100_000, "₩1,100,000"),
            (bhd, "3", 3000, "3.000 BHD"),
        ] {
            assert_eq!(
                (currency.parse(text).map(Money::get), currency.show(amount.into())),
                (Ok(amount), shown.into())
            );
        }
        for text in ["", "1,5", "0.001", "-1", "1e3", ".5", "1.2.3", "99999999999999999"] {
            assert!(usd.parse(text).is_err(), "{text}");
        }
        assert!(["XAU", "WON", ""].iter().all(|code| code.parse::<Currency>().is_err()));

        let [micro, half] = ["0.000001", "0.5"].map(|text| text.parse::<CreditValue>().unwrap());
        assert_eq!(
            [micro.show(3_000_000, usd), micro.show(3, usd), half.show(-3, krw)],
            ["$3.00", "$0.000003", "−₩1.5"]
        );
        assert_eq!([micro.of(14_999, usd), micro.of(15_000, usd), half.of(i64::MAX, bhd) >> 70], [1, 2, 3]);
        assert!(
            ["0", "0.0000000000001", "1,5", "-1"].iter().all(|text| text.parse::<CreditValue>().is_err())
        );
    }
}
