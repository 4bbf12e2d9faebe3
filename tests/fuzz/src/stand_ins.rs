//! Plain data that the included files name, from modules that would bring the whole product with them.

pub mod config {
    pub struct Upstream {
        pub rewrite_locations: bool,
        pub base_path: String,
        pub servers: Vec<Server>,
    }

    pub struct Server {
        pub address: String,
        pub authority: http::HeaderValue,
        pub host: String,
    }
}

pub mod meta {
    pub struct JournalMark {
        pub identity: Vec<u8>,
        pub in_use: bool,
    }
}

pub mod usage_filter {
    use crate::model::{CustomerId, KeyId, UsageFilter};

    pub struct Search<'a> {
        pub filter: &'a UsageFilter,
        pub customer: Option<CustomerId>,
        pub key: Option<KeyId>,
    }

    impl Search<'_> {
        pub fn method(&self) -> Option<String> {
            self.filter.method.clone()
        }
    }
}

pub mod upstream {
    #[derive(Clone, Copy, PartialEq)]
    pub enum Protocol {
        WebSocket,
    }
}

pub mod output {
    pub fn note(_: String) {}

    pub fn count(number: usize, noun: &str) -> String {
        format!("{number} {noun}")
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct ImportRow {
    pub line: Option<usize>,
    pub name: String,
    pub email: Option<String>,
    pub external_id: Option<String>,
    pub plan: Option<String>,
    pub invite_code: Option<String>,
    pub credits: Option<paystile_ledger::Credits>,
    pub key: Option<String>,
    pub key_sha256: Option<String>,
}
