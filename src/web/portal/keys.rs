use axum::extract::State;
use maud::html;
use paystile_engine::{Action, Key, KeyId, Problem};

use super::AREA;
use super::session::{self, SignedIn};
use crate::api::extract::Id;
use crate::web::fields::Fields;
use crate::web::{FormResult, PageResult, Shared, Ui, keys};

const PATH: &str = "/_paystile/keys";

pub async fn show(ui: Ui, SignedIn(visitor, engine): SignedIn) -> PageResult {
    let customer = &visitor.customer;
    let issued = engine.keys().list(customer.id, ui.query.paging(keys::CURSOR)?).await?;
    let body = html! {
        section.card {
            (keys::table(&ui, AREA, &issued, engine.now()))
            @if visitor.may_create_keys() { (keys::form(&ui, PATH, &customer.plan)) } @else { p.hint { (ui.t("limited-key")) } }
        }
    };
    Ok(AREA.page(&ui, &ui.t("keys"), html! {}, body))
}

pub async fn issue(ui: Ui, SignedIn(visitor, engine): SignedIn, fields: Fields) -> FormResult {
    keys::issued(
        PATH,
        "key-made",
        &engine.keys().issue(visitor.customer.id, keys::read(&ui, &fields)?).await?,
    )
}

async fn to_change(SignedIn(visitor, engine): &SignedIn, id: KeyId) -> Result<Key, Problem> {
    let key = engine.keys().get(id).await?;
    visitor.require(Action::ChangeKey, &key).map(|()| key)
}

pub async fn edit(ui: Ui, signed_in: SignedIn, Id(id): Id<KeyId>) -> PageResult {
    Ok(keys::edit_page(&ui, AREA, &to_change(&signed_in, id).await?, &signed_in.0.customer.plan, PATH))
}

pub async fn change(ui: Ui, signed_in: SignedIn, Id(id): Id<KeyId>, fields: Fields) -> FormResult {
    keys::change(&signed_in.1, &ui, &to_change(&signed_in, id).await?, &fields, PATH).await
}

pub async fn rotate(
    State(app): Shared,
    ui: Ui,
    SignedIn(visitor, engine): SignedIn,
    Id(id): Id<KeyId>,
) -> FormResult {
    let issued = engine.keys().rotate_once(id, keys::GRACE).await?;
    // Move the session to the new key, since the old one is about to expire.
    let mut moved = None;
    if let Some(key) = issued.key.as_ref().filter(|_| visitor.signed_in_with(id)) {
        moved = session::of_key(&app, key).await.ok();
    }
    Ok(keys::issued(PATH, "rotated", &issued)?.setting(moved.map(|moved| session::cookie(&app, &ui, &moved))))
}

pub async fn revoke(SignedIn(_, engine): SignedIn, Id(id): Id<KeyId>) -> FormResult {
    keys::revoke(&engine, id, |_| PATH.to_owned()).await
}
