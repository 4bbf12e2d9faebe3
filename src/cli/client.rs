//! A client for the admin API.

use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use paystile_engine::Authorities;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Method, RequestBuilder, Response};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use crate::http_client;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const READ_TIMEOUT: Duration = Duration::from_secs(120);
const LONG_READ_TIMEOUT: Duration = Duration::from_hours(1);

pub struct AdminClient {
    http: reqwest::Client,
    base: Url,
    token: String,
}

#[derive(Deserialize)]
struct Problem {
    code: String,
    detail: String,
}

impl AdminClient {
    pub fn new(base: Url, token: String) -> anyhow::Result<Self> {
        Self::waiting(base, token, READ_TIMEOUT)
    }

    /// For a request that is answered only when its long work is done.
    pub fn patient(&self) -> anyhow::Result<Self> {
        Self::waiting(self.base.clone(), self.token.clone(), LONG_READ_TIMEOUT)
    }

    fn waiting(base: Url, token: String, read_timeout: Duration) -> anyhow::Result<Self> {
        let http = http_client::builder(&base, &Authorities::default())?;
        Ok(Self {
            http: http.connect_timeout(CONNECT_TIMEOUT).read_timeout(read_timeout).build()?,
            base,
            token,
        })
    }

    pub async fn get(&self, path: &[&str], query: &impl Serialize) -> anyhow::Result<Value> {
        self.json(self.download(path, query).await?).await
    }

    pub async fn download(&self, path: &[&str], query: &impl Serialize) -> anyhow::Result<Response> {
        self.send(self.request(Method::GET, path).query(query)).await
    }

    pub async fn post(&self, path: &[&str], body: &impl Serialize) -> anyhow::Result<Value> {
        self.write(Method::POST, path, body, &[]).await
    }

    /// Asks for an answer that comes a line of JSON at a time.
    pub async fn post_for_lines(&self, path: &[&str], json: Vec<u8>) -> anyhow::Result<Response> {
        let request = self.request(Method::POST, path).header(CONTENT_TYPE, "application/json");
        self.send(request.header(ACCEPT, "application/x-ndjson").body(json)).await
    }

    /// Sends each of `cleared` as `null`.
    pub async fn patch(
        &self,
        path: &[&str],
        body: &impl Serialize,
        cleared: &[&str],
    ) -> anyhow::Result<Value> {
        self.write(Method::PATCH, path, body, cleared).await
    }

    pub async fn delete(&self, path: &[&str]) -> anyhow::Result<()> {
        self.send(self.request(Method::DELETE, path)).await.map(drop)
    }

    pub async fn delete_with(&self, path: &[&str], body: &impl Serialize) -> anyhow::Result<()> {
        self.send(self.request(Method::DELETE, path).json(body)).await.map(drop)
    }

    /// A flag that was not given is a field that is not sent.
    async fn write(
        &self,
        method: Method,
        path: &[&str],
        body: &impl Serialize,
        cleared: &[&str],
    ) -> anyhow::Result<Value> {
        let mut body = serde_json::to_value(body)?;
        if let Some(fields) = body.as_object_mut() {
            fields.retain(|name, value| !value.is_null() || cleared.contains(&name.as_str()));
        }
        self.json(self.send(self.request(method, path).json(&body)).await?).await
    }

    fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let mut url = self.base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().push("v1").extend(path);
        }
        self.http.request(method, url).bearer_auth(&self.token)
    }

    async fn send(&self, request: RequestBuilder) -> anyhow::Result<Response> {
        let response = request.send().await.map_err(|error| self.unanswered(error))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        match response.json::<Problem>().await {
            Ok(Problem { code, detail }) => bail!("{detail} ({} {code})", status.as_u16()),
            Err(_) => bail!("{} answered {status}; is that Paystile's admin address?", self.base),
        }
    }

    async fn json(&self, response: Response) -> anyhow::Result<Value> {
        let answer = response.json().await;
        answer.with_context(|| {
            format!("{} did not answer with JSON; is that Paystile's admin address?", self.base)
        })
    }

    fn unanswered(&self, error: reqwest::Error) -> anyhow::Error {
        let advice = if error.is_connect() {
            "start `paystile serve`, or point to it with --config or --admin-url"
        } else {
            "the request may still have taken effect"
        };
        let error = anyhow::Error::new(error);
        anyhow!("no answer from the admin API at {}: {}; {advice}", self.base, error.root_cause())
    }
}
