//! Reads a request's idempotency key, and fingerprints the request so that a reused key can be detected.

use http::request::Parts;
use http::{HeaderName, HeaderValue};
use paystile_engine::{Code, Idempotent, Problem};
use paystile_ledger::IdempotencyKey;
use sha2::{Digest, Sha256};

use crate::config::Upstream;
use crate::routing::Route;

pub const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");

/// The caller's idempotency key. A route with a status check or an undo needs one, so there the transaction id is
/// the default.
pub fn key_of(
    head: &Parts,
    route: &Route,
    transaction_id: &HeaderValue,
) -> Result<Option<IdempotencyKey>, Problem> {
    let mut sent = head.headers.get_all(IDEMPOTENCY_KEY).iter();
    let header = match (sent.next(), sent.next()) {
        (Some(_), Some(_)) => return Err(Problem::invalid("Idempotency-Key", "must be sent once")),
        (Some(header), None) => header,
        (None, _) if route.idempotency.key_required => {
            let detail = "This route needs an Idempotency-Key header. Send a new unique value, such as a UUID, and repeat it when you retry.";
            return Err(Problem::new(Code::IdempotencyKeyRequired, detail));
        }
        (None, _) if route.idempotency.has_follow_up() => transaction_id,
        (None, _) => return Ok(None),
    };
    IdempotencyKey::parse(header.as_bytes()).map(Some).map_err(|why| Problem::invalid("Idempotency-Key", why))
}

pub fn request_to_claim(
    key: IdempotencyKey,
    head: &Parts,
    body: &[u8],
    route: &Route,
    upstream: &Upstream,
) -> Idempotent {
    let target = head.uri.path_and_query().map_or("", |target| target.as_str());
    // A space is a safe separator, since neither a method nor a target can contain one.
    let request = format!("{} {target} ", head.method);
    // A header may have chosen the route. No method has a slash, so this cannot be taken for another request.
    let chosen = if route.when.is_empty() { String::new() } else { format!("{}/", route.name) };
    let fingerprint = Sha256::new().chain_update(chosen + &request).chain_update(body).finalize();
    Idempotent {
        key,
        fingerprint: fingerprint.into(),
        may_run_again: upstream.honors_idempotency_key,
        has_effect: !head.method.is_safe() || route.idempotency.has_follow_up(),
    }
}
