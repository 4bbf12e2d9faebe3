//! A customer's team, as both the operator and its owners manage it.

use axum::response::Response;
use maud::{Markup, html};
use paystile_engine::{Action, CustomerId, Engine, NewUser, Page, User, UserId, UserRole};

use super::fields::Fields;
use super::form::{Form, Input};
use super::layout::Area;
use super::widgets::{self, time};
use super::{FormResult, Ui, done};

pub const CURSOR: &str = "users";
const FORM: &str = "user";

pub fn table(ui: &Ui, area: Area, users: &Page<User>) -> Markup {
    let rows = users.items.iter().map(|user| {
        html! {
            td.prose { (user.email) }
            td { (ui.name("role", user.role.as_str())) }
            td { (widgets::badge(ui, "user", if user.accepted_at.is_some() { "active" } else { "invited" })) }
            td { (time(ui, user.accepted_at.unwrap_or(user.created_at))) }
            td.actions { @if ui.may_as_owner(Action::RemoveUser) {
                a.button href=(area.path(&format!("users/{}/remove", user.id))) { (ui.t("remove")) }
            } }
        }
    });
    html! {
        (widgets::table(ui, &ui.t("team"), &["field-email", "field-role", "status", "since", "actions"], "no-users", rows))
        (widgets::pager(ui, CURSOR, users.next_cursor.as_deref()))
    }
}

pub fn form(ui: &Ui, action: &str) -> Markup {
    let form = Form::new(ui, FORM, Fields::from_iter([("role", Some(UserRole::Developer.as_str()))]));
    let roles = UserRole::ALL.iter().map(|role| (role.as_str().to_owned(), ui.name("role", role.as_str())));
    html! {
        details.adder open[form.was_refused()] {
            summary { (ui.t("new-user")) }
            p.hint { (ui.t("user-roles")) }
            form.fields method="post" action=(action) {
                (form.input(Input::of("email", "email").required()))
                (form.select("role", roles))
                (form.submit("invite"))
            }
        }
    }
}

/// `list` is the page that lists the team.
pub async fn invite(
    engine: &Engine,
    ui: &Ui,
    customer: CustomerId,
    fields: &Fields,
    list: &str,
) -> FormResult {
    // An owner's invitation is in the owner's language. An operator's own says nothing of the customer's.
    let language = ui.visitor.as_ref().map(|_| ui.language);
    let new =
        NewUser { email: fields.text("email").unwrap_or_default(), role: fields.parsed("role")?, language };
    let email = new.email.clone();
    engine.users().invite(customer, new).await?;
    done(list, "invited", &[("name", &email)])
}

pub async fn remove(
    engine: &Engine,
    id: UserId,
    fields: &Fields,
    list: impl Fn(&User) -> String,
) -> FormResult {
    let removed = engine.users().remove(id, fields.get("revoke_keys").is_some()).await?;
    done(list(&removed), "user-removed", &[("name", &removed.email)])
}

pub fn removal_page(ui: &Ui, area: Area, user: &User, list: &str) -> Response {
    let form = Form::blank(ui, FORM);
    let body = html! {
        section.card.sheet {
            p { (ui.fill("remove-user-rule", &[("email", user.email.clone())])) }
            form method="post" action=(ui.path) {
                (form.checkbox("revoke_keys", &ui.t("revoke-keys-hint")))
                (form.submit("remove"))
            }
        }
    };
    area.page(ui, &ui.t("remove-user"), html! { a.button href=(list) { (ui.t("back")) } }, body)
}
