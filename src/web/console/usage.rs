use axum::extract::State;
use maud::{Markup, html};
use paystile_engine::{Action, Code, RefundRequest, UsageId, UsageRow};
use paystile_ledger::Outcome;

use super::AREA;
use crate::api;
use crate::api::extract::{Id, PageQuery};
use crate::api::staff::Staff;
use crate::app::App;
use crate::web::form::{Fields, Form, Input, Refused};
use crate::web::{PageResult, Shared, Ui, done, usage, widgets};

const REFUND_FORM: &str = "refund";

pub async fn search(State(app): Shared, ui: Ui) -> PageResult {
    let found = async {
        let page = app
            .engine
            .usage()
            .search(usage::query(&ui)?.filter(&app.engine.calendar())?, ui.query.paging("cursor")?)
            .await?;
        let names =
            app.engine.customers().names(page.items.iter().map(|row| row.customer_id).collect()).await?;
        Ok((page, Some(names)))
    };
    let snapshot = app.snapshot.load_full();
    let routes = snapshot
        .config
        .routes
        .all()
        .iter()
        .filter(|route| !route.public)
        .map(|route| route.name.to_string())
        .collect();
    usage::search_page(&ui, AREA, routes, found.await)
}

pub async fn export(State(app): Shared, ui: Ui) -> PageResult {
    Ok(api::usage::export(
        app.engine.clone(),
        usage::query(&ui)?.filter(&app.engine.calendar())?,
        PageQuery::default(),
    )
    .await?)
}

fn path(id: UsageId) -> String {
    AREA.path(&format!("usage/{id}"))
}

pub async fn show(State(app): Shared, ui: Ui, Id(id): Id<UsageId>) -> PageResult {
    page(&app, &ui, id, None).await
}

async fn page(app: &App, ui: &Ui, id: UsageId, refused: Option<&Refused>) -> PageResult {
    let row = app.engine.usage().get(id).await?;
    let names = app.engine.customers().names(vec![row.customer_id]).await?;
    let actions = html! {
        @if row.outcome == Outcome::Unknown { (resolve_buttons(ui, &row)) }
        @if !row.charged.is_zero() && row.refunded_at.is_none() && ui.may(Action::RefundCall) { (refund_form(ui, &row, refused)) }
    };
    let body = usage::call(ui, &row, Some(usage::customer_link(&names, row.customer_id)), actions);
    Ok(Refused::status_on(refused, AREA.page(ui, &ui.t("call"), html! {}, body)))
}

fn refund_form(ui: &Ui, row: &UsageRow, refused: Option<&Refused>) -> Markup {
    let form =
        Form::new(ui, REFUND_FORM, Fields::from_iter([("credits", Some(row.charged.to_string()))]), refused);
    let most = ui.fill("refund-hint", &[("credits", widgets::number(row.charged))]);
    html! {
        form.fields method="post" action={ (path(row.id)) "/refund" } data-confirm=(ui.t("refund-confirm")) {
            (form.input(Input { hint: Some(&most), ..Input::of("number", "credits").required() }))
            (form.input(Input::text("reason")))
            (form.input(Input::of("date", "expires_at")))
            (form.submit("refund"))
        }
    }
}

pub fn resolve_buttons(ui: &Ui, row: &UsageRow) -> Markup {
    let answers = if ui.may(Action::ResolveCall) { &["happened", "did-not-happen"][..] } else { &[] };
    html! { @for answer in answers { (widgets::confirmed_action(ui, &format!("{}/{answer}", path(row.id)), answer)) } }
}

pub async fn refund(
    State(app): Shared,
    Staff(engine): Staff,
    ui: Ui,
    Id(id): Id<UsageId>,
    fields: Fields,
) -> PageResult {
    let refunded = async {
        let request = RefundRequest {
            credits: fields.credits("credits")?,
            reason: fields.text("reason"),
            expires_at: fields.end_of_day("expires_at", &ui.calendar)?,
        };
        engine.refunds().refund(id, request).await
    };
    match refunded.await {
        Ok(_) => done(&path(id), "refunded"),
        Err(problem) if problem.code() == Code::InvalidRequest => {
            page(&app, &ui, id, Some(&Refused { form: REFUND_FORM, fields, problem })).await
        }
        Err(problem) => Err(problem.into()),
    }
}

pub async fn happened(Staff(engine): Staff, Id(id): Id<UsageId>) -> PageResult {
    engine.idempotency().resolve(id, true).await?;
    done(&path(id), "resolved")
}

pub async fn did_not_happen(Staff(engine): Staff, Id(id): Id<UsageId>) -> PageResult {
    engine.idempotency().resolve(id, false).await?;
    done(&path(id), "resolved")
}
