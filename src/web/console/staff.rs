//! The operators, and their tokens.

use maud::{Markup, html};
use paystile_engine::{Engine, NewOperator, Operator, OperatorId, Problem, Role};

use super::AREA;
use crate::api::extract::Id;
use crate::api::staff::Staff;
use crate::web::form::{Fields, Form, Input, Refused};
use crate::web::widgets::{self, NOTHING, card, time};
use crate::web::{PageResult, Ui, done};

const PATH: &str = "/console/staff";
const FORM: &str = "operator";

pub async fn show(Staff(engine): Staff, ui: Ui) -> PageResult {
    page(&engine, &ui, html! {}, None).await
}

async fn page(engine: &Engine, ui: &Ui, notice: Markup, refused: Option<&Refused>) -> PageResult {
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
            td.actions { (widgets::confirmed_action(ui, &format!("{PATH}/{}/remove", operator.id), "remove-operator")) }
        }
    });
    let form = Form::new(ui, FORM, Fields::from_iter([("role", Some(Role::Viewer.as_str()))]), refused);
    let roles = Role::ALL.iter().map(|role| (role.as_str().to_owned(), ui.name("role", role.as_str())));
    let columns = ["field-name", "field-role", "since", "actions"];
    let body = html! {
        (notice)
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
    Ok(Refused::status_on(refused, AREA.page(ui, &ui.t("staff"), html! {}, body)))
}

pub async fn create(Staff(engine): Staff, ui: Ui, fields: Fields) -> PageResult {
    let created = async {
        let role = fields.parsed("role")?.ok_or_else(|| Problem::invalid("role", "is required"))?;
        engine.operators().create(NewOperator { name: fields.text("name").unwrap_or_default(), role }).await
    };
    match created.await {
        Ok(issued) => page(&engine, &ui, widgets::secret(&ui, "token-shown-once", &issued.token), None).await,
        Err(problem) => page(&engine, &ui, html! {}, Some(&Refused { form: FORM, fields, problem })).await,
    }
}

pub async fn remove(Staff(engine): Staff, Id(id): Id<OperatorId>) -> PageResult {
    engine.operators().remove(id).await?;
    done(PATH, "operator-removed")
}
