use axum::extract::State;
use maud::html;
use paystile_engine::{Problem, StatementFilter};

use super::{AREA, customers};
use crate::api::admin::statements::{self, StatementQuery};
use crate::api::extract::PageQuery;
use crate::web::form::{Fields, Form, Input, Refused};
use crate::web::widgets::{self, number};
use crate::web::{PageResult, Shared, Ui};

const COLUMNS: [&str; 10] = [
    "customer",
    "#opening",
    "#kind-manual",
    "#kind-allowance",
    "#kind-payment",
    "#kind-refund",
    "#charged",
    "#expired",
    "#closing",
    "#forgiven",
];

fn filter(fields: &Fields) -> Result<StatementFilter, Problem> {
    StatementQuery { customer: fields.text("customer"), from: fields.text("from"), to: fields.text("to") }
        .filter()
}

pub async fn show(State(app): Shared, ui: Ui) -> PageResult {
    let (found, refused) =
        match async { app.engine.usage().statements(filter(&ui.query)?, ui.query.paging("cursor")?).await }
            .await
        {
            Ok(found) => (found, None),
            Err(problem) => {
                (Default::default(), Some(Refused { form: "period", fields: ui.query.clone(), problem }))
            }
        };
    let shown = found.items.first().map_or_else(
        || ui.query.clone(),
        |first| {
            Fields::from_iter([
                ("from", Some(&*first.figures.from)),
                ("to", Some(&*first.figures.to)),
                ("customer", ui.query.get("customer")),
            ])
        },
    );
    let form = Form::new(&ui, "period", shown, refused.as_ref());
    let rows = found.items.iter().map(|line| {
        let granted = line.figures.granted;
        html! {
            td.clip { a href=(customers::path(line.customer_id)) { (line.name) } }
            @for figure in [line.figures.opening, granted.manual, granted.allowance, granted.payment, granted.refund, line.figures.charged, line.figures.expired, line.figures.closing, line.figures.forgiven] {
                td.number { (number(figure)) }
            }
        }
    });
    let body = html! {
        section.card {
            form.fields.filters {
                (form.input(Input::of("date", "from")))
                (form.input(Input::of("date", "to")))
                (form.input(Input::text("customer")))
                (form.submit("show"))
            }
        }
        section.card {
            p.hint { (ui.t("statement-rule")) }
            (widgets::table(&ui, &ui.t("statements"), &COLUMNS, "no-customers", rows))
            (widgets::pager(&ui, "cursor", found.next_cursor.as_deref()))
        }
    };
    let export = html! { a.button href=(ui.query.link("/console/statements.csv", &[("cursor", "")])) { (ui.t("export")) } };
    Ok(Refused::status_on(refused.as_ref(), AREA.page(&ui, &ui.t("statements"), export, body)))
}

pub async fn export(State(app): Shared, ui: Ui) -> PageResult {
    Ok(statements::export(app.engine.clone(), filter(&ui.query)?, PageQuery::default()).await?)
}
