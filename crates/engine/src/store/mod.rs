//! The only place with SQL.

pub mod accounts;
mod batch;
pub mod bulk_refunds;
pub mod charges;
mod chunks;
pub mod claims;
mod connection;
pub mod customers;
mod daily;
pub mod flows;
pub mod grants;
pub mod holds;
pub mod keys;
pub mod meta;
pub mod migrate;
mod movements;
pub mod nodes;
pub mod outbox;
pub mod payment_sources;
pub mod payments;
mod postgres;
pub(crate) mod postgres_url;
pub mod repayments;
pub mod retention;
pub mod reversals;
pub mod search_index;
pub mod sign_ins;
mod sql;
pub mod sqlite;
pub mod subscriptions;
pub mod sums;
pub mod totals;
pub mod transfer;
pub mod usage;
pub mod usage_groups;
pub mod usage_search;
mod value;

pub(crate) use batch::Batch;
pub(crate) use connection::Connection;
pub(crate) use postgres::Postgres;
pub(crate) use sqlite::{Sqlite, files};

use crate::model::StoreError;
