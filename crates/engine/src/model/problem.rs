//! Every error that Paystile answers with, and the one place that turns them into responses.

use std::borrow::Cow;
use std::fmt::Display;
use std::time::Duration;

use bytes::Bytes;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderName, HeaderValue, Response, StatusCode};
use paystile_ledger::Refusal;
use serde_json::{Map, Value};

use super::StoreError;

paystile_ledger::named_enum! {
    Code {
        InvalidRequest = "invalid_request",
        InvalidPath = "invalid_path",
        NoMatchingRoute = "no_matching_route",
        IdempotencyKeyRequired = "idempotency_key_required",
        MissingKey = "missing_key",
        InvalidKey = "invalid_key",
        InsufficientCredits = "insufficient_credits",
        KeyCapReached = "key_cap_reached",
        CustomerSuspended = "customer_suspended",
        RouteNotAllowed = "route_not_allowed",
        Forbidden = "forbidden",
        NotFound = "not_found",
        MethodNotAllowed = "method_not_allowed",
        RequestTimeout = "request_timeout",
        InviteCodeTaken = "invite_code_taken",
        EmailTaken = "email_taken",
        ExternalIdTaken = "external_id_taken",
        ReferenceConflict = "reference_conflict",
        AlreadyRefunded = "already_refunded",
        CallInProgress = "call_in_progress",
        OutcomeUnknown = "outcome_unknown",
        ResponseNotStored = "response_not_stored",
        Conflict = "conflict",
        TooLarge = "too_large",
        PathTooLong = "path_too_long",
        HeadersTooLarge = "headers_too_large",
        IdempotencyKeyReused = "idempotency_key_reused",
        RateLimited = "rate_limited",
        CreditsInFlight = "credits_in_flight",
        UnsupportedTransferCoding = "unsupported_transfer_coding",
        UpstreamUnreachable = "upstream_unreachable",
        UpstreamBroken = "upstream_broken",
        UpstreamTimeout = "upstream_timeout",
        CircuitOpen = "circuit_open",
        UpstreamBusy = "upstream_busy",
        InspectionBusy = "inspection_busy",
        TooManyConnections = "too_many_connections",
        PlanNotConfigured = "plan_not_configured",
        StoreUnavailable = "store_unavailable",
    }
}

impl Code {
    pub fn status(self) -> StatusCode {
        match self {
            Self::InvalidRequest
            | Self::InvalidPath
            | Self::NoMatchingRoute
            | Self::IdempotencyKeyRequired => StatusCode::BAD_REQUEST,
            Self::MissingKey | Self::InvalidKey => StatusCode::UNAUTHORIZED,
            Self::InsufficientCredits | Self::KeyCapReached => StatusCode::PAYMENT_REQUIRED,
            Self::CustomerSuspended | Self::RouteNotAllowed | Self::Forbidden => StatusCode::FORBIDDEN,
            Self::NotFound => StatusCode::NOT_FOUND,
            Self::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
            Self::InviteCodeTaken
            | Self::EmailTaken
            | Self::ExternalIdTaken
            | Self::ReferenceConflict
            | Self::AlreadyRefunded
            | Self::CallInProgress
            | Self::OutcomeUnknown
            | Self::ResponseNotStored
            | Self::Conflict => StatusCode::CONFLICT,
            Self::RequestTimeout => StatusCode::REQUEST_TIMEOUT,
            Self::PathTooLong => StatusCode::URI_TOO_LONG,
            Self::HeadersTooLarge => StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE,
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::UpstreamUnreachable | Self::UpstreamBroken => StatusCode::BAD_GATEWAY,
            Self::UnsupportedTransferCoding => StatusCode::NOT_IMPLEMENTED,
            Self::UpstreamTimeout => StatusCode::GATEWAY_TIMEOUT,
            Self::IdempotencyKeyReused => StatusCode::UNPROCESSABLE_ENTITY,
            Self::RateLimited | Self::CreditsInFlight => StatusCode::TOO_MANY_REQUESTS,
            Self::CircuitOpen
            | Self::UpstreamBusy
            | Self::InspectionBusy
            | Self::TooManyConnections
            | Self::PlanNotConfigured
            | Self::StoreUnavailable => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}

/// An RFC 9457 problem.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{detail}")]
pub struct Problem {
    code: Code,
    detail: Cow<'static, str>,
    members: Vec<(&'static str, Value)>,
    headers: Vec<(HeaderName, HeaderValue)>,
}

impl Problem {
    pub fn new(code: Code, detail: impl Into<Cow<'static, str>>) -> Self {
        Self { code, detail: detail.into(), members: Vec::new(), headers: Vec::new() }
    }

    /// `why` continues a sentence that starts with the field's name.
    pub fn invalid(field: &str, why: impl Display) -> Self {
        Self::new(Code::InvalidRequest, format!("`{field}` {why}.")).with("field", field)
    }

    pub fn not_found(what: &str) -> Self {
        Self::new(Code::NotFound, format!("There is no such {what}. Check the id."))
    }

    pub fn forbidden(detail: impl Into<Cow<'static, str>>) -> Self {
        Self::new(Code::Forbidden, detail)
    }

    pub fn erased() -> Self {
        Self::new(Code::NotFound, "This customer was erased. Only its figures remain.")
            .with("reason", "erased")
    }

    pub fn route_not_allowed(route: &str) -> Self {
        let detail = format!("Your plan or key does not include the route {route}. Ask the API's operator.");
        Self::new(Code::RouteNotAllowed, detail)
    }

    /// For a customer whom another node has put on a plan that this one lacks.
    pub fn plan_not_configured(plan: &str) -> Self {
        tracing::error!(plan, "a customer is on a plan that this node's config lacks, and is refused");
        Self::new(Code::PlanNotConfigured, "This server does not know your plan yet. Try again shortly.")
    }

    pub fn store_unavailable() -> Self {
        Self::new(Code::StoreUnavailable, "The gateway cannot use its database just now. Try again shortly.")
    }

    pub fn with(mut self, name: &'static str, value: impl Into<Value>) -> Self {
        self.members.push((name, value.into()));
        self
    }

    /// In the text too, since that is all that common SDKs print. It comes last, so no full stop joins it.
    pub fn with_top_up_url(mut self, url: String) -> Self {
        self.detail = format!("{} Top up at {url}", self.detail).into();
        self.with("top_up_url", url)
    }

    pub fn with_header(mut self, name: HeaderName, value: HeaderValue) -> Self {
        self.headers.push((name, value));
        self
    }

    pub fn retry_after(self, wait: Duration) -> Self {
        self.with_header(RETRY_AFTER, whole_seconds(wait).max(1).into())
    }

    /// For a write that may have taken effect: common SDKs would otherwise send it again.
    pub fn not_to_be_retried(self) -> Self {
        self.with_header(HeaderName::from_static("x-should-retry"), HeaderValue::from_static("false"))
    }

    pub fn code(&self) -> Code {
        self.code
    }

    pub fn field(&self) -> Option<&str> {
        self.text_member("field")
    }

    /// Tells apart the causes that share a code.
    pub fn reason(&self) -> Option<&str> {
        self.text_member("reason")
    }

    fn text_member(&self, wanted: &str) -> Option<&str> {
        self.members.iter().find(|(name, _)| *name == wanted).and_then(|(_, value)| value.as_str())
    }

    pub fn into_response(self) -> Response<Bytes> {
        let status = self.code.status();
        let mut body = Map::new();
        body.insert("type".into(), "about:blank".into());
        body.insert("title".into(), status.canonical_reason().into());
        body.insert("status".into(), status.as_u16().into());
        body.insert("code".into(), self.code.as_str().into());
        body.insert("detail".into(), self.detail.as_ref().into());
        body.insert("message".into(), self.detail.as_ref().into());
        body.extend(self.members.into_iter().map(|(name, value)| (name.to_owned(), value)));
        // OpenAI's clients show only this object if it is there, so it repeats everything.
        let mut error = body.clone();
        error.insert("type".into(), self.code.as_str().into());
        body.insert("error".into(), error.into());

        let mut response = Response::new(Bytes::from(Value::Object(body).to_string()));
        *response.status_mut() = status;
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/problem+json"));
        headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
        match status {
            StatusCode::UNAUTHORIZED => headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer")),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                headers.insert(RETRY_AFTER, 1.into())
            }
            _ => None,
        };
        for (name, value) in self.headers {
            headers.insert(name, value);
        }
        response
    }
}

/// Rounded up, as HTTP's headers want them.
pub(crate) fn whole_seconds(duration: Duration) -> u64 {
    duration.as_secs().saturating_add((duration.subsec_nanos() > 0).into())
}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::InsufficientCredits { price, balance } => {
                let detail = format!("Not enough credits: {refusal}. Add credits and try again.");
                Self::new(Code::InsufficientCredits, detail)
                    .with("price", price.get())
                    .with("balance", balance.get())
            }
            Refusal::CapReached { price, .. } => {
                let detail = format!("This key has reached its cap: {refusal}. Use another key.");
                Self::new(Code::KeyCapReached, detail).with("price", price.get())
            }
            Refusal::CannotPay { price, balance, held } => {
                Self::new(Code::InsufficientCredits, format!("Not enough credits: {refusal}."))
                    .with("price", price.get())
                    .with("balance", balance.get())
                    .with("held", held.get())
            }
            Refusal::EmptyGrant | Refusal::BalanceFull | Refusal::RefundTooLarge(_) => {
                Self::invalid("credits", refusal)
            }
            Refusal::AlreadyExpired => Self::invalid("expires_at", refusal),
            Refusal::AlreadyRefunded => Self::new(Code::AlreadyRefunded, refusal.to_string()),
            Refusal::NothingToRefund => {
                Self::new(Code::Conflict, refusal.to_string()).with("reason", "not_charged")
            }
            Refusal::RepaymentTooLarge(_) => {
                Self::new(Code::Conflict, refusal.to_string()).with("field", "credits")
            }
        }
    }
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        let StoreError::Conflict(constraint) = &error else {
            tracing::error!(%error, "the database failed");
            return Self::store_unavailable();
        };
        let (code, field, detail) = match constraint.as_str() {
            "customers_invite_code_key" => (
                Code::InviteCodeTaken,
                "invite_code",
                "Another customer has this invite code. Choose another.",
            ),
            "customers_email_folded_key" => {
                (Code::EmailTaken, "email", "Another customer has this e-mail address.")
            }
            "customers_external_id_key" => {
                (Code::ExternalIdTaken, "external_id", "Another customer has this external id.")
            }
            "grants_customer_id_kind_reference_key" => (
                Code::ReferenceConflict,
                "reference",
                "This reference belongs to a grant of another amount. Use a new reference.",
            ),
            "charges_customer_id_reference_key" => (
                Code::ReferenceConflict,
                "reference",
                "This reference belongs to a charge of another amount. Use a new reference.",
            ),
            "operators_name_folded_key" => (Code::Conflict, "name", "Another operator has this name."),
            "users_customer_id_email_folded_key" => {
                (Code::Conflict, "email", "This address is a user of this customer already.")
            }
            "keys_hash_key" => (Code::Conflict, "key", "This key is already registered."),
            _ => {
                return Self::new(
                    Code::Conflict,
                    "This conflicts with what is stored. Read it again and retry.",
                );
            }
        };
        Self::new(code, detail).with("field", field)
    }
}
