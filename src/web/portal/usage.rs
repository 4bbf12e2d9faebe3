use axum::extract::State;
use maud::html;
use paystile_engine::{Engine, Problem, UsageFilter, UsageId, Visitor};

use super::AREA;
use super::session::SignedIn;
use crate::api;
use crate::api::customer::{own_row, own_usage};
use crate::api::extract::{Id, PageQuery};
use crate::api::prices::price_list;
use crate::web::{PageResult, Shared, Ui, usage};

fn filter(engine: &Engine, ui: &Ui, visitor: &Visitor) -> Result<UsageFilter, Problem> {
    own_usage(engine, visitor.customer.id, usage::query(ui)?)
}

pub async fn search(State(app): Shared, ui: Ui, SignedIn(visitor, engine): SignedIn) -> PageResult {
    let found = async {
        Ok((engine.usage().search(filter(&engine, &ui, &visitor)?, ui.query.paging("cursor")?).await?, None))
    };
    let routes = price_list(&app.snapshot.load().config, &visitor.customer.plan, |_| None)
        .into_iter()
        .map(|price| price.route)
        .collect();
    usage::search_page(&ui, AREA, routes, found.await)
}

pub async fn export(ui: Ui, SignedIn(visitor, engine): SignedIn) -> PageResult {
    Ok(api::usage::export(engine.clone(), filter(&engine, &ui, &visitor)?, PageQuery::default()).await?)
}

pub async fn show(ui: Ui, SignedIn(visitor, engine): SignedIn, Id(id): Id<UsageId>) -> PageResult {
    let row = own_row(&engine, visitor.customer.id, id).await?;
    Ok(AREA.page(&ui, &ui.t("call"), html! {}, usage::call(&ui, &row, None, html! {})))
}
