//! Responses, and what tests ask of them.

use std::fmt;

use http::HeaderMap;
use reqwest::{RequestBuilder, Response};
use serde_json::Value;

pub trait Fetch {
    /// Sends the request and reads the whole response.
    fn fetch(self) -> impl Future<Output = Answer> + Send + 'static;
}

impl Fetch for RequestBuilder {
    async fn fetch(self) -> Answer {
        Stream::open(self).await.finish().await.expect("the body broke off")
    }
}

pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Answer {
    pub fn header(&self, name: &str) -> Option<&str> {
        only_value(&self.headers, name)
    }

    pub fn header_values(&self, name: &str) -> Vec<&str> {
        self.headers.get_all(name).iter().map(|value| value.to_str().unwrap()).collect()
    }

    /// The members of a header that is a list, in lower case.
    pub fn header_list(&self, name: &str) -> Vec<String> {
        self.header_values(name).join(",").split(',').map(|member| member.trim().to_lowercase()).collect()
    }

    #[track_caller]
    pub fn number(&self, header: &str) -> u64 {
        self.header(header).unwrap_or_else(|| panic!("no {header} in {self:?}")).parse().unwrap()
    }

    #[track_caller]
    pub fn transaction_id(&self) -> &str {
        self.header("x-transaction-id").unwrap_or_else(|| panic!("no receipt in {self:?}"))
    }

    /// The status, the credits charged and the credits remaining.
    #[track_caller]
    pub fn receipt(&self) -> (u16, u64, u64) {
        (self.status, self.number("x-credits-charged"), self.number("x-credits-remaining"))
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }

    /// Asserts the status, and returns the body.
    #[track_caller]
    pub fn json(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{self:?}");
        serde_json::from_slice(&self.body).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    #[track_caller]
    pub fn items(&self) -> Vec<Value> {
        self.json(200)["items"].as_array().unwrap_or_else(|| panic!("no items in {self:?}")).clone()
    }

    /// Asserts a well-formed problem response, and returns its body.
    #[track_caller]
    pub fn assert_problem(&self, status: u16, code: &str) -> Value {
        let problem = self.json(status);
        assert_eq!(self.header("content-type"), Some("application/problem+json"), "{self:?}");
        assert_eq!(problem["code"], code, "{self:?}");
        assert_eq!(problem["status"], status, "{self:?}");
        assert!(!text(&problem["detail"]).is_empty(), "{self:?}");
        assert_eq!(problem["message"], problem["detail"], "{self:?}");
        problem
    }

    #[track_caller]
    pub fn assert_invalid(&self, field: &str) {
        assert_eq!(self.assert_problem(400, "invalid_request")["field"], field, "{self:?}");
    }
}

impl fmt::Debug for Answer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let start = String::from_utf8_lossy(&self.body[..self.body.len().min(1000)]);
        write!(formatter, "{} {:?} {start}", self.status, self.headers)
    }
}

/// A response whose body is read piece by piece.
pub struct Stream {
    /// What has come so far.
    pub answer: Answer,
    response: Response,
}

impl Stream {
    pub async fn open(request: RequestBuilder) -> Self {
        let response = request.send().await.unwrap();
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Self { answer: Answer { status, headers, body: Vec::new() }, response }
    }

    pub async fn read_until(&mut self, text: &str) {
        while !self.answer.text().contains(text) {
            let chunk = self.response.chunk().await.unwrap();
            self.answer.body.extend(chunk.unwrap_or_else(|| panic!("the body ended before {text:?}")));
        }
    }

    /// Reads the rest. An error means that the body was broken off.
    pub async fn finish(mut self) -> reqwest::Result<Answer> {
        match self.response.bytes().await {
            Ok(rest) => self.answer.body.extend(rest),
            Err(error) if error.is_timeout() => panic!("the body neither ended nor broke"),
            Err(error) => return Err(error),
        }
        Ok(self.answer)
    }
}

pub(super) fn only_value<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    assert!(headers.get_all(name).iter().count() <= 1, "{name} is repeated in {headers:?}");
    headers.get(name).map(|value| str::from_utf8(value.as_bytes()).unwrap())
}

#[track_caller]
pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string")).to_owned()
}

/// One field of each item.
pub fn column(items: &[Value], field: &str) -> Vec<Value> {
    items.iter().map(|item| item[field].clone()).collect()
}

/// Asserts that `actual` has every field of `expected`; it may have more.
#[track_caller]
pub fn assert_fields(actual: &Value, expected: Value) {
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(actual.get(field), Some(value), "{field} of {actual}");
    }
}
