//! Small parts that many pages share. maud escapes whatever is put into them.

use maud::{Markup, html};
use paystile_ledger::Moment;

use super::Ui;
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

/// A badge with the translated state. The untranslated name picks its colour.
pub fn badge(ui: &Ui, kind: &str, name: &str) -> Markup {
    let tone = match name {
        "served" | "active" | "closed" => "good",
        "unknown" | "invited" | "half_open" | "failing" | "streaming" => "wary",
        "upstream_error" | "timeout" | "suspended" | "open" | "forced_open" | "failed" => "bad",
        _ => "plain",
    };
    html! { span class={ "badge " (tone) } { (ui.name(kind, name)) } }
}

pub fn card(title: &str, body: Markup) -> Markup {
    html! { section.card { h2 { (title) } (body) } }
}

pub fn figure(label: &str, value: &str) -> Markup {
    html! { .figure { span.label { (label) } strong { (value) } } }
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
        @if ui.is_get && (next.is_some() || ui.query.get(cursor).is_some()) {
            p.pager {
                @if ui.query.get(cursor).is_some() { a.button href=(ui.query.link(&ui.path, &[(cursor, "")])) { (ui.t("newest")) } }
                @if let Some(next) = next { a.button href=(ui.query.link(&ui.path, &[(cursor, next)])) { (ui.t("older")) } }
            }
        }
    }
}

/// A button that posts.
pub fn action(ui: &Ui, path: &str, label: &str) -> Markup {
    html! { form.inline method="post" action=(path) { button { (ui.t(label)) } } }
}

/// A button that asks for confirmation, for an action that cannot be undone.
pub fn confirmed_action(ui: &Ui, path: &str, label: &str) -> Markup {
    html! { form.inline method="post" action=(path) data-confirm=(ui.t(&format!("{label}-confirm"))) { button { (ui.t(label)) } } }
}

/// A key or a link that is shown only once. `label` is the message id of its description.
pub fn secret(ui: &Ui, label: &str, value: &str) -> Markup {
    html! {
        .notice.good role="status" {
            label for="secret" { (ui.t(label)) }
            .copy {
                input #secret readonly value=(value);
                button type="button" data-copy="secret" data-copied=(ui.t("copied")) { (ui.t("copy")) }
            }
        }
    }
}
