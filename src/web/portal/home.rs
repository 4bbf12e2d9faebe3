use axum::extract::State;
use maud::{Markup, html};
use paystile_engine::{CustomerId, GrantFilter};

use super::AREA;
use super::session::SignedIn;
use crate::payments::{buy_links, portal_url};
use crate::web::chart::{Days, Measure};
use crate::web::widgets::{self, card, figure, number, time};
use crate::web::{PageResult, Shared, Ui, grants, money};

pub async fn show(State(app): Shared, ui: Ui, SignedIn(visitor, engine): SignedIn) -> PageResult {
    let (customer, snapshot) = (&visitor.customer, app.snapshot.load_full());
    let own = Some(customer.id.to_string());
    let granted = engine
        .grants()
        .list(
            GrantFilter { customer: own.clone(), ..GrantFilter::default() },
            ui.query.paging(grants::CURSOR)?,
        )
        .await?;
    let expiring = engine.grants().expiring(customer.id).await?;
    let days = Days::read(&engine, own, 30).await?;
    let plan = snapshot.config.plans.get(&customer.plan);
    let allowance = plan.and_then(|plan| plan.rules.terms.allowance.as_ref());
    let mut packs = buy_links(&snapshot.config, customer.id);
    // The plan of a live subscription is not offered a second time.
    packs.retain(|pack| customer.base_plan.is_none() || pack.plan.as_ref() != Some(&customer.plan));
    let portal_url = portal_url(&snapshot.config);

    let expiry_rows = expiring.iter().map(
        |&(at, credits)| html! { td { (widgets::expiry(&ui, Some(at))) } td.number { (number(credits)) } },
    );
    let body = html! {
        .figures {
            (money::figure(&ui, "balance", customer.balance.get()))
            (figure(&ui.t("field-plan"), &ui.plan(&customer.plan)))
            (figure(&ui.t("calls-30"), &Measure::Calls.text(&days.total())))
            (money::figure(&ui, "credits-30", days.total().credits))
            @if !customer.credit_limit.is_zero() || !customer.owed.is_zero() {
                (money::figure(&ui, "field-credit_limit", customer.credit_limit.get()))
                (money::figure(&ui, "you-owe", customer.owed.get()))
            }
        }
        @if !packs.is_empty() || portal_url.is_some() {
            (card(&ui.t("buy-credits"), html! { .tools {
                @for pack in &packs {
                    a.button.primary href=(pack.url) { (super::prices::pack(&ui, pack.credits, pack.plan.as_deref(), pack.has_own_label.then_some(&pack.label))) }
                }
                @if let Some(url) = &portal_url { a.button href=(url) { (ui.t("manage-subscription")) } }
            } }))
        } @else { (card(&ui.t("get-credits"), whom_to_ask(&ui, customer.id))) }
        .columns {
            (days.chart(&ui, Measure::Credits))
            (days.chart(&ui, Measure::Calls))
            (card(&ui.t("expiring"), widgets::table(&ui, &ui.t("expiring"), &["expires", "#credits"], "nothing-expires", expiry_rows)))
            (card(&ui.t("next-allowance"), html! {
                @if let Some(allowance) = allowance {
                    p { (super::prices::allowance(&ui, allowance)) }
                    p { (ui.t("renews")) " " (time(&ui, allowance.next_renewal(engine.now()))) }
                } @else { p.empty { (ui.t("no-allowance")) } }
            }))
        }
        (days.table(&ui, AREA))
        (card(&ui.t("grants"), grants::table(&ui, AREA, &granted)))
    };
    Ok(AREA.page(&ui, &customer.name, html! {}, body))
}

/// For a seller who has no packs on offer.
fn whom_to_ask(ui: &Ui, customer: CustomerId) -> Markup {
    html! {
        p {
            @if let Some(address) = &ui.snapshot.config.brand.support_email {
                (ui.t("ask-by-mail")) " " a href={ "mailto:" (address) } { (address) }
            } @else { (ui.t("ask-operator")) }
        }
        p { (ui.t("quote-account")) " " code { (customer) } }
    }
}
