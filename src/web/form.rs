//! Showing forms: blank, or with what was typed and what was wrong.

use maud::{Markup, html};

use super::Ui;
use super::fields::{Fields, ORIGINALS};
use super::reply::{Phrase, Refusal};
use super::submission::hidden_fields;

pub struct Form<'a> {
    ui: &'a Ui,
    /// Prefixes element ids, so that several forms can share a page.
    name: &'static str,
    /// What the form was given to show.
    given: Fields,
    shown: Fields,
    refusal: Option<&'a Refusal>,
}

#[derive(Clone, Copy, Default)]
pub struct Input<'a> {
    pub name: &'a str,
    /// The id of the label's text, where that is not `field-{name}`.
    pub label: Option<&'a str>,
    pub kind: Option<&'a str>,
    pub required: bool,
    pub pattern: Option<&'a str>,
    pub hint: Option<&'a str>,
    /// Shown in place of the field's own.
    pub value: Option<&'a str>,
    pub suggestions: &'a [String],
}

impl<'a> Input<'a> {
    pub fn text(name: &'a str) -> Self {
        Self { name, ..Self::default() }
    }

    pub fn of(kind: &'a str, name: &'a str) -> Self {
        Self { kind: Some(kind), ..Self::text(name) }
    }

    pub fn required(self) -> Self {
        Self { required: true, ..self }
    }
}

/// What a field's control and its label share.
struct Field {
    id: String,
    label: String,
    error: Option<String>,
    /// The id of the error or the hint.
    note: Option<String>,
}

impl Field {
    fn invalid(&self) -> Option<&str> {
        self.error.as_ref().map(|_| "true")
    }

    fn note(&self, hint: Option<&str>) -> Markup {
        html! {
            @if let Some(error) = &self.error { p.error id=[&self.note] role="alert" { (error) } }
            @else if let Some(hint) = hint { p.hint id=[&self.note] { (hint) } }
        }
    }
}

impl<'a> Form<'a> {
    /// Fills the form from `given`, or with what was typed if this form was just refused.
    pub fn new(ui: &'a Ui, name: &'static str, given: Fields) -> Self {
        let refusal =
            ui.flash.as_ref().and_then(|flash| flash.refusal()).filter(|refusal| refusal.form == name);
        let typed = ui.flash.as_ref().and_then(|flash| flash.typed_into(name));
        let shown = typed.map_or_else(|| given.clone(), |typed| typed.over(&given));
        Self { ui, name, given, shown, refusal }
    }

    pub fn blank(ui: &'a Ui, name: &'static str) -> Self {
        Self::new(ui, name, Fields::default())
    }

    pub fn was_refused(&self) -> bool {
        self.refusal.is_some()
    }

    pub fn value(&self, name: &str) -> Option<&str> {
        self.shown.get(name)
    }

    pub fn input(&self, input: Input<'_>) -> Markup {
        let (field, kind) = (self.field(input), input.kind.unwrap_or("text"));
        let value = input.value.or(self.value(input.name)).filter(|_| kind != "password");
        let list = (!input.suggestions.is_empty()).then(|| format!("{}-list", field.id));
        html! {
            .field {
                label for=(field.id) { (field.label) }
                input id=(field.id) name=(input.name) type=(kind) value=[value] list=[&list]
                    required[input.required] pattern=[input.pattern] title=[input.pattern.and(input.hint)]
                    min=[(kind == "number").then_some(0)] autocomplete="off"
                    autofocus[field.error.is_some()] aria-invalid=[field.invalid()] aria-describedby=[&field.note];
                @if let Some(list) = &list { datalist id=(list) { @for text in input.suggestions { option value=(text) {} } } }
                (field.note(input.hint))
            }
        }
    }

    /// `options` are values with their labels. A value that is none of them stays, since it may be an old name.
    pub fn select(&self, name: &str, options: impl IntoIterator<Item = (String, String)>) -> Markup {
        let (mut options, value) = (Vec::from_iter(options), self.value(name));
        let unlisted = value.filter(|value| options.iter().all(|(listed, _)| listed != value));
        options.extend(unlisted.map(|value| (value.to_owned(), value.to_owned())));
        self.select_among(Input::text(name), options)
    }

    pub fn select_among(&self, input: Input<'_>, options: Vec<(String, String)>) -> Markup {
        let field = self.field(input);
        html! {
            .field {
                label for=(field.id) { (field.label) }
                select id=(field.id) name=(input.name) autofocus[field.error.is_some()]
                    aria-invalid=[field.invalid()] aria-describedby=[&field.note] {
                    @for (value, label) in options {
                        option value=(value) selected[self.value(input.name) == Some(&value)] { (label) }
                    }
                }
                (field.note(input.hint))
            }
        }
    }

    /// A select for a filter, with an empty option that matches everything.
    pub fn filter(&self, name: &str, options: impl IntoIterator<Item = (String, String)>) -> Markup {
        self.select(name, [(String::new(), self.ui.t("any"))].into_iter().chain(options))
    }

    pub fn checkbox(&self, name: &str, hint: &str) -> Markup {
        let field = self.field(Input { hint: Some(hint), ..Input::text(name) });
        html! {
            .field.check {
                input id=(field.id) name=(name) type="checkbox" value="yes" checked[self.value(name).is_some()]
                    aria-describedby=[&field.note];
                label for=(field.id) { (field.label) }
                (field.note(Some(hint)))
            }
        }
    }

    /// A checkbox for each of `options` and for each value that the field has, in order of their names.
    pub fn checkboxes(&self, name: &str, options: impl IntoIterator<Item = String>, hint: &str) -> Markup {
        let field = self.field(Input { hint: Some(hint), ..Input::text(name) });
        let chosen = Vec::from_iter(self.value(name).into_iter().flat_map(|list| list.split(", ")));
        let mut all = std::collections::BTreeSet::from_iter(options);
        all.extend(chosen.iter().map(|&value| value.to_owned()));
        html! {
            fieldset.field.check aria-describedby=[&field.note] tabindex=[field.invalid().map(|_| -1)] autofocus[field.error.is_some()] {
                legend { (field.label) }
                .options { @for value in &all {
                    label { input name=(name) type="checkbox" value=(value) checked[chosen.contains(&value.as_str())]; (value) }
                } }
                (field.note(Some(hint)))
            }
        }
    }

    /// Makes it an edit form, which saves only what the reader changes. The `&` keeps the value from being blank.
    pub fn originals(&self) -> Markup {
        html! { input type="hidden" name=(ORIGINALS) value={ "&" (self.given.encoded()) }; }
    }

    /// Ends a form that posts.
    pub fn submit(&self, label: &str) -> Markup {
        self.end(html! { (hidden_fields(self.ui, self.name, None)) button.primary { (self.ui.t(label)) } })
    }

    /// The same for an action that cannot be undone.
    pub fn submit_if_confirmed(&self, label: &str, question: &Phrase) -> Markup {
        self.end(html! { (hidden_fields(self.ui, self.name, Some(question))) button.primary { (self.ui.t(label)) } })
    }

    /// Ends a form that only reads. `others` are buttons that send its fields elsewhere.
    pub fn apply(&self, label: &str, others: Markup) -> Markup {
        self.end(html! { .tools { button.primary { (self.ui.t(label)) } (others) } })
    }

    /// It goes after the fields, and so can show a refusal that belongs to none of them.
    fn end(&self, buttons: Markup) -> Markup {
        html! {
            .submit {
                @if let Some(refusal) = self.refusal.filter(|_| self.ui.takes_flash()) {
                    p.error role="alert" tabindex="-1" autofocus { (self.ui.explain_refusal(refusal)) }
                }
                (buttons)
            }
        }
    }

    fn field(&self, input: Input<'_>) -> Field {
        let id = format!("{}-{}", self.name, input.name);
        let label = input.label.map_or_else(|| self.ui.name("field", input.name), |label| self.ui.t(label));
        let error = self.refusal.and_then(|refusal| {
            if refusal.cause.field.as_deref() == Some(input.name) && self.ui.takes_flash() {
                return Some(self.ui.explain(&refusal.cause, Some(&label)));
            }
            let theirs = self.given.text(input.name).unwrap_or_default();
            let is_contested = refusal.fields.is_contested(input.name, &self.given);
            is_contested.then(|| self.ui.fill("contested", &[("value", theirs)]))
        });
        let note = (error.is_some() || input.hint.is_some()).then(|| format!("{id}-note"));
        Field { id, label, error, note }
    }
}
