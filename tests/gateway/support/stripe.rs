//! The `Stripe-Signature` header.

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

pub fn signature(secret: &str, age_seconds: i64, event: &impl std::fmt::Display) -> String {
    let time = jiff::Timestamp::now().as_second() - age_seconds;
    let mac =
        Hmac::<Sha256>::new_from_slice(secret.as_bytes()).unwrap().chain_update(format!("{time}.{event}"));
    format!("t={time},v1={}", hex::encode(mac.finalize().into_bytes()))
}
