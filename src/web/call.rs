//! One call, as both the operator and the customer see it.

use maud::{Markup, html};
use paystile_engine::{Action, AuditRow, Engine, Grant, Key, LabelName, Problem, UsageRow};
use paystile_ledger::Outcome;

use super::layout::Area;
use super::widgets::{NOTHING, badge, number, time};
use super::{Ui, links, money};

/// A call, with what was done about it afterwards.
pub struct Call {
    pub row: UsageRow,
    key: Option<Key>,
    resolution: Option<AuditRow>,
    /// Neither is there if it was refunded with other calls.
    refund: Option<AuditRow>,
    refund_grant: Option<Grant>,
}

impl Call {
    pub async fn read(engine: &Engine, row: UsageRow) -> Result<Self, Problem> {
        let mut call = Self { row, key: None, resolution: None, refund: None, refund_grant: None };
        if let Some(id) = call.row.key_id {
            call.key = engine.support().keys(&id.to_string(), None).await?.pop();
        }
        if call.row.idempotency_key.is_some() {
            call.resolution = engine.audit().of_call(&call.row, Action::ResolveCall).await?;
        }
        if call.row.refunded_at.is_some() {
            call.refund = engine.audit().of_call(&call.row, Action::RefundCall).await?;
            call.refund_grant = engine.grants().of_refund(&call.row).await?;
        }
        Ok(call)
    }

    /// `actions` are shown below the explanation of its charge.
    pub fn cards(&self, ui: &Ui, area: Area, customer: Option<Markup>, actions: Markup) -> Markup {
        html! {
            section.card {
                h2 { (ui.t(if self.row.charged.is_zero() { "why-free" } else { "why-charged" })) }
                (self.explanation(ui, area))
                (actions)
            }
            section.card { h2 { (ui.t("details")) } (self.details(ui, area, customer)) }
        }
    }

    /// The reason of a charge that the operator made is free text, and no code.
    fn reason_code(&self) -> Option<&str> {
        self.row.reason.as_deref().filter(|_| self.row.key_id.is_some() || self.row.charged.is_zero())
    }

    /// The status that the caller got. Confirming a call replaces it in the row.
    fn first_status(&self) -> Option<u64> {
        self.resolution.as_ref()?.details["old"]["status"].as_u64()
    }

    fn explanation(&self, ui: &Ui, area: Area) -> Markup {
        let (row, for_operator) = (&self.row, matches!(area, Area::Console));
        let figures = [
            ("status", self.first_status().unwrap_or(row.status.into()).to_string()),
            ("route", row.route.to_string()),
            ("plan", ui.plan(&row.plan)),
            ("price", number(row.price)),
            ("charged", number(row.charged)),
            ("forgiven", number(row.forgiven)),
            ("refunded", number(row.refunded)),
        ];
        let why = match self.reason_code() {
            _ if row.status == UsageRow::SOCKET && !row.charged.is_zero() => "socket",
            _ if self.resolution.is_some() && row.outcome == Outcome::Served => "confirmed",
            Some(reason @ ("not_enforced" | "did_not_happen" | "retried")) => reason,
            _ if row.status == UsageRow::CANCELLED && !row.charged.is_zero() => "cancelled",
            _ if row.key_id.is_none() => "later-charge",
            _ => row.outcome.as_str(),
        };
        let by = |audit: &AuditRow| html! { @if let Some(name) = audit.actor.name.as_ref().filter(|_| for_operator) { " (" (name) ")" } };
        let refund_reason = self.refund.as_ref().and_then(|audit| audit.details["new"]["reason"].as_str());
        html! {
            p { (ui.fill(&format!("why-{why}"), &figures)) }
            @if let Some(audit) = &self.resolution { p { (ui.t("settled-by-operator")) " " (time(ui, audit.time)) (by(audit)) } }
            @if !row.charged.is_zero() && row.units.iter().flatten().next().is_some() { p { (ui.t("why-metered")) } }
            @if let Some(reason) = self.reason_code().and_then(|reason| ui.find(&format!("reason-{reason}"))) { p { (reason) } }
            @if !row.forgiven.is_zero() { p { (ui.fill("why-forgiven", &figures)) } }
            @if let Some(at) = row.refunded_at { .notice.good {
                p { (ui.fill("was-refunded", &figures)) " " (time(ui, at)) @if let Some(audit) = &self.refund { (by(audit)) } }
                @if for_operator {
                    @if let Some(reason) = refund_reason { p { (ui.t("field-reason")) ": " (reason) } }
                    p { @if let Some(grant) = &self.refund_grant {
                        a href=(links::grant_path(grant.id)) { (ui.t("see-grant")) }
                    } @else { a href=(links::customer_path(row.customer_id)) { (ui.t("see-customer")) } } }
                }
            } }
        }
    }

    fn details(&self, ui: &Ui, area: Area, customer: Option<Markup>) -> Markup {
        let row = &self.row;
        html! { dl {
            dt { (ui.t("transaction-id")) } dd { code { (row.id) } }
            dt { (ui.t("time")) } dd { (time(ui, row.time)) }
            @if let Some(customer) = &customer { dt { (ui.t("customer")) } dd { (customer) } }
            dt { (ui.t("request")) } dd { code { (row.method) " " (row.path) @if let Some(query) = &row.query { "?" (query) } } }
            dt { (ui.t("field-route")) } dd { (links::route(ui, area, &row.route)) }
            dt { (ui.t("field-plan")) } dd { (links::plan(ui, area, &row.plan)) }
            dt { (ui.t("status")) } dd { (self.first_status().unwrap_or(row.status.into())) }
            dt { (ui.t("outcome")) } dd {
                (badge(ui, "outcome", row.outcome.as_str()))
                // The operator filters by a code. The customer has read it in words above.
                @if let Some(reason) = row.reason.as_ref().filter(|_| customer.is_some() || self.reason_code().is_none()) { " " code { (reason) } }
            }
            @for (unit, count) in row.units.iter().flatten() {
                dt { @if let Some(name) = ui.find(&format!("tokens-{unit}")) { (name) } @else { code { (unit) } } } dd { (number(count)) }
            }
            @for (name, value) in row.labels.iter().flatten() { dt { code { (LabelName::PREFIX) (name) } } dd { bdi { (value) } } }
            dt { (ui.t("price")) } dd { (money::price(ui, row.price)) }
            dt { (ui.t("charged")) } dd { (money::price(ui, row.charged)) }
            @if row.refunded_at.is_some() { dt { (ui.t("refunded")) } dd { (money::price(ui, row.refunded)) } }
            dt { (ui.t("duration")) } dd { (number(row.duration_ms)) " ms" }
            dt { (ui.t("attempts")) } dd { (row.attempts) }
            dt { (ui.t("key")) } dd { @if let Some(key) = &self.key {
                @if let Some(name) = &key.name { (name) " " } (links::key(ui, area, key))
            } @else { (NOTHING) } }
            dt { (ui.t("field-idempotency_key")) } dd { @if let Some(key) = &row.idempotency_key { code { (key) } } @else { (NOTHING) } }
            @if let Some(id) = &row.trace_id { dt { (ui.t("trace-id")) } dd { code { (id) } } }
            dt { (ui.t("client-ip")) } dd { (row.client_ip) }
        } }
    }
}
