//! Money on the pages. Without `[books]` there is none.

use maud::{Markup, html};
use paystile_ledger::{CreditValue, Credits, Currency, Money};

use super::Ui;
use super::form::{Form, Input};
use super::widgets::{NOTHING, large, number};

/// What a credit is worth at the list price.
#[derive(Clone, Copy)]
pub struct Worth {
    pub currency: Currency,
    pub value: CreditValue,
}

impl Worth {
    /// In the currency's smallest unit, to the nearest.
    pub fn of(self, credits: u64) -> i128 {
        self.value.of(credits.try_into().unwrap_or(i64::MAX), self.currency)
    }

    pub fn rounded(self, credits: u64) -> String {
        self.currency.show(self.of(credits))
    }

    /// For a price, which may be less than the smallest unit.
    pub fn exact(self, credits: Credits) -> String {
        self.value.show(credits.signed(), self.currency)
    }
}

/// A sum of credits, with its worth beside it.
pub fn credits(ui: &Ui, credits: u64) -> Markup {
    html! { (number(credits)) @if let Some(worth) = ui.worth { " " span.unit { "(" (worth.rounded(credits)) ")" } } }
}

/// The credits of one call, with their exact worth beside them.
pub fn price(ui: &Ui, credits: Credits) -> Markup {
    html! { (number(credits)) @if let Some(worth) = ui.worth { " " span.unit { "(" (worth.exact(credits)) ")" } } }
}

pub fn figure(ui: &Ui, label: &str, credits: u64) -> Markup {
    html! { .figure {
        span.label { (ui.t(label)) }
        (large(&number(credits)))
        @if let Some(worth) = ui.worth { " " span.unit { (ui.fill("worth", &[("money", worth.rounded(credits))])) } }
    } }
}

/// The cell of the column `amount`, which a table has only with a currency.
pub fn amount_cell(ui: &Ui, amount: Option<Money>) -> Markup {
    html! { @if let Some(currency) = ui.currency {
        td.number { @if let Some(amount) = amount { (currency.show(amount.get().into())) } @else { (NOTHING) } }
    } }
}

/// `hint` is a message id.
pub fn amount_input(ui: &Ui, form: &Form<'_>, hint: &str) -> Markup {
    html! { @if ui.currency.is_some() { (form.input(Input { hint: Some(&ui.t(hint)), ..Input::text("amount") })) } }
}
