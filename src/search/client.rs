//! The requests that OpenSearch and Elasticsearch have in common.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use http::StatusCode;
use http::header::CONTENT_TYPE;
use paystile_engine::{CustomerId, IndexDocument, IndexQuery};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use super::schema;
use crate::config::SearchIndex;
use crate::http_client;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const LARGEST_RESPONSE: usize = 8 << 20;

/// Holds the format that the index was filled in. It is in the mapping's `_meta`, so deleting the index clears it.
const FILLED: &str = "paystile_filled";

pub struct Index {
    /// How long a search may take before the database is used instead.
    pub timeout: Duration,
    http: reqwest::Client,
    url: String,
}

impl Index {
    pub fn new(config: &SearchIndex) -> anyhow::Result<Self> {
        let http = http_client::builder(&config.url, &config.authorities).context("search_index")?;
        let http = http.default_headers(config.headers.clone());
        Ok(Self {
            timeout: config.timeout,
            http: http.connect_timeout(CONNECT_TIMEOUT).timeout(REQUEST_TIMEOUT).build()?,
            url: format!("{}/{}", config.url.as_str().trim_end_matches('/'), config.index),
        })
    }

    /// Whether the index exists, and every customer has been queued for it in the current format.
    pub async fn is_filled(&self) -> anyhow::Result<bool> {
        let response = IndexResponse::to(self.request(Method::GET, "/_mapping")).await?;
        if response.is_error("index_not_found_exception") {
            return Ok(false);
        }
        // The key is the index's own name, which differs behind an alias.
        let body = response.success()?;
        let index = body.as_object().and_then(|indexes| indexes.values().next());
        Ok(index.is_some_and(|index| index["mappings"]["_meta"][FILLED] == schema::FORMAT))
    }

    /// Creates the index, or adds the mapping to the one that is there.
    pub async fn create(&self) -> anyhow::Result<()> {
        let index = json!({"settings": {"auto_expand_replicas": "0-1"}, "mappings": schema::mapping()});
        let response = IndexResponse::to(self.request(Method::PUT, "").json(&index)).await?;
        if !response.is_error("resource_already_exists_exception") {
            response.success().context("cannot create the index")?;
        }
        // Do this for a new index too. If the permission is missing, it must fail here, or every round would queue
        // all customers again and then fail to mark the index as filled.
        let mapped = self.put_mapping(&schema::mapping()).await;
        mapped.context("cannot set the mapping; if the index has another, name a new `search_index.index`")
    }

    pub async fn mark_filled(&self) -> anyhow::Result<()> {
        self.put_mapping(&json!({"_meta": {FILLED: schema::FORMAT}})).await
    }

    /// Indexes the documents and waits until they are searchable. Returns the rejected customers, with the reasons.
    pub async fn write(&self, documents: &[IndexDocument]) -> anyhow::Result<Vec<(CustomerId, String)>> {
        let lines = documents.iter().map(|document| {
            let (id, version) = (document.customer.id, schema::version(document));
            let action = json!({"index": {"_id": id, "version": version, "version_type": "external"}});
            format!("{action}\n{}\n", schema::document(document))
        });
        let request = self.request(Method::POST, "/_bulk").header(CONTENT_TYPE, "application/x-ndjson");
        let body = IndexResponse::to(request.body(lines.collect::<String>())).await?.success()?;
        let items = body["items"].as_array().filter(|items| items.len() == documents.len());
        let results = documents.iter().zip(items.context("the answer to _bulk lacks items")?);
        let refused = results.filter_map(|(document, item)| match item["index"]["status"].as_u64() {
            // 409: it has this version or a later one.
            Some(200 | 201 | 409) => None,
            _ => Some((document.customer.id, item["index"]["error"].to_string())),
        });
        // Refresh separately, since `_bulk?refresh` would miss a document that an earlier attempt wrote.
        let refreshed = IndexResponse::to(self.request(Method::POST, "/_refresh")).await?.success()?;
        ensure!(refreshed["_shards"]["failed"] == 0, "some shards did not refresh");
        Ok(refused.collect())
    }

    /// Newest first.
    pub async fn search(&self, query: &IndexQuery) -> anyhow::Result<Vec<CustomerId>> {
        let request = self.request(Method::POST, "/_search?allow_partial_search_results=false");
        let body = IndexResponse::to(request.json(&schema::query(query))).await?.success()?;
        let hits = body["hits"]["hits"].as_array().context("the answer to _search lacks hits")?;
        let ids = hits.iter().map(|hit| hit["_id"].as_str()?.parse().ok());
        ids.collect::<Option<_>>().context("the index holds a document that is no customer")
    }

    async fn put_mapping(&self, mapping: &Value) -> anyhow::Result<()> {
        IndexResponse::to(self.request(Method::PUT, "/_mapping").json(mapping)).await?.success().map(drop)
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.url))
    }
}

struct IndexResponse {
    status: StatusCode,
    /// Null if it was not JSON.
    body: Value,
}

impl IndexResponse {
    async fn to(request: RequestBuilder) -> anyhow::Result<Self> {
        let mut response = request.send().await?;
        let mut bytes = Vec::new();
        while let Some(chunk) = response.chunk().await? {
            bytes.extend(chunk);
            ensure!(bytes.len() <= LARGEST_RESPONSE, "the index's answer is too long");
        }
        Ok(Self { status: response.status(), body: serde_json::from_slice(&bytes).unwrap_or_default() })
    }

    fn is_error(&self, kind: &str) -> bool {
        self.body["error"]["type"] == kind
    }

    fn success(self) -> anyhow::Result<Value> {
        let Self { status, body } = self;
        match body["error"]["reason"].as_str() {
            Some(reason) => bail!("the index answered {status}: {reason:?}"),
            None if !status.is_success() => bail!("the index answered {status}"),
            None if !body.is_object() => bail!("the answer is not JSON; check `search_index.url`"),
            None => Ok(body),
        }
    }
}
