use axum::extract::State;
use maud::{Markup, html};
use paystile_engine::{UsageId, UsageRow};
use paystile_ledger::Outcome;

use super::AREA;
use crate::api;
use crate::api::extract::{Id, PageQuery};
use crate::web::{PageResult, Shared, Ui, done, usage, widgets};

pub async fn search(State(app): Shared, ui: Ui) -> PageResult {
    let found = async {
        let page = app
            .engine
            .usage()
            .search(usage::query(&ui.query)?.filter(&app.engine.calendar())?, ui.query.paging("cursor")?)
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
        usage::query(&ui.query)?.filter(&app.engine.calendar())?,
        PageQuery::default(),
    )
    .await?)
}

fn path(id: UsageId) -> String {
    AREA.path(&format!("usage/{id}"))
}

pub async fn show(State(app): Shared, ui: Ui, Id(id): Id<UsageId>) -> PageResult {
    let row = app.engine.usage().get(id).await?;
    let names = app.engine.customers().names(vec![row.customer_id]).await?;
    let actions = html! {
        @if row.outcome == Outcome::Unknown { (resolve_buttons(&ui, &row)) }
        @if !row.charged.is_zero() && row.refunded_at.is_none() { (widgets::confirmed_action(&ui, &format!("{}/refund", path(id)), "refund")) }
    };
    let body = usage::call(&ui, &row, Some(usage::customer_link(&names, row.customer_id)), actions);
    Ok(AREA.page(&ui, &ui.t("call"), html! {}, body))
}

pub fn resolve_buttons(ui: &Ui, row: &UsageRow) -> Markup {
    html! { @for answer in ["happened", "did-not-happen"] { (widgets::confirmed_action(ui, &format!("{}/{answer}", path(row.id)), answer)) } }
}

pub async fn refund(State(app): Shared, Id(id): Id<UsageId>) -> PageResult {
    app.engine.refunds().refund(id, Default::default()).await?;
    done(&path(id), "refunded")
}

pub async fn happened(State(app): Shared, Id(id): Id<UsageId>) -> PageResult {
    app.engine.idempotency().resolve(id, true).await?;
    done(&path(id), "resolved")
}

pub async fn did_not_happen(State(app): Shared, Id(id): Id<UsageId>) -> PageResult {
    app.engine.idempotency().resolve(id, false).await?;
    done(&path(id), "resolved")
}
