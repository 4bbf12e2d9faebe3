//! A field that asks for a customer, and takes a name, an address, a key's prefix or an id.

use maud::Markup;
use paystile_engine::{Code, CustomerFilter, CustomerId, Paging, Problem};

use super::Ui;
use super::form::{Form, Input};
use crate::app::App;

const MOST_SEARCHED: usize = 100;
const MOST_OFFERED: usize = 25;

#[derive(Default)]
pub struct CustomerChoice {
    is_typed: bool,
    /// The one customer whom the text names exactly.
    chosen: Option<CustomerId>,
    /// Each with its description.
    candidates: Vec<(CustomerId, String)>,
}

impl CustomerChoice {
    /// With no text, the newest customers are suggested.
    pub async fn read(app: &App, text: Option<&str>) -> Result<Self, Problem> {
        match Self::search(app, text).await {
            Err(problem) if problem.code() == Code::InvalidRequest => {
                Ok(Self { is_typed: true, ..Self::default() })
            }
            other => other,
        }
    }

    async fn search(app: &App, text: Option<&str>) -> Result<Self, Problem> {
        let (mut exact, mut similar) = (Vec::from_iter(text.and_then(id_in)), Vec::new());
        if exact.is_empty() {
            let filter = CustomerFilter { q: text.map(str::to_owned), ..CustomerFilter::default() };
            let most = text.map_or(MOST_OFFERED, |_| MOST_SEARCHED);
            similar = app.search_customers(filter, Paging::new(Some(most), None)?).await?.items;
        }
        if let Some(text) = text.filter(|_| exact.is_empty()) {
            let namesakes =
                similar.iter().filter(|customer| customer.name.to_lowercase() == text.to_lowercase());
            exact.extend(namesakes.map(|customer| customer.id));
            exact.extend(app.engine.support().customers(text).await?);
            exact.extend(app.engine.support().keys(text, None).await?.iter().map(|key| key.customer_id));
            exact.sort_unstable();
            exact.dedup();
        }
        let names = app.engine.customers().names(exact.clone()).await?;
        exact.retain(|id| names.contains_key(id));
        let others = similar.iter().map(|customer| customer.id).filter(|id| !exact.contains(id));
        let candidates = exact.iter().copied().chain(others).take(MOST_OFFERED).map(|id| {
            let found = similar.iter().find(|customer| customer.id == id);
            let name = found.map(|customer| &customer.name).or(names.get(&id));
            let parts = name.into_iter().chain(found.and_then(|customer| customer.email.as_ref()));
            (id, format!("{} ({id})", Vec::from_iter(parts.map(String::as_str)).join(", ")))
        });
        let chosen = exact.first().copied().filter(|_| exact.len() == 1);
        Ok(Self { is_typed: text.is_some(), chosen, candidates: candidates.collect() })
    }

    /// The chosen customer's id, or `None` for a blank `field`.
    pub fn id(&self, field: &str) -> Result<Option<String>, Problem> {
        match self.chosen {
            None if self.is_typed => {
                let reason = if self.candidates.is_empty() { "no_customer" } else { "which_customer" };
                Err(Problem::invalid(field, "must name one customer").with("reason", reason))
            }
            chosen => Ok(chosen.map(|id| id.to_string())),
        }
    }

    /// A list to choose from if the text is not enough, else a text field.
    pub fn field(&self, ui: &Ui, form: &Form<'_>, input: Input<'_>) -> Markup {
        let input = Input { label: Some("customer"), ..input };
        if self.is_typed && self.chosen.is_none() && !self.candidates.is_empty() {
            let options =
                self.candidates.iter().map(|(id, description)| (id.to_string(), description.clone()));
            return form
                .select_among(input, options.chain([(String::new(), ui.t("none-of-these"))]).collect());
        }
        let suggestions = Vec::from_iter(self.candidates.iter().map(|(_, description)| description.clone()));
        let value = self.chosen.and(suggestions.first()).map(String::as_str);
        form.input(Input { value, suggestions: &suggestions, ..input })
    }
}

/// The text may be an id, or a description, which ends in one.
fn id_in(text: &str) -> Option<CustomerId> {
    text.trim_end_matches(')').rsplit('(').next()?.parse().ok()
}
