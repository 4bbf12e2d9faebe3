//! Drives the real program over HTTP. The tests that need PostgreSQL run with `-- --ignored`.
//!
//! Unless a test says otherwise, every path costs 10 and the customer has 100 credits.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "a test fails by panicking")]

mod support;

mod admin_input;
mod adopted_keys;
mod bodies;
mod breaker;
mod budget;
mod bulkheads;
mod callers;
mod charges;
mod charging;
mod cli;
mod cli_billing;
mod config;
mod connections;
mod cors;
mod crashes;
mod customer_api;
mod customer_prices;
mod customers;
mod database_tls;
mod demo;
mod docs;
mod expiry;
mod grants;
mod hang_ups;
mod headers;
mod import;
mod init;
mod invites;
mod key_changes;
mod key_limits;
mod keys;
mod labels;
mod leaks;
mod library;
mod limits;
mod metered;
mod methods;
mod migrate_store;
mod neighbours;
mod nodes;
mod observability;
mod once;
mod openapi;
mod overdraft;
mod pages;
mod paths;
mod payments;
mod plan_changes;
mod plans;
mod protection_config;
mod rate_limits;
mod redirects;
mod refunds;
mod rejections;
mod reload;
mod retries;
mod search_index;
mod shared_limits;
mod shutdown;
mod started_answers;
mod statements;
mod storage;
mod stream_errors;
mod streams;
mod timeouts;
mod upgrades;
mod upstreams;
mod usage_reports;
mod usage_search;
mod webhooks;
