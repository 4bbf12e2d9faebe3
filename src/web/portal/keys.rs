use axum::extract::State;
use maud::{Markup, html};
use paystile_engine::{Code, Engine, KeyId, Problem, Visitor};

use super::AREA;
use super::sign_in::{self, SignedIn};
use crate::api::extract::Id;
use crate::app::App;
use crate::web::form::{Fields, Refused};
use crate::web::{PageResult, Shared, Ui, done, keys, widgets};

const PATH: &str = "/_paystile/keys";

pub async fn show(State(app): Shared, ui: Ui, SignedIn(visitor, engine): SignedIn) -> PageResult {
    page(&app, &ui, &visitor, &engine, html! {}, None).await
}

async fn page(
    app: &App,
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
            (keys::table(ui, AREA, &issued, app.engine.now(), |key| visitor.may_change(key)))
            @if visitor.may_issue_keys() { (keys::form(ui, PATH, refused)) } @else { p.hint { (ui.t("limited-key")) } }
        }
    };
    Ok(Refused::status_on(refused, AREA.page(ui, &ui.t("keys"), html! {}, body)))
}

fn limited(ui: &Ui) -> Problem {
    Problem::new(Code::RouteNotAllowed, ui.t("limited-key"))
}

pub async fn issue(
    State(app): Shared,
    ui: Ui,
    SignedIn(visitor, engine): SignedIn,
    fields: Fields,
) -> PageResult {
    if !visitor.may_issue_keys() {
        return Err(limited(&ui).into());
    }
    match async { engine.keys().issue(visitor.customer.id, keys::read(&fields)?).await }.await {
        Ok(issued) => {
            page(
                &app,
                &ui,
                &visitor,
                &engine,
                widgets::secret(&ui, "key-shown-once", &issued.key.unwrap_or_default()),
                None,
            )
            .await
        }
        Err(problem) => {
            page(&app, &ui, &visitor, &engine, html! {}, Some(&Refused { form: keys::FORM, fields, problem }))
                .await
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
    let secret = issued.key.unwrap_or_default();
    // Move the session to the new key, since the old one is about to expire.
    let mut ticket = None;
    if visitor.signed_in_with(id) {
        ticket = sign_in::ticket_for(&app, &secret).await.ok();
        visitor.key = Some(issued.details);
    }
    let page =
        page(&app, &ui, &visitor, &engine, widgets::secret(&ui, "key-shown-once", &secret), None).await?;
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
