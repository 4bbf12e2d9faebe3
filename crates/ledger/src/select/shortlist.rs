//! Finds the few routes that a request could take among many, without trying the conditions of each.

use std::collections::HashMap;

use compact_str::CompactString;

use super::{Condition, RequestFacts, Selector};

/// Routes by the text that they need at one selector. It only ever leaves out routes that surely do not match.
#[derive(Clone, Debug)]
pub struct Shortlist {
    selector: Selector,
    /// By folded text. Each list has `others` too, and keeps the routes' order.
    by_text: HashMap<CompactString, Vec<usize>>,
    /// The routes that need no particular text there.
    others: Vec<usize>,
}

impl Shortlist {
    /// `None` if no route needs a particular text.
    pub fn new<'a>(routes: impl Iterator<Item = (usize, &'a [Condition])> + Clone) -> Option<Self> {
        let first =
            routes.clone().flat_map(|(_, when)| when).find(|condition| condition.exact_texts().is_some())?;
        let mut list = Self { selector: first.selector.clone(), by_text: HashMap::new(), others: Vec::new() };
        for (route, when) in routes {
            let on_selector = when.iter().filter(|condition| condition.selector == list.selector);
            let Some(texts) = on_selector.filter_map(Condition::exact_texts).next() else {
                list.by_text.values_mut().chain([&mut list.others]).for_each(|routes| routes.push(route));
                continue;
            };
            for text in texts {
                let routes = list.by_text.entry(text.clone()).or_insert_with(|| list.others.clone());
                routes.extend((routes.last() != Some(&route)).then_some(route));
            }
        }
        Some(list)
    }

    /// `None` if every route must be tried.
    pub fn of(&self, request: &RequestFacts) -> Option<&[usize]> {
        let text = request.field(&self.selector)?.only_reading()?;
        Some(self.by_text.get(text).unwrap_or(&self.others))
    }
}
