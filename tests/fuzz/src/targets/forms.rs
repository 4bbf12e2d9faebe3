//! Queries and forms, against form_urlencoded and multer. A value in doubt is refused, so it need not agree.

use std::convert::Infallible;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use futures_util::{FutureExt, stream};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Uri};
use paystile_ledger::{Field, Selector, Text, Value};

use crate::inspection::request::{Needs, RequestInspector};

const NAME: &str = "model";

static BY_FORM: LazyLock<Arc<RequestInspector>> = LazyLock::new(|| reading(Selector::Form(NAME.into())));
static BY_QUERY: LazyLock<Arc<RequestInspector>> = LazyLock::new(|| reading(Selector::Query(NAME.into())));

fn reading(selector: Selector) -> Arc<RequestInspector> {
    RequestInspector::new(Needs { priced: vec![selector], ..Needs::default() }).unwrap()
}

fn in_form(content_type: HeaderValue, body: &[u8]) -> Field {
    let headers = HeaderMap::from_iter([(CONTENT_TYPE, content_type)]);
    BY_FORM.inspect(&Uri::from_static("/"), &headers, body, body.len() as u64).facts.fields.remove(0)
}

fn assert_agrees(field: &Field, values: impl Iterator<Item = impl AsRef<[u8]>>) {
    if field.doubt().is_none() {
        let values = Vec::from_iter(values.map(|value| Value::Text(Text::whole(value.as_ref()))));
        assert_eq!(Vec::from_iter(field.value().cloned()), values);
    }
}

pub fn check_url_encoded(data: &[u8]) {
    let values = |text| {
        form_urlencoded::parse(text).filter(|(name, _)| name == NAME).map(|(_, value)| value.into_owned())
    };
    assert_agrees(
        &in_form(HeaderValue::from_static("application/x-www-form-urlencoded"), data),
        values(data),
    );
    if let Ok(uri) = Uri::try_from([b"/?", data].concat()) {
        let field = &BY_QUERY.inspect(&uri, &HeaderMap::new(), b"", 0).facts.fields[0];
        let query = uri.query().unwrap_or_default().as_bytes();
        assert_agrees(field, values(&data[..query.len()]));
    }
}

/// The first line is what follows `multipart/form-data` in the `Content-Type`.
pub fn check_multipart(data: &[u8]) {
    let (attributes, body) = data.split_at(memchr::memchr(b'\n', data).map_or(0, |at| at + 1));
    let content_type = [b"multipart/form-data", attributes.trim_ascii_end()].concat();
    let Ok(content_type) = HeaderValue::from_bytes(&content_type) else { return };
    let field = in_form(content_type.clone(), body);
    // A server that cannot read the form does no work.
    if let Some(values) = multers(&content_type, body).now_or_never().flatten() {
        assert_agrees(&field, values.iter());
    }
}

async fn multers(content_type: &HeaderValue, body: &[u8]) -> Option<Vec<Bytes>> {
    let boundary = multer::parse_boundary(content_type.to_str().ok()?).ok()?;
    let body = stream::iter([Ok::<_, Infallible>(Bytes::copy_from_slice(body))]);
    let (mut form, mut values) = (multer::Multipart::new(body, boundary), Vec::new());
    while let Some(field) = form.next_field().await.ok()? {
        let is_wanted = field.name()? == NAME;
        values.extend(Some(field.bytes().await.ok()?).filter(|_| is_wanted));
    }
    Some(values)
}
