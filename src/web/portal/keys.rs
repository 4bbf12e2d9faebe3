use axum::extract::State;
use maud::{Markup, html};
use paystile_engine::{Code, Engine, KeyId, Problem, Visitor};

use super::AREA;
use super::sign_in::{self, SignedIn};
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
            (keys::table(ui, AREA, &issued, engine.now(), |key| visitor.may_change(key)))
            @if visitor.may_issue_keys() { (keys::form(ui, PATH, refused)) } @else { p.hint { (ui.t("limited-key")) } }
        }
    };
    Ok(Refused::status_on(refused, AREA.page(ui, &ui.t("keys"), html! {}, body)))
}

fn limited(ui: &Ui) -> Problem {
    Problem::new(Code::RouteNotAllowed, ui.t("limited-key"))
}

pub async fn issue(ui: Ui, SignedIn(visitor, engine): SignedIn, fields: Fields) -> PageResult {
    if !visitor.may_issue_keys() {
        return Err(limited(&ui).into());
    }
    match async { engine.keys().issue(visitor.customer.id, keys::read(&fields, &engine.calendar())?).await }
        .await
    {
        Ok(issued) => page(&ui, &visitor, &engine, keys::shown_once(&ui, &issued), None).await,
        Err(problem) => {
            page(&ui, &visitor, &engine, html! {}, Some(&Refused { form: keys::FORM, fields, problem })).await
        }
    }
}

async fn require_changeable(ui: &Ui, visitor: &Visitor, engine: &Engine, id: KeyId) -> Result<(), Problem> {
    match engine.keys().get(id).await? {
        key if visitor.may_change(&key) => Ok(()),
        key if key.customer_id == visitor.customer.id => Err(limited(ui)),
        _ => Err(Problem::not_found("key")),
    }
}

pub async fn rotate(
    State(app): Shared,
    ui: Ui,
    SignedIn(mut visitor, engine): SignedIn,
    Id(id): Id<KeyId>,
) -> PageResult {
    require_changeable(&ui, &visitor, &engine, id).await?;
    let issued = engine.keys().rotate(id, keys::GRACE).await?;
    let notice = keys::shown_once(&ui, &issued);
    // Move the session to the new key, since the old one is about to expire.
    let mut ticket = None;
    if visitor.signed_in_with(id) {
        ticket = sign_in::ticket_for(&app, &issued.key.unwrap_or_default()).await.ok();
        visitor.key = Some(issued.details);
    }
    let page = page(&ui, &visitor, &engine, notice, None).await?;
    Ok(match ticket {
        Some(ticket) => sign_in::keep(&app, &ui, &ticket, page),
        None => page,
    })
}

pub async fn revoke(ui: Ui, SignedIn(visitor, engine): SignedIn, Id(id): Id<KeyId>) -> PageResult {
    require_changeable(&ui, &visitor, &engine, id).await?;
    engine.keys().revoke(id).await?;
    done(PATH, "revoked")
}
