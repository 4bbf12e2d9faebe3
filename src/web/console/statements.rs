use axum::extract::State;
use maud::{Markup, html};
use paystile_engine::{Problem, Statement, StatementFigures, StatementFilter};

use super::AREA;
use crate::api::admin::statements::{self, StatementQuery};
use crate::api::extract::PageQuery;
use crate::web::customer_choice::CustomerChoice;
use crate::web::form::{Form, Input};
use crate::web::widgets::{self, number};
use crate::web::{PageResult, Shared, Ui, download, links};

/// A heading's message id, and its figure.
type Column = (&'static str, fn(&StatementFigures) -> i64);

const CREDITS: [Column; 10] = [
    ("#opening", |line| line.opening),
    ("#kind-manual", |line| line.granted.manual),
    ("#kind-allowance", |line| line.granted.allowance),
    ("#kind-payment", |line| line.granted.payment),
    ("#kind-refund", |line| line.granted.refund),
    ("#borrowed", |line| line.borrowed),
    ("#charged", |line| line.charged),
    ("#expired", |line| line.expired),
    ("#closing", |line| line.closing),
    ("#forgiven", |line| line.forgiven),
];
const DEBTS: [Column; 3] =
    [("#borrowed", |line| line.borrowed), ("#repaid", |line| line.repaid), ("#owed", |line| line.owed)];
const MONEY: [Column; 6] = [
    ("#money-opening", |line| line.money.opening),
    ("#money-sold", |line| line.money.sold),
    ("#money-earned", |line| line.money.earned),
    ("#money-expired", |line| line.money.expired),
    ("#money-returned", |line| line.money.returned),
    ("#money-closing", |line| line.money.closing),
];

const FORM: &str = "period";

fn filter(ui: &Ui, customer: &CustomerChoice) -> Result<StatementFilter, Problem> {
    StatementQuery {
        customer: customer.id("customer")?,
        from: ui.query.text("from"),
        to: ui.query.text("to"),
    }
    .filter()
}

pub async fn show(State(app): Shared, mut ui: Ui) -> PageResult {
    let customer = CustomerChoice::read(&app, ui.query.get("customer")).await?;
    let found = async {
        let filter = filter(&ui, &customer)?;
        let page = app.engine.usage().statements(filter.clone(), ui.query.paging("cursor")?).await?;
        Ok((page, app.engine.usage().statement_total(filter).await?))
    }
    .await;
    let found = ui.filtered(FORM, found)?;
    let mut shown = ui.query.clone();
    if let Some((_, total)) = &found {
        shown.set("from", total.from.clone());
        shown.set("to", total.to.clone());
    }
    let form = Form::new(&ui, FORM, shown);
    let body = html! {
        section.card {
            form.fields.filters.times {
                (form.input(Input::of("date", "from")))
                (form.input(Input::of("date", "to")))
                (customer.field(&ui, &form, Input::text("customer")))
                (form.apply("show", html! { button formaction="/console/statements.csv" { (ui.t("export")) } }))
            }
        }
        @if let Some((page, total)) = &found {
            (tables(&ui, &page.items, total))
            (widgets::pager(&ui, "cursor", page.next_cursor.as_deref()))
        }
    };
    let last = app.engine.today().first_of_month().previous();
    let (from, to) = (last.first_of_month().to_string(), last.to_string());
    let tools = html! {
        a.button href=(ui.query.link(&ui.path, &[("cursor", ""), ("from", &from), ("to", &to)])) { (ui.t("last-month")) }
    };
    Ok(AREA.page(&ui, &ui.t("statements"), tools, body))
}

/// Money needs a currency, and debts are shown only for a period that has any.
fn tables(ui: &Ui, lines: &[Statement], total: &StatementFigures) -> Markup {
    let has_debts = DEBTS.iter().any(|(_, figure)| figure(total) != 0);
    let credits = Vec::from_iter(CREDITS.into_iter().filter(|&(name, _)| has_debts || name != "#borrowed"));
    let card = |name: &str, rule: &str, columns: &[Column], show: &dyn Fn(i64) -> String| {
        let cells = |line: &StatementFigures| html! { @for (_, figure) in columns { td.number { (show(figure(line))) } } };
        let rows = lines.iter().map(|line| {
            html! { td.clip.short[columns.len() > 9] { a href=(links::customer_path(line.customer_id)) { (line.name) } } (cells(&line.figures)) }
        });
        let headings = Vec::from_iter(["customer"].into_iter().chain(columns.iter().map(|&(name, _)| name)));
        let table =
            widgets::table_with_total(ui, &ui.t(name), &headings, "no-customers", rows, Some(cells(total)));
        widgets::card(&ui.t(name), html! { p.hint { (ui.t(rule)) } (table) })
    };
    html! {
        @if let Some(currency) = ui.currency { (card("money", "money-rule", &MONEY, &|amount| currency.show(amount.into()))) }
        (card("credits", if has_debts { "statement-rule-borrowed" } else { "statement-rule" }, &credits, &number))
        @if has_debts { (card("debts", "debts-rule", &DEBTS, &number)) }
    }
}

pub async fn export(State(app): Shared, ui: Ui) -> PageResult {
    let export = async {
        let mut filter = filter(&ui, &CustomerChoice::read(&app, ui.query.get("customer")).await?)?;
        let (first, last) = filter.period(app.engine.today())?;
        (filter.from, filter.to) = (Some(first), Some(last));
        Ok((statements::export(app.engine.clone(), filter, PageQuery::default()).await?, Some(first), last))
    };
    download::file(&ui, "statements", export.await)
}
