//! The operators, and their tokens.

use maud::html;
use paystile_engine::{NewOperator, Operator, OperatorId, Problem, Role};

use super::AREA;
use crate::api::extract::Id;
use crate::api::staff::Staff;
use crate::web::fields::Fields;
use crate::web::form::{Form, Input};
use crate::web::widgets::{self, NOTHING, card, time};
use crate::web::{FormResult, PageResult, Ui, done};

const PATH: &str = "/console/staff";
const FORM: &str = "operator";

pub async fn show(Staff(engine): Staff, ui: Ui) -> PageResult {
    let ui = &ui;
    let operators = engine.operators().list(ui.query.paging("cursor")?).await?;
    let changes_of =
        |actor: &str, name: &str| html! { a href={ "/console/audit?actor=" (actor) } { (name) } };
    let root = html! {
        td { (changes_of(Operator::ROOT, Operator::ROOT)) }
        td { (ui.name("role", Role::Admin.as_str())) }
        td { (NOTHING) }
        td.actions {}
    };
    let rows = operators.items.iter().map(|operator| {
        html! {
            td.prose { (changes_of(&operator.id.to_string(), &operator.name)) }
            td { (ui.name("role", operator.role.as_str())) }
            td { (time(ui, operator.created_at)) }
            td.actions { (widgets::confirmed_action(ui, &format!("{PATH}/{}/remove", operator.id), "remove-operator", &operator.name)) }
        }
    });
    let form = Form::new(ui, FORM, Fields::from_iter([("role", Some(Role::Viewer.as_str()))]));
    let roles = Role::ALL.iter().map(|role| (role.as_str().to_owned(), ui.name("role", role.as_str())));
    let columns = ["field-name", "field-role", "since", "actions"];
    let body = html! {
        section.card {
            (widgets::table(ui, &ui.t("staff"), &columns, "staff", rows.chain([root])))
            (widgets::pager(ui, "cursor", operators.next_cursor.as_deref()))
            details.adder open[form.was_refused()] {
                summary { (ui.t("new-operator")) }
                form.fields method="post" action=(PATH) {
                    (form.input(Input::text("name").required()))
                    (form.select("role", roles))
                    (form.submit("create-operator"))
                }
            }
        }
        (card(&ui.t("roles"), html! { dl { @for role in Role::ALL {
            dt { (ui.name("role", role.as_str())) } dd { (ui.name("may", role.as_str())) }
        } } }))
    };
    Ok(AREA.page(ui, &ui.t("staff"), html! {}, body))
}

pub async fn create(Staff(engine): Staff, fields: Fields) -> FormResult {
    let role = fields.parsed("role")?.ok_or_else(|| Problem::invalid("role", "is required"))?;
    let name = fields.text("name").unwrap_or_default();
    let issued = engine.operators().create(NewOperator { name: name.clone(), role }).await?;
    Ok(done(PATH, "operator-made", &[("name", &name)])?.showing("token-shown-once", issued.token))
}

pub async fn remove(Staff(engine): Staff, Id(id): Id<OperatorId>) -> FormResult {
    done(PATH, "operator-removed", &[("name", &engine.operators().remove(id).await?.name)])
}
