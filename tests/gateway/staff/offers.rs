//! The console offers each role the links and forms that it may use, and no others.

use std::collections::{BTreeMap, BTreeSet};

use super::routes::Route;
use super::scene::{Scene, Subject};
use super::*;

#[tokio::test]
async fn a_role_is_offered_all_that_it_may_do_and_nothing_that_is_refused() {
    for role in ["viewer", "support", "finance", "admin"] {
        let scene = Scene::start(Store::Sqlite).await;
        let (gateway, operator) = (&scene.gateway, scene.operator(role));
        use Subject::*;
        for subject in [Suspended, Debtor, Call, UnknownCall, UnmatchedPayment, Mail, OpenBreaker] {
            scene.make(subject).await;
        }
        let forms = forms_within_reach(gateway, operator).await;

        let table = routes::all();
        let is_form = |route: &&Route| route.is_write() && is_page(route.target());
        let offered = BTreeSet::from_iter(forms.keys().filter_map(|action| {
            table.iter().filter(is_form).find(|route| leads_to(action, route)).map(Route::name)
        }));
        let allowed = table.iter().filter(is_form).filter(|route| route.roles.contains(&role));
        assert_eq!(offered, allowed.map(Route::name).collect(), "{role}");

        // A form that the role may send can still have a field that it may not set.
        let ends_the_session = |action: &str| action.ends_with("/sign-out") || action.contains(&operator.id);
        for (action, fields) in forms.iter().filter(|(action, _)| !ends_the_session(action)) {
            let answer = operator.send(gateway, Method::POST, action, fields).await;
            assert!(
                answer.status != 403 && !asks_to_sign_in(&answer),
                "{role} is offered {action} with {fields}"
            );
        }
    }
}

/// Follows every link, and returns each form's action with its fields filled in.
async fn forms_within_reach(gateway: &Gateway, operator: &Operator) -> BTreeMap<String, String> {
    let start = ["/console/", "/console/usage?from=2020-01-01&to=2999-01-01"];
    let (mut waiting, mut seen) = (start.map(str::to_owned).to_vec(), BTreeSet::new());
    let mut forms = BTreeMap::new();
    while let Some(link) = waiting.pop() {
        let page = operator.get(gateway, &link).await;
        assert_eq!(page.status, 200, "{} is offered {link}: {page:?}", operator.role);
        let links = page.text().split("<a ").skip(1).filter_map(|tag| attribute(tag, "href"));
        // These buttons send the filters that the page was opened with.
        let query = link.find('?').map_or("", |start| &link[start..]);
        let buttons = page.text().split("<button").skip(1).filter_map(|tag| attribute(tag, "formaction"));
        let links = links.chain(buttons.map(|action| action + query));
        let is_new = |link: &String| is_page(link) && seen.insert(link.split('?').next().unwrap().to_owned());
        waiting.extend(links.filter(is_new));
        for form in page.text().split("<form").skip(1).map(|rest| rest.split("</form>").next().unwrap()) {
            if attribute(form, "method").is_some_and(|method| method == "post") {
                forms.insert(attribute(form, "action").unwrap(), filled(form));
            }
        }
    }
    forms
}

/// Asks for as much as the form lets one: a number in each number field, and the last of each list.
fn filled(form: &str) -> String {
    let inputs = form.split("<input").skip(1).map(|input| {
        let value = attribute(input, "value").filter(|value| !value.is_empty());
        let value = match attribute(input, "type").as_deref() {
            Some("number") => "1".to_owned(),
            _ if attribute(input, "name").is_some_and(|name| name == "name") => "Initech".to_owned(),
            _ => value.unwrap_or_default(),
        };
        (input, value)
    });
    let lists = form.split("<select").skip(1).map(|list| {
        let last = list.split("</select>").next().unwrap().rsplit("<option").next().unwrap();
        (list, attribute(last, "value").unwrap())
    });
    let fields = inputs.chain(lists).filter_map(|(tag, value)| Some((attribute(tag, "name")?, value)));
    // Without these the form acts at once, and a refusal has its own status in place of a redirect.
    let fields = fields.filter(|(name, _)| !["form_id", "form_question"].contains(&name.as_str()));
    serde_urlencoded::to_string(Vec::from_iter(fields)).unwrap()
}

/// An attribute of the tag that `html` starts in.
fn attribute(html: &str, name: &str) -> Option<String> {
    let tag = format!(" {}", html.split('>').next()?);
    Some(tag.split_once(&format!(" {name}=\""))?.1.split('"').next()?.replace("&amp;", "&"))
}

fn leads_to(action: &str, route: &Route) -> bool {
    let [given, wanted] =
        [action, route.target()].map(|path| Vec::from_iter(path.split('?').next().unwrap().split('/')));
    given.len() == wanted.len()
        && given.iter().zip(wanted).all(|(&given, wanted)| given == wanted || wanted == "{id}")
}
