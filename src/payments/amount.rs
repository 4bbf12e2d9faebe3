/// Stripe counts in a currency's smallest unit, by a list of its own that differs from ISO 4217.
pub fn in_whole_units(amount: i64, currency: &str) -> String {
    let (per_whole, decimals) = match currency.to_ascii_uppercase().as_str() {
        "BIF" | "CLP" | "DJF" | "GNF" | "JPY" | "KMF" | "KRW" | "MGA" | "PYG" | "RWF" | "VND" | "VUV"
        | "XAF" | "XOF" | "XPF" => return amount.to_string(),
        "BHD" | "JOD" | "KWD" | "OMR" | "TND" => (1000, 3),
        _ => (100, 2),
    };
    let (sign, size) = (if amount < 0 { "-" } else { "" }, amount.unsigned_abs());
    format!("{sign}{}.{:0decimals$}", size / per_whole, size % per_whole)
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_currency_has_its_own_decimals() {
        let shown = [(100_005, "usd"), (13_000, "krw"), (1050, "KWD"), (-5, "eur")]
            .map(|(amount, currency)| super::in_whole_units(amount, currency));
        assert_eq!(shown, ["1000.05", "13000", "1.050", "-0.05"]);
    }
}
