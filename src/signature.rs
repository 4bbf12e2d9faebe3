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
