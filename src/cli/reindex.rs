//! `paystile reindex`

use serde_json::json;

use super::remote::Admin;

pub async fn run(admin: &Admin) -> anyhow::Result<()> {
    admin.show(&admin.api.post(&["search-index", "reindex"], &json!({})).await?, &["queued"])
}
