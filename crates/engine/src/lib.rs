//! Admits and charges calls, and keeps the books on SQLite or PostgreSQL.
//!
//! Start at [`Engine`], which hands out one part for each subject. [`Calls`] is the life cycle of a call.

mod access;
mod books;
mod call;
mod charges;
mod customers;
mod engine;
mod grants;
mod idempotency;
mod keys;
mod model;
mod outbox;
mod payments;
mod people;
mod redis;
mod refunds;
mod repayments;
mod settings;
mod store;
mod tls;
mod usage;

pub use books::offline::{Restored, Verification, back_up, move_to_postgres, restore, verify};
pub use books::{BookSettings, Clock, Status, system_clock};
pub use call::{
    Accepted, Admitted, Attempts, Authenticated, BodySource, Caller, Calls, Claimed, DEFAULT_KEY_HEADERS,
    Next, RECEIPT_HEADERS, Receipt, Refused, RelayedBody, Report, ResponseReader, Streaming, TRANSACTION_ID,
    Unserved, credential, is_preflight, keep_from_shared_caches, relay_unbilled,
};
pub use charges::{ChargeRequest, Charged, Charges};
pub use customers::{
    CustomerChange, Customers, Import, ImportRow, Imported, IndexQuery, NewCustomer, SearchIndex,
    UnsentCustomers,
};
pub use engine::Engine;
pub use grants::{GrantFilter, GrantRequest, Granted, Grants};
pub use idempotency::{FollowUpStep, Idempotency, UnknownCall};
pub use keys::{IssuedKey, KeyChange, Keys, NewKey};
pub use model::{
    Attention, Code, Customer, CustomerFilter, CustomerId, CustomerStatus, Database, Delivery, DeliveryCount,
    DeliveryFilter, DeliveryId, DeliveryStatus, Durability, Grant, GrantId, GrantedByKind, GroupBy,
    Idempotent, IndexDocument, Key, KeyId, LabelName, Labels, LoggedRequest, MOST_LABELS, Message, Page,
    Paging, PaidSession, Payment, PaymentId, PaymentKind, PaymentStatus, PlanRules, Prices, Problem,
    RateLimit, RepaymentRecord, Reversal, ReversalKind, ReversalStage, Rules, StoreError, StoredResponse,
    Subscription, SubscriptionStatus, SummaryFilter, Totals, UsageFilter, UsageId, UsageRow,
};
pub use outbox::{Outbox, ReceiverHealth, webhook_destination};
pub use payments::{Assignment, PaymentEvent, PaymentFilter, Payments, Received};
pub use people::{People, SignIn, SignInSecret, Visitor};
pub use redis::{Redis, RedisStatus};
pub use refunds::{BulkRefund, RefundRequest, RefundTotals, Refunded, Refunds};
pub use repayments::{Debts, Repaid, RepaymentRequest, Repayments};
pub use settings::{Settings, parse_database};
pub use tls::Authorities;
pub use usage::{MoneyFigures, Statement, StatementFigures, StatementFilter, Usage};
