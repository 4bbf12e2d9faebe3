//! The search box, which opens any id, name, address or key prefix.

use axum::extract::State;
use axum::response::{IntoResponse, Redirect};
use maud::html;
use paystile_engine::{
    Code, CustomerFilter, CustomerId, DeliveryId, Engine, GrantId, OperatorId, Page, Problem, UsageFilter,
    UsageId, UsageRow, UserId,
};

use super::{AREA, attention, customers};
use crate::web::fields::Fields;
use crate::web::widgets::card;
use crate::web::{PageResult, Shared, Ui, keys, links, usage};

pub async fn show(State(app): Shared, ui: Ui) -> PageResult {
    let engine = &app.engine;
    let Some(text) = ui.query.get("q") else {
        return Ok(Redirect::to(&AREA.path("customers")).into_response());
    };
    if let Some(page) = page_of(engine, text).await? {
        return Ok(Redirect::to(&page).into_response());
    }
    let found_keys = engine.support().keys(text, None).await?;
    let filter = CustomerFilter { q: Some(text.to_owned()), ..CustomerFilter::default() };
    let mut found = app.search_customers(filter, ui.query.paging("cursor")?).await?;
    for id in engine
        .support()
        .customers(text)
        .await?
        .into_iter()
        .chain(found_keys.iter().map(|key| key.customer_id))
    {
        if found.items.iter().all(|customer| customer.id != id) {
            found.items.insert(0, engine.customers().get_even_if_erased(id).await?);
        }
    }
    let calls = calls_with_idempotency_key(engine, &ui, text).await?;
    let is_route = ui.snapshot.config.routes.all().iter().any(|route| route.name == text);
    if let ([only], [], [], false) = (&found.items[..], &found_keys[..], &calls.items[..], is_route) {
        return Ok(Redirect::to(&links::customer_path(only.id)).into_response());
    }
    let names = engine.customers().names(calls.items.iter().map(|row| row.customer_id).collect()).await?;
    let is_empty = found.items.is_empty() && calls.items.is_empty() && !is_route;
    let body = html! {
        @if is_empty { section.card { p.empty { (ui.t("nothing-found")) } } }
        @if !found_keys.is_empty() {
            (card(&ui.t("keys"), keys::table(&ui, AREA, &Page { items: found_keys, next_cursor: None }, engine.now())))
        }
        @if !found.items.is_empty() { (card(&ui.t("customers"), customers::table(&ui, &found))) }
        @if !calls.items.is_empty() { (card(&ui.t("calls"), usage::table(&ui, AREA, &calls.items, Some(&names)))) }
        @if is_route { (card(&ui.t("routes"), links::route(&ui, AREA, text))) }
    };
    Ok(AREA.page(&ui, &ui.t("search"), html! {}, body))
}

async fn calls_with_idempotency_key(engine: &Engine, ui: &Ui, text: &str) -> Result<Page<UsageRow>, Problem> {
    let filter = UsageFilter { idempotency_key: Some(text.to_owned()), ..UsageFilter::default() };
    engine.usage().search(filter, ui.query.paging("calls")?).await
}

/// The address for an id that has a page of its own.
pub async fn page_of(engine: &Engine, text: &str) -> Result<Option<String>, Problem> {
    let page = if let Ok(id) = text.parse::<UsageId>() {
        if_found(engine.usage().get(id).await)?.map(|_| AREA.path(&format!("usage/{id}")))
    } else if let Ok(id) = text.parse::<CustomerId>() {
        if_found(engine.customers().get_even_if_erased(id).await)?.map(|_| links::customer_path(id))
    } else if let Ok(id) = text.parse::<GrantId>() {
        if_found(engine.grants().get(id).await)?.map(|_| links::grant_path(id))
    } else if let Ok(id) = text.parse::<UserId>() {
        if_found(engine.users().get(id).await)?.map(|user| links::customer_path(user.customer_id))
    } else if text.parse::<DeliveryId>().is_ok() {
        Some(attention::PATH.to_owned())
    } else if text.parse::<OperatorId>().is_ok() {
        Some(Fields::default().link(&AREA.path("audit"), &[("actor", text)]))
    } else {
        engine.support().payment(text).await?.map(|payment| links::payment_path(payment.id))
    };
    Ok(page)
}

fn if_found<T>(result: Result<T, Problem>) -> Result<Option<T>, Problem> {
    match result {
        Err(problem) if problem.code() == Code::NotFound => Ok(None),
        other => other.map(Some),
    }
}
