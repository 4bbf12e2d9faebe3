//! Admits and charges calls, and keeps the books on SQLite or PostgreSQL.
//!
//! Start at [`Engine`], which hands out one part for each subject. [`Calls`] is the life cycle of a call.

mod access;
mod audit;
mod books;
mod call;
mod charges;
mod customers;
mod engine;
mod grants;
mod idempotency;
mod keys;
mod mail;
mod model;
mod operators;
mod outbox;
mod payments;
mod people;
mod redis;
mod refunds;
mod repayments;
mod settings;
mod signups;
mod store;
mod submissions;
mod support;
mod tls;
mod usage;
mod users;

pub use audit::Audit;
pub use books::offline::{Restored, Verification, back_up, move_to_postgres, restore, verify};
pub use books::{BookSettings, Clock, Status, system_clock};
pub use call::{
    Accepted, Admitted, Attempts, Authenticated, BodySource, Caller, Calls, Claimed, DEFAULT_KEY_HEADERS,
    GRPC_STATUS, Next, RECEIPT_HEADERS, Receipt, Refused, RelayedBody, Report, ResponseReader, Socket,
    SocketMeter, Stop, Streaming, TRANSACTION_ID, Unserved, credential, grpc_status_in, is_grpc,
    is_preflight, keep_from_shared_caches, relay_unbilled, write_grpc_error,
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
pub use mail::{AccountLink, Content, Draft, Mail};
pub use model::{
    Action, ActorKind, Attention, AuditActor, AuditFilter, AuditRow, Code, Credential, Customer,
    CustomerFilter, CustomerId, CustomerStatus, Database, Delivery, DeliveryCount, DeliveryFilter,
    DeliveryId, DeliveryStatus, Durability, Grant, GrantId, GrantedByKind, GroupBy, Idempotent,
    IndexDocument, Key, KeyId, LabelName, Labels, Language, LoggedRequest, MAIL, MOST_LABELS, MailDelivery,
    Message, Notice, Operator, OperatorId, Page, Paging, PaidSession, Payment, PaymentId, PaymentKind,
    PaymentStatus, PlanRules, Prices, Problem, RateLimit, RepaymentRecord, Reversal, ReversalKind,
    ReversalStage, Role, Rules, StoreError, StoredResponse, Subscription, SubscriptionStatus, SummaryFilter,
    Totals, UsageFilter, UsageId, UsageRow, User, UserId, UserRole, Visitor,
};
pub use operators::{IssuedOperator, NewOperator, Operators};
pub use outbox::{Outbox, ReceiverHealth, webhook_destination};
pub use payments::{Assignment, PaymentEvent, PaymentFilter, Payments, Received};
pub use people::{People, SignInSecret};
pub use redis::{Redis, RedisStatus};
pub use refunds::{BulkRefund, RefundRequest, RefundTotals, Refunded, Refunds};
pub use repayments::{Debts, Repaid, RepaymentRequest, Repayments};
pub use settings::{Settings, parse_database};
pub use signups::{SignupRequest, SignupTerms, Signups, Welcome};
pub use store::sign_ins::SignIn;
pub use store::signups::PendingSignup;
pub use submissions::Submissions;
pub use support::{History, HistoryEntry, Support};
pub use tls::Authorities;
pub use usage::{MoneyFigures, Statement, StatementFigures, StatementFilter, Usage};
pub use users::{NewUser, Users};
