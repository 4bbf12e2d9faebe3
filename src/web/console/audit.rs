//! The audit log.

use maud::{Markup, html};
use paystile_engine::{Action, AuditRow};
use serde_json::Value;

use super::AREA;
use crate::api::admin::audit::AuditQuery;
use crate::api::staff::Staff;
use crate::web::form::{Form, Input, Refused};
use crate::web::widgets::{self, NOTHING, time};
use crate::web::{PageResult, Ui, usage};

const FORM: &str = "audit";

pub async fn show(Staff(engine): Staff, ui: Ui) -> PageResult {
    let found = async {
        let [actor, customer, action, from, to] =
            ["actor", "customer", "action", "from", "to"].map(|name| ui.query.text(name));
        let filter = AuditQuery { actor, customer, action, from, to }.filter(&ui.calendar)?;
        engine.audit().list(filter, ui.query.paging("cursor")?).await
    };
    let (found, refused) = match found.await {
        Ok(found) => (found, None),
        Err(problem) => (Default::default(), Some(Refused { form: FORM, fields: ui.query.clone(), problem })),
    };
    let names =
        engine.customers().names(found.items.iter().filter_map(|row| row.customer_id).collect()).await?;
    let rows = found.items.iter().map(|row| {
        html! {
            td { (time(&ui, row.time)) }
            td.clip { (actor(&ui, row)) }
            td { (ui.name("action", row.action.as_str())) }
            td.clip { @if let Some(id) = row.customer_id { (usage::customer_link(&names, id)) } @else { (NOTHING) } }
            td.prose { (details(&row.details)) }
        }
    });
    let form = Form::new(&ui, FORM, ui.query.clone(), refused.as_ref());
    let actions = Action::ALL.iter().filter(|action| action.is_recorded());
    let body = html! {
        section.card {
            form.fields.filters {
                (form.input(Input::text("actor")))
                (form.input(Input::text("customer")))
                (form.filter("action", actions.map(|action| (action.as_str().to_owned(), ui.name("action", action.as_str())))))
                (form.input(Input::of("date", "from")))
                (form.input(Input::of("date", "to")))
                (form.submit("filter"))
            }
        }
        section.card {
            (widgets::table(&ui, &ui.t("audit"), &["time", "field-actor", "field-action", "customer", "details"], "no-changes", rows))
            (widgets::pager(&ui, "cursor", found.next_cursor.as_deref()))
        }
    };
    Ok(Refused::status_on(refused.as_ref(), AREA.page(&ui, &ui.t("audit"), html! {}, body)))
}

fn actor(ui: &Ui, AuditRow { actor, .. }: &AuditRow) -> Markup {
    html! {
        a href={ "/console/audit?actor=" (actor.id) } { (actor.name.as_ref().unwrap_or(&actor.id)) }
        p.hint { (ui.name("actor", actor.kind.as_str())) }
    }
}

/// A line for each field, under its name in the API, with its old value before its new one.
fn details(details: &Value) -> Markup {
    let text = |value: &Value| match value {
        Value::Null => NOTHING.to_owned(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    let fields = |part: &str| details[part].as_object().into_iter().flatten();
    let gone = fields("old").filter(|(name, value)| details["new"].get(name).is_none() && !value.is_null());
    let others = details.as_object().into_iter().flatten();
    let others = others.filter(|(name, value)| !matches!(name.as_str(), "old" | "new") && !value.is_null());
    html! { ul.plain {
        @for (name, value) in others.chain(gone).filter(|(name, _)| *name != "customer_id") {
            li { code { (name) ": " bdi { (text(value)) } } }
        }
        @for (name, new) in fields("new").filter(|(name, _)| !matches!(name.as_str(), "customer_id" | "created_at")) {
            li { code {
                (name) ": "
                @if let Some(old) = details["old"].get(name) { bdi { (text(old)) } " → " }
                bdi { (text(new)) }
            } }
        }
    } }
}
