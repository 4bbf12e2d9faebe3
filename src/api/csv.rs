//! CSV exports, with cells escaped so that a spreadsheet does not run them as formulas.

use axum::body::Body;
use axum::extract::FromRequestParts;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use http::request::Parts;
use paystile_engine::{Page, Paging, Problem};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::IntoParams;

use super::ApiError;
use super::extract::{PageQuery, parse_query};

const ROWS_A_STEP: usize = 25;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Format {
    /// Starts the file with a byte-order mark, without which Excel does not read it as UTF-8.
    #[serde(default)]
    excel: bool,
}

impl Format {
    pub fn apply(self, export: Response) -> Response {
        if self.excel { for_excel(export) } else { export }
    }
}

/// An export's query: the filter of its list, which refuses what it does not know, and the format.
pub struct ExportQuery<Filter>(pub Filter, pub Format);

impl<Filter: FromRequestParts<S, Rejection = ApiError>, S: Sync> FromRequestParts<S> for ExportQuery<Filter> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, ApiError> {
        let format = parse_query(parts, |name| name == "excel")?;
        let pairs = parts.uri.query().unwrap_or_default().split('&');
        let others =
            pairs.filter(|pair| form_urlencoded::parse(pair.as_bytes()).all(|(name, _)| name != "excel"));
        let mut rest = parts.clone();
        let uri = format!("/?{}", Vec::from_iter(others).join("&")).parse();
        rest.uri = uri.map_err(|why| Problem::invalid("query", why))?;
        Ok(Self(Filter::from_request_parts(&mut rest, state).await?, format))
    }
}

/// Streams every page that `read` gives, or one page if the request has a `limit`.
///
/// A column is a field of the item's JSON; `a.b` reaches into an object.
pub async fn export<T, F>(
    name: &str,
    columns: &'static [&'static str],
    page: PageQuery,
    read: impl Fn(Paging) -> F + Send + 'static,
) -> Result<Response, Problem>
where
    T: Serialize + Send,
    F: Future<Output = Result<Page<T>, Problem>> + Send,
{
    // Read before the response starts, so that a bad filter is still a 4xx.
    let first = read(Paging::new(page.limit.or(Some(Paging::MAX_LIMIT)), page.cursor)?).await?;
    let start =
        [Bytes::from(columns.join(",").replace('.', "_") + "\r\n"), in_steps(columns, first.items).await];
    let cursor = first.next_cursor.filter(|_| page.limit.is_none());
    let rest = stream::try_unfold((cursor, read), move |(cursor, read)| async move {
        let Some(cursor) = cursor else { return Ok::<_, Problem>(None) };
        let reading = read(Paging::new(Some(Paging::MAX_LIMIT), Some(cursor))?);
        let page = reading.await?;
        Ok(Some((in_steps(columns, page.items).await, (page.next_cursor, read))))
    });
    let headers = [
        (CONTENT_TYPE, "text/csv; charset=utf-8".to_owned()),
        (CONTENT_DISPOSITION, format!("attachment; filename=\"{name}.csv\"")),
    ];
    Ok((headers, Body::from_stream(stream::iter(start).map(Ok).chain(rest))).into_response())
}

/// Starts an export with a byte-order mark, without which Excel does not read it as UTF-8.
pub fn for_excel(export: Response) -> Response {
    let mark = stream::iter([Ok(Bytes::from("\u{feff}"))]);
    export.map(|body| Body::from_stream(mark.chain(body.into_data_stream())))
}

/// Encodes a few rows at a time and yields, since a whole page would block proxied calls for many milliseconds.
async fn in_steps<T: Serialize>(columns: &[&str], mut items: Vec<T>) -> Bytes {
    let mut text = Vec::new();
    while !items.is_empty() {
        let step = Vec::from_iter(items.drain(..items.len().min(ROWS_A_STEP)));
        text.extend_from_slice(&lines(columns, &step));
        tokio::task::yield_now().await;
    }
    text.into()
}

fn lines(columns: &[&str], items: &[impl Serialize]) -> Bytes {
    let mut writer = csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).from_writer(Vec::new());
    for item in items {
        let item = serde_json::to_value(item).unwrap_or_default();
        let cells =
            columns.iter().map(|column| cell(column.split('.').fold(&item, |value, field| &value[field])));
        // Writing to a vector cannot fail.
        let _ = writer.write_record(cells);
    }
    writer.into_inner().unwrap_or_default().into()
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) if would_run(text) => format!("'{text}"),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

fn would_run(text: &str) -> bool {
    text.starts_with(['\t', '\r', '\n'])
        || text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded::cases(256))]

        #[test]
        fn a_reader_gets_each_text_back_and_none_starts_a_formula([a, b] in ["[a=+@'\",\r\n\t -]{0,5}"; 2]) {
            let bytes = super::lines(&["a", "b"], &[serde_json::json!({"a": a, "b": b})]);
            let mut reader = csv::ReaderBuilder::new().has_headers(false).from_reader(&bytes[..]);
            let rows: Vec<[String; 2]> = reader.deserialize().collect::<Result<_, _>>().unwrap();
            prop_assert_eq!(rows.len(), 1);
            for (cell, text) in rows[0].iter().zip([a, b]) {
                prop_assert!(*cell == text || cell.strip_prefix('\'') == Some(&text));
                prop_assert!(!cell.trim_start().starts_with(['=', '+', '-', '@']));
            }
        }
    }
}
