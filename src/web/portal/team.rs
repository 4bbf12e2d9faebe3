//! An owner's view of the team.

use maud::html;
use paystile_engine::UserId;

use super::AREA;
use super::session::SignedIn;
use crate::api::extract::Id;
use crate::web::fields::Fields;
use crate::web::{FormResult, PageResult, Ui, users};

const PATH: &str = "/_paystile/team";

pub async fn show(ui: Ui, SignedIn(visitor, engine): SignedIn) -> PageResult {
    visitor.require_owner()?;
    let team = engine.users().list(visitor.customer.id, ui.query.paging(users::CURSOR)?).await?;
    let body = html! { section.card {
        (users::table(&ui, AREA, &team))
        @if ui.snapshot.config.mail.is_some() { (users::form(&ui, PATH)) }
    } };
    Ok(AREA.page(&ui, &ui.t("team"), html! {}, body))
}

pub async fn invite(ui: Ui, SignedIn(visitor, engine): SignedIn, fields: Fields) -> FormResult {
    users::invite(&engine, &ui, visitor.customer.id, &fields, PATH).await
}

pub async fn ask(ui: Ui, SignedIn(visitor, engine): SignedIn, Id(id): Id<UserId>) -> PageResult {
    visitor.require_owner()?;
    Ok(users::removal_page(&ui, AREA, &engine.users().get(id).await?, PATH))
}

pub async fn remove(SignedIn(visitor, engine): SignedIn, Id(id): Id<UserId>, fields: Fields) -> FormResult {
    visitor.require_owner()?;
    users::remove(&engine, id, &fields, |_| PATH.to_owned()).await
}
