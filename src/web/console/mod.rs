//! The operator's console.

mod account;
mod attention;
mod audit;
mod bulk_refund;
mod customers;
mod earnings;
mod erasure;
mod grants;
mod history;
mod keys;
mod overview;
mod payments;
mod repayments;
mod search;
mod sign_in;
mod staff;
mod statements;
mod usage;
mod users;

use std::sync::Arc;

use axum::response::Redirect;
use axum::routing::{MethodRouter, get, post};
use axum::{Extension, Router, middleware};
use paystile_engine::Action::{self, *};
pub use sign_in::signed_in_path;

use super::layout::Area;
use super::{guard, submission};
use crate::api::admin::AdminToken;
use crate::api::staff::only_for;
use crate::app::App;

pub const HOME: &str = "/console/";
const AREA: Area = Area::Console;

/// A page is for the operators who may do at least one of its actions.
type Page = (&'static str, &'static [Action], MethodRouter<Arc<App>>);

#[rustfmt::skip]
fn pages() -> Vec<Page> {
    vec![
        ("/console/", &[Read], get(overview::show)),
        ("/console/search", &[Read], get(search::show)),
        ("/console/upstreams/{id}/open", &[SwitchBreaker], post(overview::force_open)),
        ("/console/upstreams/{id}/close", &[SwitchBreaker], post(overview::close)),
        ("/console/customers", &[Read], get(customers::list)),
        ("/console/customers/new", &[CreateCustomer], get(customers::blank).post(customers::create)),
        ("/console/customers/{id}", &[Read], get(account::show)),
        ("/console/customers/{id}/edit", &[ChangeCustomer, SetTerms], get(customers::edit).post(customers::change)),
        ("/console/customers/{id}/suspend", &[ChangeCustomer], post(customers::suspend)),
        ("/console/customers/{id}/activate", &[ChangeCustomer], post(customers::activate)),
        ("/console/customers/{id}/erase", &[EraseCustomer], get(erasure::ask).post(erasure::erase)),
        ("/console/customers/{id}/grants", &[Grant], post(grants::create)),
        ("/console/customers/{id}/repayments", &[Repay], post(repayments::create)),
        ("/console/customers/{id}/keys", &[CreateKey], post(keys::issue)),
        ("/console/customers/{id}/users", &[InviteUser], post(users::invite)),
        ("/console/customers/{id}/sign-in-link", &[MakeSignInLink], post(account::sign_in_link)),
        ("/console/grants/{id}", &[Read], get(grants::show)),
        ("/console/grants/{id}/expire", &[ExpireGrant], post(grants::take_back)),
        ("/console/keys/{id}/edit", &[ChangeKey], get(keys::edit).post(keys::change)),
        ("/console/keys/{id}/rotate", &[RotateKey], post(keys::rotate)),
        ("/console/keys/{id}/revoke", &[RevokeKey], post(keys::revoke)),
        ("/console/users/{id}/remove", &[RemoveUser], get(users::ask).post(users::remove)),
        ("/console/usage", &[Read], get(usage::search)),
        ("/console/usage.csv", &[Read], get(usage::export)),
        ("/console/usage/refund", &[RefundCalls], get(bulk_refund::preview).post(bulk_refund::refund)),
        ("/console/usage/{id}", &[Read], get(usage::show)),
        ("/console/usage/{id}/refund", &[RefundCall], post(usage::refund)),
        ("/console/usage/{id}/happened", &[ResolveCall], post(usage::happened)),
        ("/console/usage/{id}/did-not-happen", &[ResolveCall], post(usage::did_not_happen)),
        ("/console/attention", &[Read], get(attention::show)),
        ("/console/attention/webhooks", &[Resend], post(attention::resend_all)),
        ("/console/attention/mail", &[Resend], post(attention::resend_all_mail)),
        ("/console/attention/webhooks/{id}", &[Resend], post(attention::resend)),
        ("/console/attention/mail/{id}", &[Resend], post(attention::resend_mail)),
        ("/console/payments", &[Read], get(payments::list)),
        ("/console/attention/payments/{id}", &[Read], get(payments::show)),
        ("/console/attention/payments/{id}", &[AssignPayment], post(payments::assign)),
        ("/console/attention/payments/{id}/dismiss", &[DismissPayment], post(payments::dismiss)),
        ("/console/statements", &[Read], get(statements::show)),
        ("/console/statements.csv", &[Read], get(statements::export)),
        ("/console/audit", &[ReadAudit], get(audit::show)),
        ("/console/staff", &[ListOperators], get(staff::show)),
        ("/console/staff", &[CreateOperator], post(staff::create)),
        ("/console/staff/{id}/remove", &[RemoveOperator], post(staff::remove)),
    ]
}

pub fn routes(app: &Arc<App>, token: AdminToken) -> Router<Arc<App>> {
    let add = |router: Router<_>, (path, actions, handlers)| router.route(path, only_for(actions, handlers));
    let pages =
        pages().into_iter().fold(Router::new(), add).route("/console/{*rest}", get(crate::api::not_found));
    let open_pages = Router::new().route("/console/sign-in", get(sign_in::show).post(sign_in::submit));
    let pages = submission::around(pages, app, AREA)
        .route_layer(middleware::from_fn_with_state(Arc::clone(app), sign_in::require))
        .merge(submission::around(open_pages, app, AREA))
        .route("/console/sign-out", post(sign_in::sign_out))
        .route("/console", get(async || Redirect::to(HOME)))
        .route("/", get(async || Redirect::to(HOME)))
        .route_layer(Extension(token));
    guard::around(pages, app, AREA)
}
