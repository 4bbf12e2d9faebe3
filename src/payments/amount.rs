use paystile_ledger::{Currency, Money};

use crate::language::number;

/// Stripe counts in a currency's smallest unit, by a list of its own that differs from ISO 4217.
fn stripe_decimals(currency: &str) -> u32 {
    match currency.to_ascii_uppercase().as_str() {
        "BIF" | "CLP" | "DJF" | "GNF" | "JPY" | "KMF" | "KRW" | "MGA" | "PYG" | "RWF" | "VND" | "VUV"
        | "XAF" | "XOF" | "XPF" => 0,
        "BHD" | "JOD" | "KWD" | "OMR" | "TND" => 3,
        _ => 2,
    }
}

pub fn in_whole_units(amount: i64, currency: &str) -> String {
    let decimals = stripe_decimals(currency);
    if decimals == 0 {
        return amount.to_string();
    }
    let (sign, size, per_whole) =
        (if amount < 0 { "-" } else { "" }, amount.unsigned_abs(), 10_u64.pow(decimals));
    format!("{sign}{}.{:02$}", size / per_whole, size % per_whole, decimals as usize)
}

/// Such as `1,200.50 USD`.
pub fn with_currency(amount: i64, currency: &str) -> String {
    format!("{} {}", number(in_whole_units(amount, currency)), currency.to_uppercase())
}

/// Stripe's amount in the unit that the books use.
pub(super) fn as_money(amount: u64, code: &str) -> Option<(Money, Currency)> {
    let currency: Currency = code.parse().ok()?;
    let scaled = u128::from(amount) * 10_u128.pow(currency.digits()) / 10_u128.pow(stripe_decimals(code));
    Some((Money::new(scaled.try_into().ok()?).ok()?, currency))
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_currency_has_its_own_decimals() {
        let shown = [(100_005, "usd"), (13_000, "krw"), (1050, "KWD"), (-5, "eur")]
            .map(|(amount, currency)| super::in_whole_units(amount, currency));
        assert_eq!(shown, ["1000.05", "13000", "1.050", "-0.05"]);
    }

    #[test]
    fn amounts_are_booked_in_the_units_of_iso_4217() {
        let booked = ["usd", "krw", "isk", "ugx", "mga", "kwd", "???"]
            .map(|code| super::as_money(500, code).map(|(money, _)| money.get()));
        assert_eq!(booked, [Some(500), Some(500), Some(5), Some(5), Some(50_000), Some(500), None]);
    }
}
