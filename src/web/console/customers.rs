//! Finding, creating and editing customers.

use axum::extract::State;
use axum::response::Response;
use maud::html;
use paystile_engine::{
    Action, CustomerChange, CustomerFilter, CustomerId, CustomerStatus, Engine, NewCustomer,
};

use super::AREA;
use crate::api::extract::Id;
use crate::api::staff::Staff;
use crate::app::App;
use crate::web::form::{Fields, Form, Input, Refused};
use crate::web::widgets::{self, NOTHING};
use crate::web::{PageResult, Shared, Ui, done, money};

const FORM: &str = "customer";

pub fn path(id: CustomerId) -> String {
    AREA.path(&format!("customers/{id}"))
}

fn plans(app: &App) -> Vec<(String, String)> {
    app.snapshot.load().config.plans.iter().map(|(name, plan)| (name.clone(), plan.title.clone())).collect()
}

pub async fn list(State(app): Shared, ui: Ui) -> PageResult {
    let filter = CustomerFilter {
        q: ui.query.text("q"),
        plan: ui.query.text("plan"),
        external_id: ui.query.text("external_id"),
    };
    let found = app.search_customers(filter, ui.query.paging("cursor")?).await?;
    let shows_owed = found.items.iter().any(|customer| !customer.owed.is_zero());
    let rows = found.items.iter().map(|customer| {
        html! {
            td.clip { a href=(path(customer.id)) { (customer.name) } }
            td.clip { (customer.email.as_deref().unwrap_or(NOTHING)) }
            td { (customer.plan) }
            td { (customer.invite_code.as_deref().unwrap_or(NOTHING)) }
            td { (widgets::badge(&ui, "status", customer.status.as_str())) }
            td.number { (money::credits(&ui, customer.balance.get())) }
            @if shows_owed { td.number { (widgets::number(customer.owed)) } }
        }
    });
    let form = Form::new(&ui, "search", ui.query.clone(), None);
    let mut columns =
        vec!["field-name", "field-email", "field-plan", "field-invite_code", "status", "#balance"];
    columns.extend(shows_owed.then_some("#owed"));
    let body = html! {
        section.card {
            form.fields.filters role="search" {
                (form.input(Input::of("search", "q")))
                (form.filter("plan", plans(&app)))
                (form.input(Input::text("external_id")))
                (form.submit("search"))
            }
        }
        section.card {
            (widgets::table(&ui, &ui.t("customers"), &columns, "no-customers", rows))
            (widgets::pager(&ui, "cursor", found.next_cursor.as_deref()))
        }
    };
    let new = html! { @if ui.may(Action::CreateCustomer) { a.button.primary href="/console/customers/new" { (ui.t("new-customer")) } } };
    Ok(AREA.page(&ui, &ui.t("customers"), new, body))
}

pub async fn blank(State(app): Shared, ui: Ui) -> Response {
    form_page(&app, &ui, true, Fields::from_iter([("plan", Some("default"))]), None)
}

pub async fn create(State(app): Shared, Staff(engine): Staff, ui: Ui, fields: Fields) -> PageResult {
    let created = async {
        let new = NewCustomer {
            name: fields.text("name").unwrap_or_default(),
            email: fields.text("email"),
            external_id: fields.text("external_id"),
            plan: fields.text("plan"),
            invite_code: fields.text("invite_code"),
            credits: fields.credits("credits")?,
            credit_limit: fields.credits("credit_limit")?,
        };
        engine.customers().create(new).await
    };
    match created.await {
        Ok(customer) => done(&path(customer.id), "created"),
        Err(problem) => {
            Ok(form_page(&app, &ui, true, Fields::default(), Some(&Refused { form: FORM, fields, problem })))
        }
    }
}

pub async fn edit(State(app): Shared, ui: Ui, Id(id): Id<CustomerId>) -> PageResult {
    let customer = app.engine.customers().get(id).await?;
    let fields = Fields::from_iter([
        ("name", Some(customer.name)),
        ("email", customer.email),
        ("external_id", customer.external_id),
        ("plan", Some(customer.base_plan.unwrap_or(customer.plan))),
        ("invite_code", customer.invite_code),
        ("credit_limit", Some(customer.credit_limit.to_string())),
    ]);
    Ok(form_page(&app, &ui, false, fields, None))
}

pub async fn change(
    State(app): Shared,
    Staff(engine): Staff,
    ui: Ui,
    Id(id): Id<CustomerId>,
    fields: Fields,
) -> PageResult {
    let changed = async {
        // A field that the role's form lacks was not cleared.
        let is_changed =
            |name, action| fields.is_changed(name) && (ui.may(action) || fields.get(name).is_some());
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
        engine.customers().change(id, change).await
    };
    match changed.await {
        Ok(_) => done(&path(id), "saved"),
        Err(problem) => {
            Ok(form_page(&app, &ui, false, Fields::default(), Some(&Refused { form: FORM, fields, problem })))
        }
    }
}

pub async fn suspend(Staff(engine): Staff, Id(id): Id<CustomerId>) -> PageResult {
    set_status(&engine, id, CustomerStatus::Suspended).await
}

pub async fn activate(Staff(engine): Staff, Id(id): Id<CustomerId>) -> PageResult {
    set_status(&engine, id, CustomerStatus::Active).await
}

async fn set_status(engine: &Engine, id: CustomerId, status: CustomerStatus) -> PageResult {
    engine
        .customers()
        .change(id, CustomerChange { status: Some(status), ..CustomerChange::default() })
        .await?;
    done(&path(id), status.as_str())
}

fn form_page(app: &App, ui: &Ui, is_new: bool, fields: Fields, refused: Option<&Refused>) -> Response {
    let form = Form::new(ui, FORM, fields, refused);
    let digits = app.snapshot.load().config.invite_digits;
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
                    (form.select("plan", plans(app)))
                    (form.input(Input { hint: Some(&ui.t("credit-limit-hint")), ..Input::of("number", "credit_limit") }))
                }
                @if is_new && ui.may(Action::Grant) {
                    (form.input(Input { label: Some("opening-credits"), ..Input::of("number", "credits") }))
                }
                (form.submit(if is_new { "create-customer" } else { "save" }))
            }
        }
    };
    Refused::status_on(
        refused,
        AREA.page(ui, &ui.t(if is_new { "new-customer" } else { "edit-customer" }), html! {}, body),
    )
}
