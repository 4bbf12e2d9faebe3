//! The search box, which finds the customer's own calls and keys.

use axum::response::{IntoResponse, Redirect};
use maud::html;
use paystile_engine::{Code, Page, UsageFilter, UsageId};

use super::AREA;
use super::session::SignedIn;
use crate::api::customer::own_row;
use crate::web::widgets::card;
use crate::web::{PageResult, Ui, keys, usage};

pub async fn show(ui: Ui, SignedIn(visitor, engine): SignedIn) -> PageResult {
    let (text, own) = (ui.query.get("q").unwrap_or_default(), visitor.customer.id);
    if text.is_empty() {
        return Ok(Redirect::to(&AREA.path("usage")).into_response());
    }
    if let Ok(id) = text.parse::<UsageId>() {
        match own_row(&engine, own, id).await {
            Ok(_) => return Ok(Redirect::to(&AREA.path(&format!("usage/{id}"))).into_response()),
            Err(problem) if problem.code() == Code::NotFound => {}
            Err(problem) => return Err(problem.into()),
        }
    }
    let found_keys = engine.support().keys(text, Some(own)).await?;
    let filter = UsageFilter {
        customer: Some(own.to_string()),
        idempotency_key: Some(text.to_owned()),
        ..UsageFilter::default()
    };
    let calls = engine.usage().search(filter, ui.query.paging("calls")?).await?.items;
    let body = html! {
        @if found_keys.is_empty() && calls.is_empty() { section.card { p.empty { (ui.t("nothing-found")) } } }
        @if !found_keys.is_empty() {
            (card(&ui.t("keys"), keys::table(&ui, AREA, &Page { items: found_keys, next_cursor: None }, engine.now())))
        }
        @if !calls.is_empty() { (card(&ui.t("calls"), usage::table(&ui, AREA, &calls, None))) }
    };
    Ok(AREA.page(&ui, &ui.t("search"), html! {}, body))
}
