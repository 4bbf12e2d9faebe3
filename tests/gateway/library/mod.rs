//! `paystile-meter` inside an axum app, which is served over HTTP.

mod books;
mod charging;
mod streams;

use axum::Router;
use paystile_meter::{Key, Meter, NewCustomer, Plan, UsageQuery, UsageRow};
use reqwest::RequestBuilder;

use crate::support::*;

/// A meter with one customer, who has 100 credits.
struct Shop {
    meter: Meter,
    customer: String,
    key: Key,
    url: String,
    client: reqwest::Client,
    database: Database,
}

impl Shop {
    async fn start(store: Store, plan: Plan, app: impl FnOnce(&Meter) -> Router) -> Self {
        let database = Database::start(store).await;
        let meter = Meter::builder(&database.url()).plan("default", plan).open().await.unwrap();
        let customer = meter.create_customer(NewCustomer::new("Acme")).await.unwrap();
        meter.grant(&customer, 100, None).await.unwrap();
        let key = meter.issue_key(&customer).await.unwrap();
        let url = serve(app(&meter)).await;
        Self { meter, customer, key, url, client: http_client(), database }
    }

    fn anonymous(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}{path}", self.url))
    }

    fn get(&self, path: &str) -> RequestBuilder {
        self.anonymous(Method::GET, path).bearer_auth(self.key.secret())
    }

    async fn balance(&self) -> u64 {
        self.meter.balance(&self.customer).await.unwrap()
    }

    async fn rows(&self) -> Vec<UsageRow> {
        self.meter.usage(UsageQuery::new()).await.unwrap().rows().to_vec()
    }

    /// Waits until the newest row has this outcome.
    async fn row_becomes(&self, outcome: &str) -> UsageRow {
        let newest = async || self.rows().await.into_iter().next().filter(|row| row.outcome() == outcome);
        wait_for(outcome, newest).await
    }
}

async fn serve(app: Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, app).into_future());
    url
}
