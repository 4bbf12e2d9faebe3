//! The forms for a customer's keys.

use paystile_engine::{CustomerId, KeyId};

use super::AREA;
use crate::api::extract::Id;
use crate::api::staff::Staff;
use crate::web::fields::Fields;
use crate::web::links::customer_path;
use crate::web::{FormResult, PageResult, Ui, keys};

pub async fn issue(Staff(engine): Staff, ui: Ui, Id(id): Id<CustomerId>, fields: Fields) -> FormResult {
    keys::issued(&customer_path(id), "key-made", &engine.keys().issue(id, keys::read(&ui, &fields)?).await?)
}

pub async fn rotate(Staff(engine): Staff, Id(id): Id<KeyId>) -> FormResult {
    let issued = engine.keys().rotate_once(id, keys::GRACE).await?;
    keys::issued(&customer_path(issued.details.customer_id), "rotated", &issued)
}

pub async fn edit(Staff(engine): Staff, ui: Ui, Id(id): Id<KeyId>) -> PageResult {
    let key = engine.keys().get(id).await?;
    let customer = engine.customers().get(key.customer_id).await?;
    Ok(keys::edit_page(&ui, AREA, &key, &customer.plan, &customer_path(customer.id)))
}

pub async fn change(Staff(engine): Staff, ui: Ui, Id(id): Id<KeyId>, fields: Fields) -> FormResult {
    let key = engine.keys().get(id).await?;
    keys::change(&engine, &ui, &key, &fields, &customer_path(key.customer_id)).await
}

pub async fn revoke(Staff(engine): Staff, Id(id): Id<KeyId>) -> FormResult {
    keys::revoke(&engine, id, |key| customer_path(key.customer_id)).await
}
