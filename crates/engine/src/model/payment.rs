use paystile_ledger::{Credits, Currency, Moment, Money, Purchase};
use serde::Serialize;
use utoipa::ToSchema;

use super::{CustomerId, GrantId, PaymentId};

paystile_ledger::named_enum! {
    #[derive(ToSchema)]
    PaymentStatus {
        Granted = "granted",
        Unmatched = "unmatched",
        Dismissed = "dismissed",
    }
}

paystile_ledger::named_enum! {
    #[derive(ToSchema)]
    PaymentKind {
        Checkout = "checkout",
        Invoice = "invoice",
        /// A session that started a subscription for no known customer. Its money comes with its invoices.
        Subscription = "subscription",
    }
}

paystile_ledger::named_enum! {
    /// Why the operator should look at a payment that is granted.
    #[derive(ToSchema)]
    Attention {
        TestPayment = "test_payment",
        OtherCurrency = "other_currency",
        NoAmount = "no_amount",
        AlreadySpent = "already_spent",
        AlreadyEarned = "already_earned",
    }
}

/// What Stripe says of a Checkout Session or an invoice that was paid.
#[derive(Clone, Debug, Default, Serialize, ToSchema)]
pub struct PaidSession {
    /// The id of the session, or of the invoice.
    pub session_id: String,
    pub client_reference_id: Option<String>,
    pub payment_link_id: Option<String>,
    /// Stripe's refunds and disputes name this.
    pub payment_intent_id: Option<String>,
    pub subscription_id: Option<String>,
    /// The payer's.
    pub email: Option<String>,
    /// In the currency's smallest unit, as Stripe counts it.
    pub amount: Option<i64>,
    pub currency: Option<String>,
    /// False for a test payment. Null if it is not known.
    pub livemode: Option<bool>,
    /// The end of the subscription's period that an invoice pays for.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub period_end: Option<Moment>,
    /// What the seller gets, before any conversion to the payer's currency.
    #[serde(skip)]
    pub worth: Option<(Money, Currency)>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Payment {
    #[schema(value_type = String)]
    pub id: PaymentId,
    pub kind: PaymentKind,
    pub status: PaymentStatus,
    /// Why it was left to the operator, such as `unknown_customer`, `unknown_pack` or `no_payment_required`.
    pub reason: Option<String>,
    pub attention: Option<Attention>,
    #[schema(value_type = Option<String>)]
    pub customer_id: Option<CustomerId>,
    #[schema(value_type = Option<u64>)]
    pub credits: Option<Credits>,
    #[schema(value_type = Option<String>)]
    pub grant_id: Option<GrantId>,
    #[serde(flatten)]
    pub session: PaidSession,
    /// The money that it put in the books, in the smallest unit of their currency.
    #[schema(value_type = Option<u64>)]
    pub booked: Option<Money>,
    /// How much of `amount` is refunded or disputed now.
    pub reversed: u64,
    /// The credits that were taken back for that.
    #[schema(value_type = u64)]
    pub taken_back: Credits,
    /// The credits that could not be taken back, as they were spent or had expired.
    #[schema(value_type = u64)]
    pub already_spent: Credits,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Moment,
    /// There is one if there is a grant.
    #[serde(skip)]
    pub(crate) purchase: Option<Purchase>,
}

impl Payment {
    pub(crate) fn new(id: PaymentId, kind: PaymentKind, session: PaidSession, created_at: Moment) -> Self {
        Self {
            id,
            kind,
            status: PaymentStatus::Unmatched,
            reason: None,
            attention: None,
            customer_id: None,
            credits: None,
            grant_id: None,
            session,
            booked: None,
            reversed: 0,
            taken_back: Credits::ZERO,
            already_spent: Credits::ZERO,
            created_at,
            purchase: None,
        }
    }

    /// Without what the payer typed, since the payment may have no customer yet whose erasure would clear it.
    pub(crate) fn for_audit_log(&self) -> Self {
        let session = PaidSession { email: None, client_reference_id: None, ..self.session.clone() };
        Self { session, ..self.clone() }
    }

    pub(crate) fn set_purchase(&mut self, purchase: Purchase) {
        (self.taken_back, self.already_spent) = (purchase.taken_back, purchase.already_spent);
        self.purchase = Some(purchase);
    }
}

impl PaidSession {
    /// The money to put in books of this currency, or why a payment that had some gives none.
    pub(crate) fn money_in(&self, books: Option<Currency>) -> Result<Option<Money>, Attention> {
        let Some((books, is_live)) = books.zip(self.livemode) else { return Ok(None) };
        match self.worth {
            _ if self.amount == Some(0) => Ok(None),
            _ if !is_live => Err(Attention::TestPayment),
            Some((money, currency)) if currency == books => Ok(Some(money)),
            Some(_) => Err(Attention::OtherCurrency),
            None => Err(Attention::NoAmount),
        }
    }
}
