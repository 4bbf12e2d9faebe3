use axum::extract::State;
use maud::{Markup, html};
use paystile_engine::{Action, Code, Credential, Engine, KeyId, Visitor};

use super::AREA;
use super::session::{self, SignedIn};
use crate::api::extract::Id;
use crate::web::form::{Fields, Refused};
use crate::web::{PageResult, Shared, Ui, done, keys};

const PATH: &str = "/_paystile/keys";

pub async fn show(ui: Ui, SignedIn(visitor, engine): SignedIn) -> PageResult {
    page(&ui, &visitor, &engine, html! {}, None).await
}

async fn page(
    ui: &Ui,
    visitor: &Visitor,
    engine: &Engine,
    notice: Markup,
    refused: Option<&Refused>,
) -> PageResult {
    let issued = engine.keys().list(visitor.customer.id, ui.query.paging(keys::CURSOR)?).await?;
    let body = html! {
        (notice)
        section.card {
            (keys::table(ui, AREA, &issued, engine.now()))
            @if visitor.may_create_keys() { (keys::form(ui, PATH, refused)) } @else { p.hint { (ui.t("limited-key")) } }
        }
    };
    Ok(Refused::status_on(refused, AREA.page(ui, &ui.t("keys"), html! {}, body)))
}

pub async fn issue(ui: Ui, SignedIn(visitor, engine): SignedIn, fields: Fields) -> PageResult {
    match async { engine.keys().issue(visitor.customer.id, keys::read(&ui, &fields)?).await }.await {
        Ok(issued) => page(&ui, &visitor, &engine, keys::shown_once(&ui, &issued), None).await,
        Err(problem) if problem.code() == Code::Forbidden => Err(problem.into()),
        Err(problem) => {
            page(&ui, &visitor, &engine, html! {}, Some(&Refused { form: keys::FORM, fields, problem })).await
        }
    }
}

pub async fn edit(ui: Ui, SignedIn(visitor, engine): SignedIn, Id(id): Id<KeyId>) -> PageResult {
    let key = engine.keys().get(id).await?;
    visitor.require(Action::ChangeKey, &key)?;
    Ok(keys::edit_page(&ui, AREA, &key, None))
}

pub async fn change(
    ui: Ui,
    SignedIn(visitor, engine): SignedIn,
    Id(id): Id<KeyId>,
    fields: Fields,
) -> PageResult {
    let key = engine.keys().get(id).await?;
    visitor.require(Action::ChangeKey, &key)?;
    match async { engine.keys().change(id, keys::read_change(&ui, &fields)?).await }.await {
        Ok(_) => done(PATH, "saved"),
        Err(problem) => {
            Ok(keys::edit_page(&ui, AREA, &key, Some(&Refused { form: keys::FORM, fields, problem })))
        }
    }
}

pub async fn rotate(
    State(app): Shared,
    mut ui: Ui,
    SignedIn(mut visitor, engine): SignedIn,
    Id(id): Id<KeyId>,
) -> PageResult {
    let issued = engine.keys().rotate(id, keys::GRACE).await?;
    let notice = keys::shown_once(&ui, &issued);
    // Move the session to the new key, since the old one is about to expire.
    let mut moved = None;
    if visitor.signed_in_with(id) {
        moved = session::of_key(&app, &issued.key.unwrap_or_default()).await.ok();
        std::sync::Arc::make_mut(&mut visitor).credential = Credential::Key(issued.details);
        ui.visitor = Some(visitor.clone());
    }
    let page = page(&ui, &visitor, &engine, notice, None).await?;
    Ok(match moved {
        Some(moved) => session::keep(&app, &ui, &moved, page),
        None => page,
    })
}

pub async fn revoke(SignedIn(_, engine): SignedIn, Id(id): Id<KeyId>) -> PageResult {
    engine.keys().revoke(id).await?;
    done(PATH, "revoked")
}
