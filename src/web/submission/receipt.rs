//! A form's receipt: the secret that names one submission, encrypts its reply, and reaches the next page in a cookie.

use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;
use paystile_engine::{Code, Engine, Problem};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use sha2::{Digest, Sha256};

use crate::web::Ui;
use crate::web::cookie::{self, Cookie};
use crate::web::fields::Fields;
use crate::web::flash::Flash;
use crate::web::layout::Area;
use crate::web::reply::{Content, Done, Refusal};

const COOKIE: &str = "paystile_receipt";
/// Also how long a new key can be seen again.
const COOKIE_LASTS: Duration = Duration::from_mins(10);
const REPEAT: &str = ".repeat";
/// In place of a receipt, for a form that came after its session had ended.
const SIGNED_OUT: &str = "signed-out";

#[derive(Clone, Copy)]
pub struct Receipt([u8; 32]);

impl Receipt {
    /// The body has the form's random id, so nobody else can work this out.
    pub fn of(account: Option<&str>, action: &str, body: &[u8]) -> Self {
        let start = format!("{} {action} ", account.unwrap_or_default());
        Self(Sha256::new().chain_update(start).chain_update(body).finalize().into())
    }

    pub async fn is_first(self, engine: &Engine, account: Option<String>) -> Result<bool, Problem> {
        engine.submissions().begin(&self.0, account).await
    }

    /// Says whether it was stored.
    pub async fn store(self, engine: &Engine, reply: &Done) -> bool {
        let Some(encrypted) = self.encrypt(reply) else { return false };
        engine.submissions().finish(&self.0, encrypted).await.is_ok()
    }

    pub async fn reply(self, engine: &Engine) -> Result<Option<Done>, Problem> {
        Ok(engine.submissions().reply(&self.0).await?.and_then(|encrypted| self.decrypt(encrypted)))
    }

    pub fn cookie(self, ui: &Ui, area: Area, is_repeat: bool) -> String {
        let value = hex::encode(self.0) + if is_repeat { REPEAT } else { "" };
        cookie_of(area).header(ui, &value, COOKIE_LASTS)
    }

    fn key(self) -> Option<LessSafeKey> {
        UnboundKey::new(&CHACHA20_POLY1305, &self.0).ok().map(LessSafeKey::new)
    }

    fn encrypt(self, reply: &Done) -> Option<Vec<u8>> {
        let (mut nonce, mut text) = ([0; NONCE_LEN], serde_json::to_vec(reply).ok()?);
        getrandom::fill(&mut nonce).ok()?;
        self.key()?
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut text)
            .ok()?;
        Some([&nonce[..], &text].concat())
    }

    fn decrypt(self, mut encrypted: Vec<u8>) -> Option<Done> {
        let (nonce, text) = encrypted.split_first_chunk_mut()?;
        let text =
            self.key()?.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), text).ok()?;
        serde_json::from_slice(text).ok()
    }
}

pub fn cookie_of(area: Area) -> Cookie<'static> {
    Cookie { name: COOKIE, path: area.home() }
}

pub fn in_request(headers: &HeaderMap) -> Option<&str> {
    cookie::get(headers, COOKIE)
}

pub fn signed_out_cookie(ui: &Ui, area: Area) -> String {
    cookie_of(area).header(ui, SIGNED_OUT, COOKIE_LASTS)
}

/// What the receipt in this cookie gives the page to show. A secret is shown only on the page that its form led to.
pub async fn redeem(engine: &Engine, cookie: &str, path: &str) -> Option<Arc<Flash>> {
    if cookie == SIGNED_OUT {
        let problem = Problem::new(Code::MissingKey, "Your session had ended.").with("reason", "signed_out");
        let refusal = Refusal {
            form: String::new(),
            fields: Fields::default(),
            cause: (&problem).into(),
            was_posted: true,
        };
        return Some(Flash::new(Content::Refusal(refusal), false));
    }
    let mut receipt = Receipt([0; 32]);
    hex::decode_to_slice(cookie.trim_end_matches(REPEAT), &mut receipt.0).ok()?;
    let reply = receipt.reply(engine).await.ok()??;
    let flash = Flash::new(reply.content?, cookie.ends_with(REPEAT));
    (flash.secret().is_none() || reply.to == path).then_some(flash)
}
