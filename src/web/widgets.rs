//! Small parts that many pages share. maud escapes whatever is put into them.

use maud::{Markup, html};
use paystile_ledger::Moment;

use super::Ui;
use super::reply::Phrase;
use super::submission::hidden_fields;
pub use crate::language::number;

pub const NOTHING: &str = "–";

/// In the zone that the books had then. Its short name also tells summer time from winter time.
pub fn time(ui: &Ui, moment: Moment) -> Markup {
    let local = moment.timestamp().to_zoned_datetime(ui.calendar.zone_at(moment));
    html! { time datetime=(moment) { (local.strftime("%Y-%m-%d %H:%M:%S %Z")) } }
}

pub fn maybe_time(ui: &Ui, moment: Option<Moment>) -> Markup {
    moment.map_or_else(|| html! { (NOTHING) }, |moment| time(ui, moment))
}

/// When something expires. People name a last day, and would not expect to see the midnight after it.
pub fn expiry(ui: &Ui, moment: Option<Moment>) -> Markup {
    match moment.filter(|&moment| ui.calendar.start(ui.calendar.day(moment)) == moment) {
        Some(midnight) => {
            let day = ui.calendar.day(midnight).previous().to_string();
            html! { time datetime=(midnight) { (ui.fill("end-of-day", &[("day", day)])) } }
        }
        None => maybe_time(ui, moment),
    }
}

/// A badge with the translated state. The untranslated name picks its colour.
pub fn badge(ui: &Ui, kind: &str, name: &str) -> Markup {
    let tone = match name {
        "served" | "active" | "closed" | "granted" => "good",
        "unknown" | "invited" | "half_open" | "failing" | "streaming" | "rotated" | "unmatched" => "wary",
        "upstream_error" | "timeout" | "suspended" | "open" | "forced_open" | "failed" => "bad",
        _ => "plain",
    };
    html! { span class={ "badge " (tone) } { (ui.name(kind, name)) } }
}

pub fn card(title: &str, body: Markup) -> Markup {
    html! { section.card { h2 { (title) } (body) } }
}

pub fn figure(label: &str, value: &str) -> Markup {
    html! { .figure { span.label { (label) } (large(value)) } }
}

/// A figure is never broken across lines, so a long one is set smaller.
pub fn large(value: &str) -> Markup {
    html! { strong.long[value.chars().count() > 11] { (value) } }
}

/// `columns` are the headings' message ids, with a leading `#` for a numeric column. `empty` is the message id
/// shown when there are no rows.
pub fn table(
    ui: &Ui,
    title: &str,
    columns: &[&str],
    empty: &str,
    rows: impl IntoIterator<Item = Markup>,
) -> Markup {
    table_with_total(ui, title, columns, empty, rows, None)
}

/// `total` has the cells after the first.
pub fn table_with_total(
    ui: &Ui,
    title: &str,
    columns: &[&str],
    empty: &str,
    rows: impl IntoIterator<Item = Markup>,
    total: Option<Markup>,
) -> Markup {
    let mut rows = rows.into_iter().peekable();
    if rows.peek().is_none() {
        return html! { p.empty { (ui.t(empty)) } };
    }
    html! {
        .scroll tabindex="0" role="group" aria-label=(title) {
            table {
                thead { tr { @for column in columns {
                    th.number[column.starts_with('#')].actions[*column == "actions"] scope="col" { (ui.t(column.trim_start_matches('#'))) }
                } } }
                tbody { @for row in rows { tr { (row) } } }
                @if let Some(total) = total { tfoot { tr { td { (ui.t("total")) } (total) } } }
            }
        }
    }
}

/// `cursor` is the query field that this list pages by.
pub fn pager(ui: &Ui, cursor: &str, next: Option<&str>) -> Markup {
    html! {
        @if next.is_some() || ui.query.get(cursor).is_some() {
            p.pager {
                @if ui.query.get(cursor).is_some() { a.button href=(ui.query.link(&ui.path, &[(cursor, "")])) { (ui.t("newest")) } }
                @if let Some(next) = next { a.button href=(ui.query.link(&ui.path, &[(cursor, next)])) { (ui.t("older")) } }
            }
        }
    }
}

/// A button that posts.
pub fn action(ui: &Ui, path: &str, label: &str) -> Markup {
    html! { form.inline method="post" action=(path) { (hidden_fields(ui, "", None)) button { (ui.t(label)) } } }
}

/// A button that asks for confirmation, for an action on `name` that cannot be undone.
pub fn confirmed_action(ui: &Ui, path: &str, label: &str, name: &str) -> Markup {
    let question = Phrase::confirming(label, name);
    html! { form.inline method="post" action=(path) { (hidden_fields(ui, "", Some(&question))) button { (ui.t(label)) } } }
}
