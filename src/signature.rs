//! Webhook signatures, ours and Stripe's. Both are HMAC-SHA256 over parts joined by dots.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

const CLOCK_TOLERANCE_SECONDS: u64 = 300;

#[derive(Clone)]
pub struct SigningKey(Hmac<Sha256>);

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum BadSignature {
    #[error("The Stripe-Signature header is missing, or has no `t`. Only Stripe should call this path.")]
    Malformed,
    #[error("The signature does not match. Check that `stripe.webhook_secret` is this endpoint's secret.")]
    Mismatch,
    #[error("The signature's time is over {CLOCK_TOLERANCE_SECONDS} s from the gateway's. Check its clock.")]
    Stale,
}

impl SigningKey {
    /// `None` for an empty key, which anyone could sign with.
    pub fn new(bytes: &[u8]) -> Option<Self> {
        Hmac::new_from_slice(bytes).ok().filter(|_| !bytes.is_empty()).map(Self)
    }

    /// The `webhook-signature` header of Standard Webhooks.
    pub fn sign(&self, id: &str, seconds: i64, body: &str) -> String {
        let mac = self.0.clone().chain_update(format!("{id}.{seconds}.")).chain_update(body);
        format!("v1,{}", STANDARD.encode(mac.finalize().into_bytes()))
    }

    /// Checks a `Stripe-Signature` header, which has several signatures while a secret is being replaced.
    pub fn verify_stripe(&self, header: &str, body: &[u8], now_seconds: i64) -> Result<(), BadSignature> {
        let values = |name| header.split(',').filter_map(move |part| part.trim().strip_prefix(name));
        let seconds: i64 =
            values("t=").next().and_then(|text| text.parse().ok()).ok_or(BadSignature::Malformed)?;
        let mac = self.0.clone().chain_update(format!("{seconds}.")).chain_update(body);
        let mut offered = values("v1=").filter_map(|text| hex::decode(text).ok());
        if !offered.any(|signature| mac.clone().verify_slice(&signature).is_ok()) {
            return Err(BadSignature::Mismatch);
        }
        if seconds.abs_diff(now_seconds) > CLOCK_TOLERANCE_SECONDS {
            Err(BadSignature::Stale)
        } else {
            Ok(())
        }
    }
}

impl fmt::Debug for SigningKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("SigningKey(…)")
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded::cases(256))]

        #[test]
        fn a_stripe_header_passes_only_with_the_right_signature_and_time(
            others in prop::collection::vec("(v0=|v1=|x=|)[0-9a-fé]{0,64}", 0..4),
            [time_at, signature_at] in any::<[prop::sample::Index; 2]>(),
            separator in ", ?",
            age in -600..600_i64,
            body: Vec<u8>,
        ) {
            let (key, now) = (SigningKey::new(b"secret").unwrap(), 1_900_000_000);
            let signed = [format!("{}.", now - age).as_bytes(), &body].concat();
            let signature = Hmac::<Sha256>::new_from_slice(b"secret").unwrap().chain_update(signed).finalize();
            let signature = hex::encode(signature.into_bytes());
            let verify = |time: &str, signature: &str, body: &[u8]| {
                let mut parts = others.clone();
                parts.insert(time_at.index(parts.len() + 1), format!("t={time}"));
                parts.insert(signature_at.index(parts.len() + 1), signature.to_owned());
                key.verify_stripe(&parts.join(&separator), body, now)
            };
            let (time, right) = ((now - age).to_string(), format!("v1={signature}"));

            let expected = if age.abs() <= 300 { Ok(()) } else { Err(BadSignature::Stale) };
            prop_assert_eq!(verify(&time, &right, &body), expected);
            prop_assert_eq!(verify("soon", &right, &body), Err(BadSignature::Malformed));
            for wrong in [
                verify(&(now - age + 1).to_string(), &right, &body),
                verify(&time, &format!("v0={signature}"), &body),
                verify(&time, &right[..right.len() - 2], &body),
                verify(&time, &right, &[&body[..], b" "].concat()),
            ] {
                prop_assert_eq!(wrong, Err(BadSignature::Mismatch));
            }
        }
    }
}
