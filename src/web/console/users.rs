//! The forms for a customer's team.

use paystile_engine::{CustomerId, UserId};

use super::AREA;
use crate::api::extract::Id;
use crate::api::staff::Staff;
use crate::web::fields::Fields;
use crate::web::links::customer_path;
use crate::web::{FormResult, PageResult, Ui, users};

pub async fn invite(Staff(engine): Staff, ui: Ui, Id(id): Id<CustomerId>, fields: Fields) -> FormResult {
    users::invite(&engine, &ui, id, &fields, &customer_path(id)).await
}

pub async fn ask(Staff(engine): Staff, ui: Ui, Id(id): Id<UserId>) -> PageResult {
    let user = engine.users().get(id).await?;
    Ok(users::removal_page(&ui, AREA, &user, &customer_path(user.customer_id)))
}

pub async fn remove(Staff(engine): Staff, Id(id): Id<UserId>, fields: Fields) -> FormResult {
    users::remove(&engine, id, &fields, |user| customer_path(user.customer_id)).await
}
