use paystile_engine::PlanRules;

/// How a group of customers is billed.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Plan(pub(crate) PlanRules);

/// What happens to calls that race for a customer's last credits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Overdraft {
    /// All are served, and what the balance cannot cover is forgiven.
    Forgive,
    /// Calls in flight hold their price, and later ones wait for them for up to 30 s.
    Prevent,
}

impl Plan {
    /// A plan that is enforced, and forgives an overdraft.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets what happens to calls that race for the last credits.
    pub fn overdraft(mut self, overdraft: Overdraft) -> Self {
        self.0.terms.overdraft = match overdraft {
            Overdraft::Forgive => paystile_ledger::Overdraft::Forgive,
            Overdraft::Prevent => paystile_ledger::Overdraft::Prevent,
        };
        self
    }

    /// With `false`, calls need a key and are logged, but no balance is checked or charged.
    pub fn enforce(mut self, enforce: bool) -> Self {
        self.0.terms.enforce = enforce;
        self
    }
}
