//! Finding, creating and editing customers.

use axum::extract::State;
use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};
use paystile_engine::{
    Action, Customer, CustomerChange, CustomerFilter, CustomerId, CustomerStatus, Engine, KeyId, NewCustomer,
    Page, UsageId,
};

use super::AREA;
use crate::api::extract::Id;
use crate::api::staff::Staff;
use crate::web::fields::Fields;
use crate::web::form::{Form, Input};
use crate::web::links::{self, customer_path as path};
use crate::web::widgets::{self, NOTHING};
use crate::web::{FormResult, PageResult, Shared, Ui, done, money};

const FILTER: &str = "search";

fn plans(ui: &Ui) -> Vec<(String, String)> {
    ui.snapshot.config.plans.keys().map(|name| (name.clone(), ui.plan(name))).collect()
}

/// Such a text is no customer's name, and the search box knows where it leads.
fn is_identifier(text: &str) -> bool {
    let is_id = text.parse::<UsageId>().is_ok()
        || text.parse::<CustomerId>().is_ok()
        || text.parse::<KeyId>().is_ok();
    is_id || text.starts_with("psk_")
}

pub async fn list(State(app): Shared, mut ui: Ui) -> PageResult {
    if let Some(text) = ui.query.get("q").filter(|text| is_identifier(text)) {
        return Ok(
            Redirect::to(&Fields::default().link(&AREA.path("search"), &[("q", text)])).into_response()
        );
    }
    let [q, plan, external_id] = ["q", "plan", "external_id"].map(|name| ui.query.text(name));
    let found =
        app.search_customers(CustomerFilter { q, plan, external_id }, ui.query.paging("cursor")?).await;
    let found = ui.filtered(FILTER, found)?.unwrap_or_default();
    let form = Form::new(&ui, FILTER, ui.query.clone());
    let body = html! {
        section.card {
            form.fields.filters role="search" {
                (form.input(Input::of("search", "q")))
                (form.filter("plan", plans(&ui)))
                (form.input(Input::text("external_id")))
                (form.apply("search", html! {}))
            }
        }
        section.card { (table(&ui, &found)) }
    };
    let new = html! { @if ui.may(Action::CreateCustomer) { a.button.primary href="/console/customers/new" { (ui.t("new-customer")) } } };
    Ok(AREA.page(&ui, &ui.t("customers"), new, body))
}

pub fn table(ui: &Ui, found: &Page<Customer>) -> Markup {
    let shows_owed = found.items.iter().any(|customer| !customer.owed.is_zero());
    let rows = found.items.iter().map(|customer| {
        html! {
            td.clip { a href=(path(customer.id)) { (customer.name) } }
            td.clip { (customer.email.as_deref().unwrap_or(NOTHING)) }
            td { (links::plan(ui, AREA, &customer.plan)) }
            td { (customer.invite_code.as_deref().unwrap_or(NOTHING)) }
            td { (widgets::badge(ui, "status", customer.status.as_str())) }
            td.number { (money::credits(ui, customer.balance.get())) }
            @if shows_owed { td.number { (widgets::number(customer.owed)) } }
        }
    });
    let mut columns =
        vec!["field-name", "field-email", "field-plan", "field-invite_code", "status", "#balance"];
    columns.extend(shows_owed.then_some("#owed"));
    html! {
        (widgets::table(ui, &ui.t("customers"), &columns, "no-customers", rows))
        (widgets::pager(ui, "cursor", found.next_cursor.as_deref()))
    }
}

pub async fn blank(ui: Ui) -> Response {
    form_page(&ui, None)
}

pub async fn create(Staff(engine): Staff, fields: Fields) -> FormResult {
    let new = NewCustomer {
        name: fields.text("name").unwrap_or_default(),
        email: fields.text("email"),
        external_id: fields.text("external_id"),
        plan: fields.text("plan"),
        invite_code: fields.text("invite_code"),
        credits: fields.credits("credits")?,
        credit_limit: fields.credits("credit_limit")?,
    };
    let customer = engine.customers().create(new).await?;
    done(path(customer.id), "created", &[("name", &customer.name)])
}

/// Only the fields that the operator's role has in its form.
fn as_fields(ui: &Ui, customer: &Customer) -> Fields {
    let detail = |value: &Option<String>| value.clone().filter(|_| ui.may(Action::ChangeCustomer));
    let term = |value: String| Some(value).filter(|_| ui.may(Action::SetTerms));
    Fields::from_iter([
        ("name", detail(&Some(customer.name.clone()))),
        ("email", detail(&customer.email)),
        ("external_id", detail(&customer.external_id)),
        ("invite_code", detail(&customer.invite_code)),
        ("plan", term(customer.base_plan.as_ref().unwrap_or(&customer.plan).clone())),
        ("credit_limit", term(customer.credit_limit.to_string())),
    ])
}

pub async fn edit(Staff(engine): Staff, ui: Ui, Id(id): Id<CustomerId>) -> PageResult {
    Ok(form_page(&ui, Some(&engine.customers().get(id).await?)))
}

pub async fn change(Staff(engine): Staff, ui: Ui, Id(id): Id<CustomerId>, fields: Fields) -> FormResult {
    let before = as_fields(&ui, &engine.customers().get(id).await?);
    fields.require_uncontested(&before)?;
    // A field that the role's form lacks was not cleared.
    let is_changed = |name, action| fields.is_changed(name) && (ui.may(action) || fields.get(name).is_some());
    let detail = |name| is_changed(name, Action::ChangeCustomer).then(|| fields.text(name));
    let credit_limit = fields.credits("credit_limit")?.unwrap_or_default();
    let change = CustomerChange {
        name: detail("name").map(Option::unwrap_or_default),
        email: detail("email"),
        external_id: detail("external_id"),
        invite_code: detail("invite_code"),
        plan: fields.text("plan").filter(|_| is_changed("plan", Action::SetTerms)),
        credit_limit: is_changed("credit_limit", Action::SetTerms).then_some(credit_limit),
        ..CustomerChange::default()
    };
    let changed = engine.customers().change(id, change).await?;
    done(
        path(id),
        if as_fields(&ui, &changed) == before { "unchanged" } else { "saved" },
        &[("name", &changed.name)],
    )
}

pub async fn suspend(Staff(engine): Staff, Id(id): Id<CustomerId>) -> FormResult {
    set_status(&engine, id, CustomerStatus::Suspended).await
}

pub async fn activate(Staff(engine): Staff, Id(id): Id<CustomerId>) -> FormResult {
    set_status(&engine, id, CustomerStatus::Active).await
}

async fn set_status(engine: &Engine, id: CustomerId, status: CustomerStatus) -> FormResult {
    let change = CustomerChange { status: Some(status), ..CustomerChange::default() };
    done(path(id), status.as_str(), &[("name", &engine.customers().change(id, change).await?.name)])
}

/// Without a customer, it creates one.
fn form_page(ui: &Ui, customer: Option<&Customer>) -> Response {
    let given = customer
        .map_or_else(|| Fields::from_iter([("plan", Some("default"))]), |customer| as_fields(ui, customer));
    let (form, is_new) = (Form::new(ui, "customer", given), customer.is_none());
    let digits = ui.snapshot.config.invite_digits;
    let (pattern, hint) =
        (format!(" *([0-9]{{{digits}}}|auto) *"), ui.fill("invite-hint", &[("digits", digits.to_string())]));
    let body = html! {
        section.card.sheet {
            form method="post" action=(ui.path) {
                @if !is_new { (form.originals()) }
                @if ui.may(Action::ChangeCustomer) {
                    (form.input(Input::text("name").required()))
                    (form.input(Input::text("email")))
                    (form.input(Input { pattern: Some(&pattern), hint: Some(&hint), ..Input::text("invite_code") }))
                    (form.input(Input { hint: Some(&ui.t("external-id-hint")), ..Input::text("external_id") }))
                }
                @if ui.may(Action::SetTerms) {
                    (form.select("plan", plans(ui)))
                    (form.input(Input { hint: Some(&ui.t("credit-limit-hint")), ..Input::of("number", "credit_limit") }))
                }
                @if is_new && ui.may(Action::Grant) {
                    (form.input(Input { label: Some("opening-credits"), ..Input::of("number", "credits") }))
                }
                (form.submit(if is_new { "create-customer" } else { "save" }))
            }
        }
    };
    let back =
        html! { @if let Some(customer) = customer { a.button href=(path(customer.id)) { (ui.t("back")) } } };
    AREA.page(ui, &ui.t(if is_new { "new-customer" } else { "edit-customer" }), back, body)
}
