//! The forms for a customer's keys.

use maud::html;
use paystile_engine::{CustomerId, Engine, IssuedKey, KeyId};

use super::customers::path;
use super::{AREA, account};
use crate::api::extract::Id;
use crate::api::staff::Staff;
use crate::web::form::{Fields, Refused};
use crate::web::{PageResult, Ui, done, keys};

pub async fn issue(Staff(engine): Staff, ui: Ui, Id(id): Id<CustomerId>, fields: Fields) -> PageResult {
    match async { engine.keys().issue(id, keys::read(&ui, &fields)?).await }.await {
        Ok(issued) => show(&engine, &ui, issued).await,
        Err(problem) => {
            account::page(&engine, &ui, id, html! {}, Some(&Refused { form: keys::FORM, fields, problem }))
                .await
        }
    }
}

pub async fn rotate(Staff(engine): Staff, ui: Ui, Id(id): Id<KeyId>) -> PageResult {
    show(&engine, &ui, engine.keys().rotate(id, keys::GRACE).await?).await
}

async fn show(engine: &Engine, ui: &Ui, issued: IssuedKey) -> PageResult {
    account::page(engine, ui, issued.details.customer_id, keys::shown_once(ui, &issued), None).await
}

pub async fn edit(Staff(engine): Staff, ui: Ui, Id(id): Id<KeyId>) -> PageResult {
    Ok(keys::edit_page(&ui, AREA, &engine.keys().get(id).await?, None))
}

pub async fn change(Staff(engine): Staff, ui: Ui, Id(id): Id<KeyId>, fields: Fields) -> PageResult {
    let key = engine.keys().get(id).await?;
    match async { engine.keys().change(id, keys::read_change(&ui, &fields)?).await }.await {
        Ok(_) => done(&path(key.customer_id), "saved"),
        Err(problem) => {
            Ok(keys::edit_page(&ui, AREA, &key, Some(&Refused { form: keys::FORM, fields, problem })))
        }
    }
}

pub async fn revoke(Staff(engine): Staff, Id(id): Id<KeyId>) -> PageResult {
    engine.keys().revoke(id).await?;
    done(&path(engine.keys().get(id).await?.customer_id), "revoked")
}
