//! Reads the text, links and forms of a page. The pages' HTML is regular enough to need no parser.

use crate::support::Answer;

pub struct Page {
    /// The path and query that the redirects ended at.
    pub address: String,
    pub answer: Answer,
}

impl Page {
    pub fn html(&self) -> &str {
        self.answer.text()
    }

    pub fn words(&self) -> String {
        words(self.html())
    }

    #[track_caller]
    pub fn assert_shows(&self, status: u16, phrases: &[&str]) {
        let words = self.words();
        assert_eq!(self.answer.status, status, "{}: {words}", self.address);
        for phrase in phrases {
            assert!(words.contains(phrase), "no {phrase:?} at {}: {words}", self.address);
        }
    }

    #[track_caller]
    pub fn assert_lacks(&self, phrases: &[&str]) {
        let words = self.words();
        for phrase in phrases {
            assert!(!words.contains(phrase), "{phrase:?} at {}: {words}", self.address);
        }
    }

    /// What the page says of a form that worked.
    pub fn notice(&self) -> Option<String> {
        self.html()
            .split_once(r#"role="status""#)
            .map(|(_, rest)| words(&format!("<{}", before(rest, "</p>"))))
    }

    /// A new key, token or link.
    pub fn secret(&self) -> Option<String> {
        let mut inputs = elements(self.html(), "input");
        attribute(inputs.find(|input| attribute(input, "id").is_some_and(|id| id == "secret"))?, "value")
    }

    /// The names of the fields that are marked as wrong.
    pub fn invalid_fields(&self) -> Vec<String> {
        let fields = elements(self.html(), "input").chain(elements(self.html(), "select"));
        let invalid = fields.filter(|field| attribute(field, "aria-invalid").is_some());
        invalid.filter_map(|field| attribute(field, "name")).collect()
    }

    /// Where the first link with this text leads.
    pub fn link(&self, text: &str) -> Option<String> {
        attribute(elements(self.html(), "a").find(|link| words(link) == text)?, "href")
    }

    /// The text of each row of the table with this title.
    pub fn rows(&self, title: &str) -> Vec<String> {
        let table = self.html().split_once(&format!(r#"role="group" aria-label="{title}""#));
        let body = table.and_then(|(_, rest)| elements(rest, "tbody").next());
        elements(body.unwrap_or_default(), "tr").map(words).collect()
    }

    pub fn has_form(&self, action_end: &str) -> bool {
        self.find_form(action_end).is_some()
    }

    /// The first form that posts to a path with this end.
    #[track_caller]
    pub fn form(&self, action_end: &str) -> Form {
        let form = self.find_form(action_end);
        form.unwrap_or_else(|| panic!("no form for {action_end} at {}: {}", self.address, self.words()))
    }

    fn find_form(&self, action_end: &str) -> Option<Form> {
        let mut forms = elements(self.html(), "form").map(|html| Form::read(html, &self.address));
        forms.find(|form| form.posts && before(&form.action, "?").ends_with(action_end))
    }

    /// The first form that has a button with this text, as that button sends it.
    #[track_caller]
    pub fn button(&self, text: &str) -> Form {
        let found = elements(self.html(), "form").find_map(|html| {
            let button = elements(html, "button").find(|button| words(button) == text)?;
            let form = Form::read(html, &self.address);
            Some(Form { action: attribute(button, "formaction").unwrap_or(form.action), ..form })
        });
        found.unwrap_or_else(|| panic!("no button {text:?} at {}: {}", self.address, self.words()))
    }
}

#[derive(Clone)]
pub struct Form {
    pub action: String,
    pub posts: bool,
    pub fields: Vec<(String, String)>,
}

impl Form {
    fn read(html: &str, address: &str) -> Self {
        let is_sent = |input: &&str| {
            attribute(input, "type").is_none_or(|kind| kind != "checkbox") || has_flag(input, "checked")
        };
        let inputs = elements(html, "input").filter(is_sent).map(|input| (input, input));
        let lists = elements(html, "select").map(|list| {
            let chosen = elements(list, "option").find(|option| has_flag(option, "selected"));
            (list, chosen.or(elements(list, "option").next()).unwrap())
        });
        let fields = inputs.chain(lists).filter_map(|(field, holder)| {
            Some((attribute(field, "name")?, attribute(holder, "value").unwrap_or_default()))
        });
        Self {
            action: attribute(html, "action").unwrap_or_else(|| before(address, "?").to_owned()),
            posts: attribute(html, "method").is_some_and(|method| method == "post"),
            fields: fields.collect(),
        }
    }

    #[track_caller]
    pub fn value(&self, name: &str) -> &str {
        &self.fields[self.position(name)].1
    }

    /// Types into a field, which the form must have.
    #[track_caller]
    pub fn with(&self, name: &str, value: &str) -> Self {
        let mut form = self.clone();
        value.clone_into(&mut form.fields[self.position(name)].1);
        form
    }

    #[track_caller]
    fn position(&self, name: &str) -> usize {
        let position = self.fields.iter().position(|field| field.0 == name);
        position.unwrap_or_else(|| panic!("no {name} in {:?}", self.fields))
    }
}

/// The text, with one space in place of tags.
pub fn words(html: &str) -> String {
    let pieces = html.split('<').filter_map(|piece| Some(piece.split_once('>')?.1));
    unescape(&Vec::from_iter(pieces.flat_map(str::split_whitespace)).join(" "))
}

/// Each element of this name, from its `<` to its end tag or else to the end of `html`.
fn elements<'a>(html: &'a str, name: &'a str) -> impl Iterator<Item = &'a str> {
    let tags = html.match_indices('<').map(|(start, _)| &html[start..]);
    let named = tags.filter(move |tag| tag[1..].split([' ', '>']).next() == Some(name));
    named.map(move |tag| before(tag, &format!("</{name}>")))
}

fn attribute(element: &str, name: &str) -> Option<String> {
    Some(unescape(before(before(element, ">").split_once(&format!(" {name}=\""))?.1, "\"")))
}

fn has_flag(element: &str, name: &str) -> bool {
    before(element, ">").split(' ').any(|word| word == name)
}

fn before<'a>(text: &'a str, end: &str) -> &'a str {
    text.split_once(end).map_or(text, |(start, _)| start)
}

fn unescape(text: &str) -> String {
    text.replace("&lt;", "<").replace("&gt;", ">").replace("&quot;", "\"").replace("&amp;", "&")
}
