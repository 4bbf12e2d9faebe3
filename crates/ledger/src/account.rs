use serde::{Deserialize, Serialize};

use crate::{Cap, CapId, Credits, Moment, Money, Period, Terms};

crate::named_enum! {
    /// Where credits came from.
    #[derive(utoipa::ToSchema)]
    GrantKind { Manual = "manual", Allowance = "allowance", Payment = "payment", Refund = "refund" }
}

/// What the rules need to know of one customer's credits.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Account {
    /// The grants with credits left, in the order in which they are spent.
    open: Vec<OpenGrant>,
    grants_made: u32,
    renewals: Renewals,
    caps: Vec<Cap>,
    credit_limit: Credits,
    owed: Credits,
}

/// Where a customer stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Standing {
    pub balance: Credits,
    pub credit_limit: Credits,
    pub owed: Credits,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OpenGrant {
    /// Counts from 1 within the account.
    pub number: u32,
    pub remaining: Credits,
    pub expires_at: Option<Moment>,
    pub paid_for: Option<PaidFor>,
}

/// The money of a grant that was paid for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PaidFor {
    pub amount: Money,
    /// All that it gave.
    pub credits: Credits,
    pub unearned: Money,
}

crate::named_enum! {
    RepaymentKind {
        Payment = "payment",
        /// The part of a refund that lowers what is owed.
        Refund = "refund",
        /// A paid invoice of a subscription that has no credits. It repays nothing, and only books its amount.
        Subscription = "subscription",
    }
}

/// Its amount is sold and earned at once.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repayment {
    pub kind: RepaymentKind,
    pub credits: Credits,
    pub amount: Option<Money>,
    pub reference: String,
}

/// When the last daily and monthly allowances end. Kept across plans, so that no period is granted twice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Renewals {
    pub day: Moment,
    pub month: Moment,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NewGrant {
    pub kind: GrantKind,
    pub credits: Credits,
    pub reason: Option<String>,
    pub reference: Option<String>,
    pub expires_at: Option<Moment>,
    /// What was paid for it. The only grants in the journal are allowances, which have none.
    #[serde(skip)]
    pub amount: Option<Money>,
}

/// One line of the books. Applying it decides nothing.
// The journal stores a variant's position: add new ones at the end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Movement {
    Granted {
        number: u32,
        grant: Box<NewGrant>,
        at: Moment,
    },
    Spent {
        number: u32,
        credits: Credits,
        uses_it_up: bool,
    },
    Expired {
        number: u32,
        credits: Credits,
        at: Moment,
    },
    Renewed {
        every: Period,
        until: Moment,
    },
    CountedToCap {
        cap: CapId,
        credits: Credits,
    },
    CapRenewed {
        cap: CapId,
        until: Moment,
    },
    // Each of these two comes just before the movement of its credits.
    Earned {
        number: u32,
        amount: Money,
    },
    MoneyExpired {
        number: u32,
        amount: Money,
    },
    /// `returned` is below 0 only where rounding moves money between the grants of one payment.
    TakenBack {
        number: u32,
        credits: Credits,
        returned: i64,
        uses_it_up: bool,
    },
    Borrowed {
        credits: Credits,
    },
    Repaid(Box<Repayment>),
    LimitSet {
        credits: Credits,
    },
}

impl NewGrant {
    /// The reasons that Paystile gives by itself. They are stored, and pages know them by their text.
    pub const OPENING_BALANCE: &str = "Opening balance";
    pub const TRIAL: &str = "Trial";
    pub const NO_RECEIPT: &str = "The caller got no receipt";
    pub const RESTORED: &str = "A refund failed, or a dispute was won";

    /// It never expires, and has no reason or reference.
    pub fn new(kind: GrantKind, credits: Credits) -> Self {
        Self { kind, credits, reason: None, reference: None, expires_at: None, amount: None }
    }
}

impl Movement {
    pub fn balance_change(&self) -> i64 {
        match self {
            Self::Granted { grant, .. } => grant.credits.signed(),
            Self::Spent { credits, .. } | Self::Expired { credits, .. } | Self::TakenBack { credits, .. } => {
                -credits.signed()
            }
            _ => 0,
        }
    }

    pub fn owed_change(&self) -> i64 {
        match self {
            Self::Borrowed { credits } => credits.signed(),
            Self::Repaid(repayment) => -repayment.credits.signed(),
            _ => 0,
        }
    }
}

impl Standing {
    /// What calls may spend: the balance, and the credit limit that is unused.
    pub fn available(self) -> Credits {
        self.balance.saturating_add(self.unused_limit())
    }

    pub(crate) fn unused_limit(self) -> Credits {
        self.credit_limit.saturating_sub(self.owed)
    }

    pub fn is_invoiced(self) -> bool {
        !self.credit_limit.is_zero() || !self.owed.is_zero()
    }
}

impl OpenGrant {
    pub fn unearned(&self) -> Money {
        self.paid_for.map_or(Money::ZERO, |paid| paid.unearned)
    }

    /// What spending `credits` of it earns. Rounding is on the grant as a whole, so that it never adds up.
    pub(crate) fn earned_by(&self, credits: Credits) -> Money {
        let Some(PaidFor { amount, credits: granted, unearned }) = self.paid_for else { return Money::ZERO };
        let gone = granted.saturating_sub(self.remaining.saturating_sub(credits));
        unearned.plus(amount.share(gone, granted).signed() - amount.signed())
    }

    pub(crate) fn has_expired(&self, now: Moment) -> bool {
        self.expires_at.is_some_and(|expiry| expiry <= now)
    }

    /// The soonest to expire first, then the oldest.
    fn spending_order(&self) -> (Moment, u32) {
        (self.expires_at.unwrap_or(Moment(i64::MAX)), self.number)
    }
}

impl Renewals {
    pub fn of(&mut self, every: Period) -> &mut Moment {
        match every {
            Period::Day => &mut self.day,
            Period::Month => &mut self.month,
        }
    }
}

impl Account {
    pub fn new(mut open: Vec<OpenGrant>, grants_made: u32, renewals: Renewals, caps: Vec<Cap>) -> Self {
        open.sort_by_key(OpenGrant::spending_order);
        Self { open, grants_made, renewals, caps, ..Self::default() }
    }

    pub fn invoiced(self, credit_limit: Credits, owed: Credits) -> Self {
        Self { credit_limit, owed, ..self }
    }

    pub fn standing(&self) -> Standing {
        Standing { balance: self.balance(), credit_limit: self.credit_limit, owed: self.owed }
    }

    /// When the allowance of this kind that was last granted ends.
    pub fn allowance_end(&self, every: Period) -> Moment {
        *{ self.renewals }.of(every)
    }

    /// As of the last change. See [`Account::is_behind`].
    pub fn balance(&self) -> Credits {
        self.open.iter().map(|grant| grant.remaining).sum()
    }

    pub fn open_grants(&self) -> &[OpenGrant] {
        &self.open
    }

    pub fn grants_made(&self) -> u32 {
        self.grants_made
    }

    pub fn cap(&self, id: CapId) -> Option<Cap> {
        self.caps.iter().find(|cap| cap.id == id).copied()
    }

    /// What is left of a key's cap, if it has one. The account knows only the caps of keys that still work, so
    /// any other has nothing left.
    pub fn cap_left(&self, cap: Option<CapId>, now: Moment) -> Option<Credits> {
        self.cap(cap?).map_or(Some(Credits::ZERO), |cap| cap.left(now))
    }

    /// Whether a grant is to expire or an allowance to be renewed.
    pub fn is_behind(&self, terms: &Terms, now: Moment) -> bool {
        self.open.first().is_some_and(|grant| grant.has_expired(now)) || self.is_owed_allowance(terms, now)
    }

    pub(crate) fn is_owed_allowance(&self, terms: &Terms, now: Moment) -> bool {
        terms.allowance.as_ref().is_some_and(|allowance| self.allowance_end(allowance.every) <= now)
    }

    pub fn apply(&mut self, movements: &[Movement]) {
        for movement in movements {
            match *movement {
                Movement::Granted { number, ref grant, .. } => {
                    self.grants_made = number;
                    self.open.push(OpenGrant {
                        number,
                        remaining: grant.credits,
                        expires_at: grant.expires_at,
                        paid_for: grant.amount.map(|amount| PaidFor {
                            amount,
                            credits: grant.credits,
                            unearned: amount,
                        }),
                    });
                    self.open.sort_by_key(OpenGrant::spending_order);
                }
                Movement::Spent { number, credits, .. } | Movement::Expired { number, credits, .. } => {
                    self.take(number, credits);
                }
                Movement::Earned { number, amount } | Movement::MoneyExpired { number, amount } => {
                    self.take_money(number, amount.signed());
                }
                Movement::TakenBack { number, credits, returned, .. } => {
                    self.take_money(number, returned);
                    self.take(number, credits);
                }
                Movement::Borrowed { credits } => self.owed = self.owed.saturating_add(credits),
                Movement::Repaid(ref repayment) => self.owed = self.owed.saturating_sub(repayment.credits),
                Movement::LimitSet { credits } => self.credit_limit = credits,
                Movement::Renewed { every, until } => *self.renewals.of(every) = until,
                Movement::CountedToCap { cap: id, credits } => {
                    if let Some(cap) = self.caps.iter_mut().find(|cap| cap.id == id) {
                        cap.spent = cap.spent.saturating_add(credits);
                    }
                }
                Movement::CapRenewed { cap: id, until } => {
                    self.caps.iter_mut().filter(|cap| cap.id == id).for_each(|cap| cap.renew(until));
                }
            }
        }
    }

    fn take_money(&mut self, number: u32, amount: i64) {
        let grant = self.open.iter_mut().find(|grant| grant.number == number);
        if let Some(paid) = grant.and_then(|grant| grant.paid_for.as_mut()) {
            paid.unearned = paid.unearned.plus(-amount);
        }
    }

    fn take(&mut self, number: u32, credits: Credits) {
        if let Some(position) = self.open.iter().position(|grant| grant.number == number) {
            let grant = &mut self.open[position];
            grant.remaining = grant.remaining.saturating_sub(credits);
            if grant.remaining.is_zero() {
                self.open.remove(position);
            }
        }
    }
}
