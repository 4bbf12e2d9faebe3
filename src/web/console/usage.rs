//! Searching the usage log, and refunding or resolving one call.

use axum::extract::State;
use maud::{Markup, html};
use paystile_engine::{Action, Engine, Problem, RefundRequest, UsageFilter, UsageId, UsageRow};
use paystile_ledger::Outcome;

use super::AREA;
use crate::api::extract::Id;
use crate::api::staff::Staff;
use crate::app::App;
use crate::web::call::Call;
use crate::web::customer_choice::CustomerChoice;
use crate::web::fields::Fields;
use crate::web::form::{Form, Input};
use crate::web::reply::Phrase;
use crate::web::widgets::{self, number};
use crate::web::{FormResult, PageResult, Shared, Ui, done, links, usage};

/// The filter in the page's address.
pub async fn filter(app: &App, ui: &Ui) -> Result<UsageFilter, Problem> {
    filter_for(app, ui, &CustomerChoice::read(app, ui.query.get("customer")).await?).await
}

async fn filter_for(app: &App, ui: &Ui, customer: &CustomerChoice) -> Result<UsageFilter, Problem> {
    Ok(UsageFilter { customer: customer.id("customer")?, ..usage::filter(&app.engine, ui, None).await? })
}

pub async fn search(State(app): Shared, mut ui: Ui) -> PageResult {
    if let Some(call) = usage::pasted_call(&ui, AREA) {
        return Ok(call);
    }
    let customer = CustomerChoice::read(&app, ui.query.get("customer")).await?;
    let found = async {
        let page = app
            .engine
            .usage()
            .search(filter_for(&app, &ui, &customer).await?, ui.query.paging("cursor")?)
            .await?;
        let names =
            app.engine.customers().names(page.items.iter().map(|row| row.customer_id).collect()).await?;
        Ok((page, Some(names)))
    }
    .await;
    let found = ui.filtered(usage::FORM, found)?;
    let routes = ui
        .snapshot
        .config
        .routes
        .all()
        .iter()
        .filter(|route| !route.public)
        .map(|route| route.name.to_string());
    Ok(usage::search_page(&ui, AREA, routes.collect(), Some(&customer), found))
}

pub async fn export(State(app): Shared, ui: Ui) -> PageResult {
    usage::export(&app.engine, &ui, filter(&app, &ui).await).await
}

fn path(id: UsageId) -> String {
    AREA.path(&format!("usage/{id}"))
}

pub async fn show(Staff(engine): Staff, ui: Ui, Id(id): Id<UsageId>) -> PageResult {
    let call = Call::read(&engine, engine.usage().get(id).await?).await?;
    let row = &call.row;
    let names = engine.customers().names(vec![row.customer_id]).await?;
    let actions = html! {
        @if row.outcome == Outcome::Unknown { (resolve_buttons(&ui, row)) }
        @if !row.charged.is_zero() && row.outcome != Outcome::Streaming && row.refunded_at.is_none() && ui.may(Action::RefundCall) { (refund_form(&ui, row)) }
    };
    let body = call.cards(&ui, AREA, Some(links::customer(&names, row.customer_id)), actions);
    Ok(AREA.page(&ui, &ui.t("call"), html! {}, body))
}

/// For messages about it. A charge that the operator made has no path.
fn name(row: &UsageRow) -> String {
    if row.path.is_empty() { row.id.to_string() } else { format!("{} {}", row.method, row.path) }
}

fn refund_form(ui: &Ui, row: &UsageRow) -> Markup {
    let form = Form::new(ui, "refund", Fields::from_iter([("credits", Some(row.charged.to_string()))]));
    let most = ui.fill("refund-hint", &[("credits", number(row.charged))]);
    html! {
        form.fields method="post" action={ (path(row.id)) "/refund" } {
            (form.input(Input { hint: Some(&most), ..Input::of("number", "credits").required() }))
            (form.input(Input::text("reason")))
            (form.input(Input::of("date", "expires_at")))
            (form.submit_if_confirmed("refund", &Phrase::confirming("refund", &name(row))))
        }
    }
}

pub fn resolve_buttons(ui: &Ui, row: &UsageRow) -> Markup {
    let answers = if ui.may(Action::ResolveCall) { &["happened", "did-not-happen"][..] } else { &[] };
    html! { @for answer in answers { (widgets::confirmed_action(ui, &format!("{}/{answer}", path(row.id)), answer, &name(row))) } }
}

pub async fn refund(Staff(engine): Staff, ui: Ui, Id(id): Id<UsageId>, fields: Fields) -> FormResult {
    let row = engine.usage().get(id).await?;
    let request = RefundRequest {
        credits: fields.credits("credits")?,
        reason: fields.text("reason"),
        expires_at: fields.end_of_day("expires_at", &ui.calendar)?,
    };
    let credits = number(engine.refunds().refund(id, request).await?.refunded);
    done(path(id), "refunded", &[("name", &name(&row)), ("credits", &credits)])
}

pub async fn happened(Staff(engine): Staff, Id(id): Id<UsageId>) -> FormResult {
    resolve(&engine, id, true).await
}

pub async fn did_not_happen(Staff(engine): Staff, Id(id): Id<UsageId>) -> FormResult {
    resolve(&engine, id, false).await
}

async fn resolve(engine: &Engine, id: UsageId, happened: bool) -> FormResult {
    let row = engine.idempotency().resolve(id, happened).await?;
    done(path(id), if happened { "happened" } else { "did-not-happen" }, &[("name", &name(&row))])
}
