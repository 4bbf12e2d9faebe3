//! Finds the operator whose token a request has.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use http::header::AUTHORIZATION;
use parking_lot::Mutex;
use paystile_engine::{Code, Engine, Operator, Problem};
use sha2::{Digest, Sha256};

use super::AdminToken;
use crate::api::ApiResult;

/// Well within a scraper's own timeout.
const SCRAPE_WAITS: Duration = Duration::from_secs(2);
const MOST_SCRAPERS: usize = 1000;

pub struct Tokens {
    engine: Engine,
    root: AdminToken,
    /// By the hash of the token. Metrics matter most while the database is down and cannot confirm one.
    scrapers: Mutex<HashMap<[u8; 32], Operator>>,
}

impl Tokens {
    pub fn new(engine: Engine, root: AdminToken) -> Arc<Self> {
        Arc::new(Self { engine, root, scrapers: Mutex::default() })
    }

    async fn scraper(&self, token: &[u8]) -> Result<Option<Operator>, Problem> {
        let hash = Sha256::digest(token).into();
        let found = tokio::time::timeout(SCRAPE_WAITS, self.root.operator(&self.engine, token)).await;
        let mut scrapers = self.scrapers.lock();
        let Ok(Ok(found)) = found else {
            return scrapers.get(&hash).cloned().map(Some).ok_or_else(Problem::store_unavailable);
        };
        scrapers.remove(&hash);
        if scrapers.len() < MOST_SCRAPERS {
            scrapers.extend(found.clone().map(|operator| (hash, operator)));
        }
        Ok(found)
    }
}

pub async fn require_token(
    State(tokens): State<Arc<Tokens>>,
    mut request: Request,
    next: Next,
) -> ApiResult<Response> {
    let missing =
        || Problem::new(Code::MissingKey, "Send an operator's token as `Authorization: Bearer TOKEN`.");
    let token =
        request.headers().get(AUTHORIZATION).and_then(paystile_engine::credential).ok_or_else(missing)?;
    let found = match request.uri().path() {
        "/metrics" => tokens.scraper(token).await?,
        _ => tokens.root.operator(&tokens.engine, token).await?,
    };
    let detail = "This is not the admin token, or that of an operator. Check PAYSTILE_ADMIN_TOKEN.";
    request.extensions_mut().insert(found.ok_or_else(|| Problem::new(Code::InvalidKey, detail))?);
    Ok(next.run(request).await)
}
