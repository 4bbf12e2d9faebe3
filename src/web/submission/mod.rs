//! Every form that posts goes through here. It acts once however often it is sent, and its reader is sent on to a
//! page that has an address of its own.

pub mod receipt;

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::Request;
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use maud::{Markup, html};
use paystile_engine::{Code, Engine, Problem};

use self::receipt::Receipt;
use super::fields::{Fields, LARGEST_FORM};
use super::flash::Flash;
use super::guesses::Guesses;
use super::layout::Area;
use super::reply::{Content, Done, Phrase, Refusal};
use super::{PageResult, Ui};
use crate::api::extract::read_body;
use crate::app::App;
use crate::proxy::ClientAddress;

const ID: &str = "form_id";
const NAME: &str = "form_name";
const PAGE: &str = "form_page";
const ACCOUNT: &str = "form_account";
/// The script asks the question itself, and leaves this field out.
const QUESTION: &str = "form_question";

/// How long a repeat waits for the first request's reply.
const LONGEST_WAIT: Duration = Duration::from_secs(20);
const BETWEEN_LOOKS: Duration = Duration::from_millis(100);

/// What a form needs besides its own fields. Each page that is shown gives it a new id.
pub fn hidden_fields(ui: &Ui, name: &str, question: Option<&Phrase>) -> Markup {
    let mut id = [0; 16];
    let id = getrandom::fill(&mut id).ok().map(|()| hex::encode(id));
    let fields = [(ID, id), (NAME, Some(name.to_owned())), (PAGE, Some(ui.here())), (ACCOUNT, ui.account())];
    html! {
        @for (name, value) in fields { @if let Some(value) = value { input type="hidden" name=(name) value=(value); } }
        @if let Some(question) = question {
            input type="hidden" name=(QUESTION) value=[serde_json::to_string(question).ok()] data-confirm=(ui.say(question));
        }
    }
}

/// For a form that came after its session had ended: its page, and the cookie that tells the reader so. The form
/// may have ended the session itself, the first time that it was sent.
pub async fn without_session(app: &App, ui: &Ui, area: Area, request: Request) -> (String, String) {
    let body = read_body(request.into_body(), LARGEST_FORM).await.unwrap_or_default();
    let fields = Fields::parse(&body);
    let first = Receipt::of(fields.get(ACCOUNT), &ui.here(), &body);
    let cookie = match first.reply(&area.engine(app)).await {
        Ok(Some(Done { content: Some(Content::Notice(_, None)), .. })) => first.cookie(ui, area, true),
        _ => receipt::signed_out_cookie(ui, area),
    };
    (page_of(&fields, area), cookie)
}

/// The page that a form was sent from.
fn page_of(fields: &Fields, area: Area) -> String {
    fields.text(PAGE).filter(|page| area.has_address(page)).unwrap_or_else(|| area.home().to_owned())
}

/// Goes inside the check of the session, which puts the signed-in account's [`Engine`] into the request.
pub fn around(pages: Router<Arc<App>>, app: &Arc<App>, area: Area) -> Router<Arc<App>> {
    let (shared, state) =
        (Arc::new(Submitter { app: Arc::clone(app), area, strangers: Guesses::default() }), Arc::clone(app));
    pages.route_layer(middleware::from_fn_with_state(state, move |ui: Ui, request: Request, next: Next| {
        let submitter = Arc::clone(&shared);
        async move {
            if ui.is_get {
                return Ok(next.run(request).await);
            }
            // A double click drops the first connection. Its work goes on, and the second waits for it.
            let work =
                submitter.app.work.clone().spawn(async move { submitter.submit(ui, request, next).await });
            work.await.map_err(|_| Problem::store_unavailable())?
        }
    }))
}

struct Submitter {
    app: Arc<App>,
    area: Area,
    /// Limits the refusals that are stored for those who are not signed in.
    strangers: Guesses,
}

impl Submitter {
    async fn submit(&self, ui: Ui, request: Request, next: Next) -> PageResult {
        let (parts, body) = request.into_parts();
        let body = read_body(body, LARGEST_FORM).await?;
        let (fields, account) = (Fields::parse(&body), ui.account());
        let engine = parts.extensions.get::<Engine>().cloned().unwrap_or_else(|| self.area.engine(&self.app));
        let client =
            parts.extensions.get().map_or(IpAddr::V4(Ipv4Addr::LOCALHOST), |ClientAddress(client)| *client);
        let receipt = Receipt::of(account.as_deref(), &ui.here(), &body);
        let request = Request::from_parts(parts, body.into());

        let is_remembered = fields.get(ID).is_some()
            && (account.is_some() || self.strangers.count(client, Instant::now()).is_ok());
        if !is_remembered {
            return Ok(self.shown_directly(ui.clone(), self.act(&ui, fields, request, next).await?));
        }
        let is_repeat = !receipt.is_first(&engine, account.clone()).await?;
        let reply = if is_repeat {
            match first_reply(&engine, receipt).await? {
                // A sign-in, whose session may have ended since. A link works only once, so it keeps the first.
                first @ Done { content: None, .. } => {
                    self.act(&ui, fields, request, next).await.unwrap_or(first)
                }
                first => first,
            }
        } else {
            let reply = match self.act(&ui, fields.clone(), request, next).await {
                Ok(reply) => reply,
                Err(problem) => return self.refuse(&ui, (&engine, receipt), fields, problem).await,
            };
            if !receipt.store(&engine, &reply).await {
                return Ok(self.shown_directly(ui, reply));
            }
            if account.is_none() {
                self.strangers.take_back(client);
            }
            reply
        };
        let cookie = reply.content.as_ref().map(|_| receipt.cookie(&ui, self.area, is_repeat));
        Ok(reply.setting(cookie).into_response())
    }

    async fn act(&self, ui: &Ui, mut fields: Fields, request: Request, next: Next) -> Result<Done, Problem> {
        if fields.text(ACCOUNT).is_some_and(|shown_to| Some(shown_to) != ui.account()) {
            let detail = "That page was opened under another account.";
            return Err(Problem::new(Code::Conflict, detail).with("reason", "other_account"));
        }
        if let Some(question) = fields.take(QUESTION) {
            let question = serde_json::from_str(&question).map_err(|why| Problem::invalid(QUESTION, why))?;
            let (page, form) = (page_of(&fields, self.area), fields.text(NAME).unwrap_or_default());
            return Ok(Done::at(page).with(Content::Question { question, form, action: ui.here(), fields }));
        }
        let mut response = next.run(request).await;
        let extensions = response.extensions_mut();
        extensions.remove().ok_or_else(|| extensions.remove().unwrap_or_else(|| Problem::not_found("form")))
    }

    /// Sends the reader back to the form, which shows what was typed.
    async fn refuse(
        &self,
        ui: &Ui,
        (engine, receipt): (&Engine, Receipt),
        fields: Fields,
        problem: Problem,
    ) -> PageResult {
        let (page, cause) = (page_of(&fields, self.area), (&problem).into());
        // What was typed for one account is not offered to another.
        let form = fields.text(NAME).filter(|_| fields.text(ACCOUNT) == ui.account()).unwrap_or_default();
        let reply = Done::at(page).with(Content::Refusal(Refusal { form, fields, cause, was_posted: true }));
        if !receipt.store(engine, &reply).await {
            return Err(problem.into());
        }
        Ok(reply.setting([receipt.cookie(ui, self.area, false)]).into_response())
    }

    /// Without a stored reply the next page can say nothing, so what must not be lost is shown at once.
    fn shown_directly(&self, mut ui: Ui, reply: Done) -> Response {
        let Some(content @ (Content::Notice(_, Some(_)) | Content::Question { .. })) = reply.content.clone()
        else {
            return reply.into_response();
        };
        ui.flash = Some(Flash::new(content, false));
        let onward = html! { p { a.button href=(reply.to) { (ui.t("continue")) } } };
        (reply.cookie_headers(), self.area.open_page(&ui, &ui.t("your-form"), onward)).into_response()
    }
}

async fn first_reply(engine: &Engine, receipt: Receipt) -> Result<Done, Problem> {
    let deadline = Instant::now() + LONGEST_WAIT;
    while Instant::now() < deadline {
        if let Some(reply) = receipt.reply(engine).await? {
            return Ok(reply);
        }
        tokio::time::sleep(BETWEEN_LOOKS).await;
    }
    Err(Problem::new(Code::Conflict, "This form is still being acted on.").with("reason", "unfinished"))
}
