use hmac::{Hmac, KeyInit, Mac};
use paystile_engine::{Engine, Operator, Problem};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

/// Kept as a hash, so that comparing takes the same time whatever the length.
#[derive(Clone)]
pub struct AdminToken([u8; 32]);

impl AdminToken {
    pub fn new(token: &str) -> Self {
        Self(Sha256::digest(token).into())
    }

    /// Root, who needs no database, or the stored operator who has this token.
    pub async fn operator(&self, engine: &Engine, offered: &[u8]) -> Result<Option<Operator>, Problem> {
        if Sha256::digest(offered).as_slice().ct_eq(&self.0).into() {
            return Ok(Some(Operator::root()));
        }
        engine.operators().by_token(offered).await
    }

    /// `text` with a signature that only a holder of the token can make.
    pub fn seal(&self, text: &str) -> String {
        let signature = self.mac(text).map(|mac| hex::encode(mac.finalize().into_bytes()));
        format!("{text}.{}", signature.unwrap_or_default())
    }

    pub fn unseal<'a>(&self, sealed: &'a str) -> Option<&'a str> {
        let (text, signature) = sealed.rsplit_once('.')?;
        self.mac(text)?.verify_slice(&hex::decode(signature).ok()?).ok().map(|()| text)
    }

    fn mac(&self, text: &str) -> Option<Hmac<Sha256>> {
        Some(Hmac::<Sha256>::new_from_slice(&self.0).ok()?.chain_update(text))
    }
}
