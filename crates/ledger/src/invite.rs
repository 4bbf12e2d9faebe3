use std::fmt;

/// Exactly as many ASCII digits as the operator chose. Leading zeros count.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct InviteCode(String);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("must be a string of exactly {digits} digits, leading zeros included")]
pub struct InvalidInviteCode {
    digits: u8,
}

impl InviteCode {
    pub fn parse(text: &str, digits: u8) -> Result<Self, InvalidInviteCode> {
        let code = text.trim_matches(' ');
        if code.len() == usize::from(digits) && code.bytes().all(|byte| byte.is_ascii_digit()) {
            Ok(Self(code.to_owned()))
        } else {
            Err(InvalidInviteCode { digits })
        }
    }

    /// How many codes of this length there are.
    pub fn count(digits: u8) -> u64 {
        10_u64.saturating_pow(digits.into())
    }

    /// The code with this number, counting round from the last code to the first.
    pub fn nth(number: u64, digits: u8) -> Self {
        Self(format!("{:0width$}", number % Self::count(digits), width = digits.into()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for InviteCode {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spaces_are_trimmed_and_zeros_kept() {
        assert_eq!(InviteCode::parse(" 0042 ", 4).unwrap().as_str(), "0042");
        assert_eq!(InviteCode::nth(10_042, 4).as_str(), "0042");
    }

    #[test]
    fn anything_else_is_refused() {
        for text in ["", "42", "00042", "12a4", "-123", "+123", "1 23", "１２３４", "١٢", "1234\n"] {
            assert!(InviteCode::parse(text, 4).is_err(), "{text:?}");
        }
    }
}
