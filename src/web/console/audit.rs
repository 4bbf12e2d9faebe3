//! The audit log.

use axum::extract::State;
use maud::{Markup, html};
use paystile_engine::{Action, AuditRow};
use serde_json::Value;

use super::AREA;
use crate::api::admin::audit::AuditQuery;
use crate::web::customer_choice::CustomerChoice;
use crate::web::fields::Fields;
use crate::web::form::{Form, Input};
use crate::web::widgets::{self, NOTHING, time};
use crate::web::{PageResult, Shared, Ui, links};

const FORM: &str = "audit";

pub async fn show(State(app): Shared, mut ui: Ui) -> PageResult {
    let (engine, customer) = (&app.engine, CustomerChoice::read(&app, ui.query.get("customer")).await?);
    let found = async {
        let [actor, action, from, to] = ["actor", "action", "from", "to"].map(|name| ui.query.text(name));
        let filter = AuditQuery { actor, customer: customer.id("customer")?, action, from, to }
            .filter(&ui.calendar)?;
        Fields::require_order(filter.from, filter.to)?;
        engine.audit().list(filter, ui.query.paging("cursor")?).await
    }
    .await;
    let found = ui.filtered(FORM, found)?.unwrap_or_default();
    let names =
        engine.customers().names(found.items.iter().filter_map(|row| row.customer_id).collect()).await?;
    let rows = found.items.iter().map(|row| {
        html! {
            td { (time(&ui, row.time)) }
            td.clip { (actor(&ui, row)) }
            td { (ui.name("action", row.action.as_str())) }
            td.clip { @if let Some(id) = row.customer_id { (links::customer(&names, id)) } @else { (NOTHING) } }
            td.prose { (details(&row.details)) }
        }
    });
    let form = Form::new(&ui, FORM, ui.query.clone());
    let actions = Action::ALL.iter().filter(|action| action.is_recorded());
    let body = html! {
        section.card {
            form.fields.filters {
                (form.input(Input::text("actor")))
                (customer.field(&ui, &form, Input::text("customer")))
                (form.filter("action", actions.map(|action| (action.as_str().to_owned(), ui.name("action", action.as_str())))))
                (form.input(Input::of("date", "from")))
                (form.input(Input::of("date", "to")))
                (form.apply("filter", html! {}))
            }
        }
        section.card {
            (widgets::table(&ui, &ui.t("audit"), &["time", "field-actor", "field-action", "customer", "details"], "no-changes", rows))
            (widgets::pager(&ui, "cursor", found.next_cursor.as_deref()))
        }
    };
    Ok(AREA.page(&ui, &ui.t("audit"), html! {}, body))
}

fn actor(ui: &Ui, AuditRow { actor, .. }: &AuditRow) -> Markup {
    html! {
        a href={ "/console/audit?actor=" (actor.id) } { (actor.name.as_ref().unwrap_or(&actor.id)) }
        p.hint { (ui.name("actor", actor.kind.as_str())) }
    }
}

/// A line for each field, under its name in the API, with its old value before its new one.
pub fn details(details: &Value) -> Markup {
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
