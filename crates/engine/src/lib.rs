//! Admits and settles calls, and keeps the books on SQLite or PostgreSQL.
//!
//! A balance changes in two ways only: `calls::settle` on the hot path, and a `Transaction` for everything else.

mod admin;
mod authorities;
mod caching;
mod calls;
mod claims;
mod clock;
mod directory;
mod engine;
mod ids;
mod outbox;
mod page;
mod permits;
mod problem;
mod quota;
mod rate_limit;
mod receipt;
mod recovery;
mod redis;
mod request;
mod settings;
mod store;
mod tls;
mod transaction;
mod usage;

pub use admin::backup::{Restored, back_up, restore};
pub use admin::customers::{Customer, CustomerChange, CustomerFilter, CustomerStatus, NewCustomer};
pub use admin::grants::{Grant, GrantFilter, GrantRequest, Granted};
pub use admin::import::{Import, ImportRow, Imported};
pub use admin::keys::{IssuedKey, Key, NewKey};
pub use admin::payments::{Assignment, PaidSession, Payment, PaymentFilter, PaymentStatus};
pub use admin::portal::{Ticket, Visitor};
pub use admin::reports::{GroupBy, SummaryFilter, Totals};
pub use admin::search_index::{IndexDocument, IndexQuery, UnsentCustomers};
pub use admin::statements::{GrantedByKind, Statement, StatementFilter};
pub use admin::transfer::move_to_postgres;
pub use admin::verify::{Audit, verify};
pub use authorities::Authorities;
pub use caching::keep_from_shared_caches;
pub use calls::{Call, CallDetails, Caller};
pub use claims::resolve::{Doubt, Step};
pub use claims::{Claimed, Keyed, StoredResponse};
pub use engine::{Engine, Status};
pub use ids::{CustomerId, DeliveryId, GrantId, KeyId, PaymentId, UsageId};
pub use outbox::webhooks::{DeliveryCount, DeliveryFilter, webhook_destination};
pub use outbox::{Delivery, DeliveryStatus, Notice, ReceiverHealth};
pub use page::{Page, Paging};
pub use problem::{Code, Problem};
pub use rate_limit::RateLimit;
pub use receipt::{RECEIPT_HEADERS, Receipt, TRANSACTION_ID};
pub use redis::{Redis, RedisStatus};
pub use request::{DEFAULT_KEY_HEADERS, credential, is_preflight};
pub use settings::{Clock, Database, Durability, PlanRules, Rules, Settings, parse_database, system_clock};
pub use store::StoreError;
pub use usage::{UsageFilter, UsageRow};
