//! Showing what came of a form, once, on the page that it leads to.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use maud::{Markup, html};
use paystile_engine::Problem;

use super::Ui;
use super::fields::Fields;
use super::reply::{Content, Refusal, Secret};

pub struct Flash {
    content: Content,
    /// The form had been sent before, and this is what came of it then.
    is_repeat: bool,
    is_shown: AtomicBool,
}

impl Flash {
    pub fn new(content: Content, is_repeat: bool) -> Arc<Self> {
        Arc::new(Self { content, is_repeat, is_shown: false.into() })
    }

    /// For a request that only reads.
    pub fn of_refusal(form: &str, fields: Fields, problem: &Problem) -> Arc<Self> {
        let refusal = Refusal { form: form.to_owned(), fields, cause: problem.into(), was_posted: false };
        Self::new(Content::Refusal(refusal), false)
    }

    pub fn refusal(&self) -> Option<&Refusal> {
        if let Content::Refusal(refusal) = &self.content { Some(refusal) } else { None }
    }

    /// What was typed into the form of this name, if it was refused or waits for a confirmation.
    pub fn typed_into(&self, name: &str) -> Option<&Fields> {
        match &self.content {
            Content::Refusal(Refusal { form, fields, .. }) | Content::Question { form, fields, .. }
                if form == name =>
            {
                Some(fields)
            }
            _ => None,
        }
    }

    pub fn secret(&self) -> Option<&Secret> {
        if let Content::Notice(_, secret) = &self.content { secret.as_ref() } else { None }
    }
}

impl Ui {
    /// True for the first part of the page that asks, which then has to show the flash.
    pub fn takes_flash(&self) -> bool {
        self.flash.as_ref().is_some_and(|flash| !flash.is_shown.swap(true, Ordering::Relaxed))
    }
}

/// For the top of a page. It is empty if a form has shown its refusal itself.
pub fn banner(ui: &Ui) -> Markup {
    let was_refused_before =
        ui.flash.as_ref().is_some_and(|flash| flash.is_repeat && flash.refusal().is_some());
    html! {
        @if was_refused_before { p.notice.wary role="status" { (ui.t("refused-before")) } }
        (content(ui))
    }
}

fn content(ui: &Ui) -> Markup {
    let Some(flash) = ui.flash.as_ref().filter(|_| ui.takes_flash()) else { return html! {} };
    match &flash.content {
        Content::Notice(notice, secret) => html! {
            .notice.good role="status" {
                p { @if flash.is_repeat { (ui.t("sent-before")) " " } (ui.say(notice)) }
                @if let Some(secret) = secret { (secret_field(ui, secret)) }
            }
        },
        Content::Refusal(refusal) => html! {
            p.notice.bad role="alert" tabindex="-1" autofocus { (ui.explain_refusal(refusal)) }
        },
        Content::Question { question, action, fields, .. } => html! {
            form.notice.wary method="post" action=(action) {
                p role="alert" tabindex="-1" autofocus { (ui.say(question)) }
                @for (name, value) in fields.all() { input type="hidden" name=(name) value=(value); }
                .tools { button.primary { (ui.t("confirm")) } a.button href=(ui.here()) { (ui.t("cancel")) } }
            }
        },
    }
}

fn secret_field(ui: &Ui, secret: &Secret) -> Markup {
    html! {
        label for="secret" { (ui.t(&secret.label)) }
        .copy {
            input #secret readonly value=(secret.value);
            button type="button" data-copy="secret" data-copied=(ui.t("copied")) { (ui.t("copy")) }
        }
    }
}
