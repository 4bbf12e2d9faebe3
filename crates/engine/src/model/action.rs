//! What can be done, and which operators may do it.

use utoipa::ToSchema;

use super::Problem;

paystile_ledger::named_enum! {
    #[derive(ToSchema)]
    Action {
        Read = "read",
        ReadMetrics = "metrics.read",
        ReadAudit = "audit.read",
        ListOperators = "operator.list",
        CreateOperator = "operator.create",
        RemoveOperator = "operator.remove",
        SignUp = "customer.sign_up",
        CreateCustomer = "customer.create",
        ChangeCustomer = "customer.change",
        SetTerms = "customer.set_terms",
        ImportCustomers = "customer.import",
        EraseCustomer = "customer.erase",
        MakeSignInLink = "sign_in_link.create",
        InviteUser = "user.invite",
        AcceptInvitation = "user.accept",
        RemoveUser = "user.remove",
        CreateKey = "key.create",
        ChangeKey = "key.change",
        RotateKey = "key.rotate",
        RevokeKey = "key.revoke",
        Grant = "grant.create",
        ExpireGrant = "grant.expire",
        Charge = "charge.create",
        Repay = "repayment.create",
        RefundCall = "call.refund",
        ResolveCall = "call.resolve",
        RefundCalls = "refund.create",
        ReceivePayment = "payment.receive",
        ReversePayment = "payment.reverse",
        LinkPayment = "payment.link",
        ChangeSubscription = "subscription.change",
        AssignPayment = "payment.assign",
        DismissPayment = "payment.dismiss",
        SwitchBreaker = "breaker.switch",
        Resend = "delivery.resend",
        Reindex = "search_index.reindex",
    }
}

impl Action {
    /// Whether the audit log has rows with this action. A change of terms is recorded as a change of the customer.
    pub fn is_recorded(self) -> bool {
        !matches!(
            self,
            Self::Read | Self::ReadMetrics | Self::ReadAudit | Self::ListOperators | Self::SetTerms
        )
    }
}

paystile_ledger::named_enum! {
    #[derive(ToSchema)]
    Role {
        Metrics = "metrics",
        Viewer = "viewer",
        Support = "support",
        Finance = "finance",
        Admin = "admin",
    }
}

impl Role {
    /// The only table of permissions. It names every action, so a new one does not compile until it is here.
    pub fn may(self, action: Action) -> bool {
        use Action::*;
        use Role::*;
        let others: &[Self] = match action {
            ReadMetrics => &[Metrics, Viewer, Support, Finance],
            Read => &[Viewer, Support, Finance],
            CreateCustomer | ChangeCustomer | MakeSignInLink | InviteUser | RemoveUser | CreateKey
            | ChangeKey | RotateKey | RevokeKey | ResolveCall => &[Support],
            RefundCall => &[Support, Finance],
            SetTerms | Grant | ExpireGrant | Charge | Repay | RefundCalls | AssignPayment
            | DismissPayment => &[Finance],
            ReadAudit | ListOperators | CreateOperator | RemoveOperator | ImportCustomers | EraseCustomer
            | SwitchBreaker | Resend | Reindex => &[],
            // Only strangers, users and Stripe do these.
            SignUp | AcceptInvitation | ReceivePayment | ReversePayment | LinkPayment
            | ChangeSubscription => {
                return false;
            }
        };
        self == Admin || others.contains(&self)
    }

    /// Refuses unless the role may do at least one of `actions`.
    pub fn require(self, actions: &[Action]) -> Result<(), Problem> {
        if actions.iter().any(|&action| self.may(action)) {
            return Ok(());
        }
        let able = Self::ALL.iter().filter(|role| actions.iter().any(|&action| role.may(action)));
        let able = Vec::from_iter(able.map(|role| role.as_str())).join(" or ");
        Err(Problem::forbidden(format!(
            "The role {} may not do this. It takes the role {able}.",
            self.as_str()
        )))
    }
}
