use maud::html;
use paystile_engine::UsageId;

use super::AREA;
use super::session::SignedIn;
use crate::api::customer::own_row;
use crate::api::extract::Id;
use crate::api::prices::price_list;
use crate::web::call::Call;
use crate::web::{PageResult, Ui, usage};

pub async fn search(mut ui: Ui, SignedIn(visitor, engine): SignedIn) -> PageResult {
    if let Some(call) = usage::pasted_call(&ui, AREA) {
        return Ok(call);
    }
    let found = async {
        let filter = usage::filter(&engine, &ui, Some(visitor.customer.id)).await?;
        Ok((engine.usage().search(filter, ui.query.paging("cursor")?).await?, None))
    }
    .await;
    let found = ui.filtered(usage::FORM, found)?;
    let routes = price_list(&ui.snapshot.config, &visitor.customer.plan, |_| None)
        .into_iter()
        .map(|price| price.route);
    Ok(usage::search_page(&ui, AREA, routes.collect(), None, found))
}

pub async fn export(ui: Ui, SignedIn(visitor, engine): SignedIn) -> PageResult {
    usage::export(&engine, &ui, usage::filter(&engine, &ui, Some(visitor.customer.id)).await).await
}

pub async fn show(ui: Ui, SignedIn(visitor, engine): SignedIn, Id(id): Id<UsageId>) -> PageResult {
    let call = Call::read(&engine, own_row(&engine, visitor.customer.id, id).await?).await?;
    Ok(AREA.page(&ui, &ui.t("call"), html! {}, call.cards(&ui, AREA, None, html! {})))
}
