use bytes::Bytes;
use http::header::{CONTENT_LENGTH, DATE};
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};

/// The first byte of a stored response.
const FORMAT: u8 = 1;

type Parts<'a> = (u8, u16, Vec<(&'a str, &'a [u8])>, &'a [u8]);

/// The answer that a repeat of a call gets.
#[derive(Clone)]
pub struct StoredResponse {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl StoredResponse {
    /// A body over this is not kept.
    pub const LARGEST_BODY: usize = 1 << 20;

    pub(crate) fn encode(&self) -> Option<Vec<u8>> {
        let headers = self.headers.iter().filter(|(name, _)| **name != DATE && **name != CONTENT_LENGTH);
        let headers = headers.map(|(name, value)| (name.as_str(), value.as_bytes())).collect();
        postcard::to_stdvec::<Parts<'_>>(&(FORMAT, self.status.as_u16(), headers, &self.body)).ok()
    }

    pub(crate) fn decode(bytes: &[u8]) -> Option<Self> {
        let (FORMAT, status, headers, body): Parts<'_> = postcard::from_bytes(bytes).ok()? else {
            return None;
        };
        let header =
            |(name, value)| Some((HeaderName::try_from(name).ok()?, HeaderValue::from_bytes(value).ok()?));
        Some(Self {
            status: StatusCode::from_u16(status).ok()?,
            headers: headers.into_iter().filter_map(header).collect(),
            body: Bytes::copy_from_slice(body),
        })
    }

    pub fn into_replay(self) -> Response<Bytes> {
        let mut response = Response::new(self.body);
        *response.status_mut() = self.status;
        *response.headers_mut() = self.headers;
        response.headers_mut().insert("idempotent-replayed", HeaderValue::from_static("true"));
        response
    }
}
