//! The life cycle of a call, which the gateway and `paystile-meter` both follow.
//!
//! Each stage is a type that only the stage before it can make, so no step can be skipped or repeated:
//!
//! ```text
//! Caller -> Authenticated -> Accepted -> Admitted -> Receipt
//!                |               |          |  \-> Streaming or Socket -> Receipt
//!                \---------------+----------+----> Unserved  -> Receipt
//! ```
//!
//! A stage that is dropped stores its call as interrupted and free, and gives back whatever the call holds.

mod admitted;
mod caller;
mod grpc;
mod headers;
mod heartbeat;
mod holds;
mod observer;
mod receipt;
mod relay;
mod socket;
mod stages;
mod state;
mod throttle;

use std::sync::Arc;
use std::time::Instant;

pub use admitted::{Admitted, Attempts, Report, Streaming};
pub use caller::Caller;
pub use grpc::{GRPC_STATUS, grpc_status_in, is_grpc, write_grpc_error};
pub use headers::{DEFAULT_KEY_HEADERS, credential, is_preflight, keep_from_shared_caches};
use http::{HeaderMap, HeaderName};
pub use observer::ResponseReader;
use paystile_ledger::Price;
pub use receipt::{RECEIPT_HEADERS, Receipt, TRANSACTION_ID};
pub use relay::{BodySource, Next, RelayedBody, relay_unbilled};
pub use socket::{Socket, SocketMeter, Stop};
pub use stages::{Accepted, Authenticated, Claimed, Refused, Unserved};

use self::headers::basic_credentials;
use self::state::Call;
use crate::access::Access;
use crate::books::CachedKey;
use crate::model::{Code, CustomerStatus, KeyHash, LoggedRequest, Problem};

#[derive(Clone, Copy)]
pub struct Calls<'a>(pub(crate) &'a Access);

impl<'a> Calls<'a> {
    /// Finds the holder of `key`. A cached answer is used only if it is fresh, active and `would_be_allowed`, so
    /// that no refusal rests on the cache.
    pub async fn authenticate(
        self,
        key: &[u8],
        now: Instant,
        would_be_allowed: impl Fn(&Caller) -> bool,
    ) -> Result<Caller, Problem> {
        let is_trusted = |key: &Arc<CachedKey>| {
            key.is_fresh(now)
                && key.status == CustomerStatus::Active
                && would_be_allowed(&Caller(Arc::clone(key)))
        };
        let found = self.0.books.find_key(KeyHash::of(key), is_trusted).await?;
        found.map(Caller).filter(|caller| !caller.has_expired(&self.0.books)).ok_or_else(invalid_key)
    }

    /// The holder of one of `keys`. Those that are cached go first, so that the others cost no look-up.
    pub async fn authenticate_any(
        self,
        mut keys: Vec<Vec<u8>>,
        now: Instant,
        would_be_allowed: impl Fn(&Caller) -> bool,
    ) -> Result<Caller, Problem> {
        keys.sort_by_cached_key(|key| !self.0.books.has_cached_key(KeyHash::of(key)));
        for key in keys {
            match self.authenticate(&key, now, &would_be_allowed).await {
                Err(problem) if problem.code() == Code::InvalidKey => {}
                decided => return decided,
            }
        }
        Err(invalid_key())
    }

    /// The holder of the first valid key in the headers with these names.
    pub async fn authenticate_headers(
        self,
        names: &[HeaderName],
        headers: &HeaderMap,
        now: Instant,
        would_be_allowed: impl Fn(&Caller) -> bool,
    ) -> Result<Caller, Problem> {
        let mut refusal = None;
        for name in names {
            let Some(key) = headers.get(name).and_then(credential) else { continue };
            let found = match basic_credentials(key) {
                None => self.authenticate(key, now, &would_be_allowed).await,
                Some(mut keys) => {
                    // The whole value may be an adopted key.
                    keys.push(key.to_vec());
                    Box::pin(self.authenticate_any(keys, now, &would_be_allowed)).await
                }
            };
            match found {
                Err(problem) if problem.code() == Code::InvalidKey => refusal = Some(problem),
                decided => return decided,
            }
        }
        Err(refusal.unwrap_or_else(|| {
            let names: Vec<&str> = names.iter().map(HeaderName::as_str).collect();
            Problem::new(Code::MissingKey, format!("Send your API key in the {} header.", names.join(" or ")))
        }))
    }

    /// From here on the call gets a usage row, however it ends.
    pub fn begin(
        self,
        caller: Caller,
        request: LoggedRequest,
        price: Price,
        started: Instant,
    ) -> Authenticated<'a> {
        Authenticated { access: self.0, call: Call::new(&self.0.books, caller, request, price, started) }
    }
}

fn invalid_key() -> Problem {
    Problem::new(Code::InvalidKey, "This key is unknown, revoked or expired. Check it, or get a new one.")
}
