//! Extractors whose every refusal is a problem that names the field.

use std::borrow::Cow;
use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use axum::extract::{FromRequest, FromRequestParts, Path, Request};
use bytes::Bytes;
use http::request::Parts;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use paystile_engine::{Code, Paging, Problem};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use utoipa::IntoParams;

use super::{ApiError, fields};
use crate::proxy::too_large;

const LARGEST_BODY: usize = 1 << 20;
const BODY_WITHIN: Duration = Duration::from_secs(30);

pub async fn read_body(body: axum::body::Body, largest: usize) -> Result<Bytes, Problem> {
    if http_body::Body::size_hint(&body).lower() > largest as u64 {
        return Err(too_large(largest));
    }
    match tokio::time::timeout(BODY_WITHIN, Limited::new(body, largest).collect()).await {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large(largest)),
        _ => Err(Problem::new(
            Code::InvalidRequest,
            "The request's body stalled or ended early. Send it again.",
        )),
    }
}

/// A JSON object. No body is the same as `{}`.
pub struct Body<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for Body<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> Result<Self, ApiError> {
        Ok(Self(parse_json(&read_body(request.into_body(), LARGEST_BODY).await?)?))
    }
}

pub fn parse_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Problem> {
    let malformed =
        |why: &dyn Display| Problem::new(Code::InvalidRequest, format!("Send a JSON object: {why}."));
    let text = match bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii() {
        [] => b"{}",
        text @ [b'{', ..] => text,
        _ => return Err(malformed(&"the body does not start with `{`")),
    };
    serde_json::from_slice::<serde::de::IgnoredAny>(text).map_err(|error| malformed(&error))?;
    fields::read(&mut serde_json::Deserializer::from_slice(text), |error| {
        // The problem names the field, so the position that serde_json appends is left out.
        let position = format!(" at line {} column {}", error.line(), error.column());
        error.to_string().trim_end_matches(&position).to_owned()
    })
}

/// Query parameters other than `limit` and `cursor`. An empty one is the same as none.
pub struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        Ok(Self(parse_query(parts, |name| !is_paging(name))?))
    }
}

pub(super) fn is_paging(name: &str) -> bool {
    matches!(name, "limit" | "cursor")
}

/// The query's parameters that are not empty.
pub(super) fn parameters(parts: &Parts) -> impl Iterator<Item = (Cow<'_, str>, Cow<'_, str>)> {
    form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes())
        .filter(|(_, value)| !value.is_empty())
}

/// Reads the parameters whose names are `wanted`.
pub(super) fn parse_query<T: DeserializeOwned>(
    parts: &Parts,
    wanted: fn(&str) -> bool,
) -> Result<T, Problem> {
    let pairs = parameters(parts).filter(|(name, _)| wanted(name));
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
    fields::read(
        serde_urlencoded::Deserializer::new(form_urlencoded::parse(query.as_bytes())),
        ToString::to_string,
    )
}

/// For a list that has no filters.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Unfiltered {}

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct PageQuery {
    /// How many items a page has.
    #[param(minimum = 1, maximum = 1000, default = 50)]
    pub limit: Option<usize>,
    /// The `next_cursor` of the page before.
    pub cursor: Option<String>,
}

impl PageQuery {
    pub fn paging(self) -> Result<Paging, Problem> {
        Paging::new(self.limit, self.cursor)
    }
}

impl<S: Sync> FromRequestParts<S> for PageQuery {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        Ok(parse_query(parts, is_paging)?)
    }
}

/// The id in a path. A malformed id gets a 404, like an unknown one.
pub struct Id<T>(pub T);

impl<T: FromStr, S: Send + Sync> FromRequestParts<S> for Id<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, ApiError> {
        let id = Path::<String>::from_request_parts(parts, state).await.ok().and_then(|id| id.parse().ok());
        Ok(Self(id.ok_or_else(|| Problem::not_found("id"))?))
    }
}

/// Reads an optional parameter whose type says what it must be.
pub fn parsed<T: FromStr<Err: Display>>(field: &str, text: Option<&str>) -> Result<Option<T>, Problem> {
    text.map(str::parse).transpose().map_err(|why| Problem::invalid(field, why))
}

#[cfg(test)]
mod tests {
    use futures_util::{StreamExt, stream};

    use super::*;

    #[test]
    fn a_refusal_names_its_field_and_says_why() {
        for (body, detail) in [
            ("{}", "`name` is required"),
            (r#"{"name": "a", "name": "b"}"#, "`name` is refused: duplicate field `name`"),
            (r#"{"name": 7}"#, "`name` is refused: invalid type: integer `7`, expected a string"),
        ] {
            let problem = parse_json::<paystile_engine::NewCustomer>(body.as_bytes()).err().unwrap();
            let problem: serde_json::Value = serde_json::from_slice(problem.into_response().body()).unwrap();
            assert_eq!(problem["detail"].as_str().unwrap().trim_end_matches('.'), detail);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_body_has_30_seconds_however_steadily_it_comes() {
        let over = |seconds| {
            let bytes = stream::iter(0..seconds).then(async |_| {
                tokio::time::sleep(Duration::from_secs(1)).await;
                Ok::<_, std::io::Error>("x")
            });
            read_body(axum::body::Body::from_stream(bytes), LARGEST_BODY)
        };
        assert_eq!(over(29).await.unwrap().len(), 29);
        assert_eq!(over(31).await.unwrap_err().code(), Code::InvalidRequest);
    }
}
