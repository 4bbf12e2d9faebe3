//! An owner's view of the team.

use maud::html;
use paystile_engine::{Engine, UserId, Visitor};

use super::AREA;
use super::session::SignedIn;
use crate::api::extract::Id;
use crate::web::form::{Fields, Refused};
use crate::web::{PageResult, Ui, done, users};

const PATH: &str = "/_paystile/team";

pub async fn show(ui: Ui, SignedIn(visitor, engine): SignedIn) -> PageResult {
    page(&ui, &visitor, &engine, None).await
}

async fn page(ui: &Ui, visitor: &Visitor, engine: &Engine, refused: Option<&Refused>) -> PageResult {
    visitor.require_owner()?;
    let team = engine.users().list(visitor.customer.id, ui.query.paging(users::CURSOR)?).await?;
    let body = html! { section.card {
        (users::table(ui, AREA, &team))
        @if ui.snapshot.config.mail.is_some() { (users::form(ui, PATH, refused)) }
    } };
    Ok(Refused::status_on(refused, AREA.page(ui, &ui.t("team"), html! {}, body)))
}

pub async fn invite(ui: Ui, SignedIn(visitor, engine): SignedIn, fields: Fields) -> PageResult {
    match async { engine.users().invite(visitor.customer.id, users::read(&ui, &fields)?).await }.await {
        Ok(_) => done(PATH, "invited"),
        Err(problem) => {
            page(&ui, &visitor, &engine, Some(&Refused { form: users::FORM, fields, problem })).await
        }
    }
}

pub async fn ask(ui: Ui, SignedIn(visitor, engine): SignedIn, Id(id): Id<UserId>) -> PageResult {
    visitor.require_owner()?;
    Ok(users::removal_page(&ui, AREA, &engine.users().get(id).await?, None))
}

pub async fn remove(
    ui: Ui,
    SignedIn(visitor, engine): SignedIn,
    Id(id): Id<UserId>,
    fields: Fields,
) -> PageResult {
    visitor.require_owner()?;
    let user = engine.users().get(id).await?;
    match engine.users().remove(id, fields.get("revoke_keys").is_some()).await {
        Ok(_) => done(PATH, "user-removed"),
        Err(problem) => {
            Ok(users::removal_page(&ui, AREA, &user, Some(&Refused { form: users::FORM, fields, problem })))
        }
    }
}
