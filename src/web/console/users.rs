//! The forms for a customer's team.

use maud::html;
use paystile_engine::{CustomerId, UserId};

use super::customers::path;
use super::{AREA, account};
use crate::api::extract::Id;
use crate::api::staff::Staff;
use crate::web::form::{Fields, Refused};
use crate::web::{PageResult, Ui, done, users};

pub async fn invite(Staff(engine): Staff, ui: Ui, Id(id): Id<CustomerId>, fields: Fields) -> PageResult {
    match async { engine.users().invite(id, users::read(&ui, &fields)?).await }.await {
        Ok(_) => done(&path(id), "invited"),
        Err(problem) => {
            account::page(&engine, &ui, id, html! {}, Some(&Refused { form: users::FORM, fields, problem }))
                .await
        }
    }
}

pub async fn ask(Staff(engine): Staff, ui: Ui, Id(id): Id<UserId>) -> PageResult {
    Ok(users::removal_page(&ui, AREA, &engine.users().get(id).await?, None))
}

pub async fn remove(Staff(engine): Staff, Id(id): Id<UserId>, fields: Fields) -> PageResult {
    let removed = engine.users().remove(id, fields.get("revoke_keys").is_some()).await?;
    done(&path(removed.customer_id), "user-removed")
}
