use super::CustomerId;

/// Who makes a change to the books. Every transaction is told.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Actor {
    Operator,
    Customer(CustomerId),
    /// Someone on the portal who has not signed in.
    Anonymous,
    Stripe,
    /// Paystile itself: the charges of calls, expiry, deliveries and other background work.
    System,
}
