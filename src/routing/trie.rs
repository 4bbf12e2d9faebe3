//! A tree of path segments that offers every match, the most specific first.
//!
//! Router libraries stop at the first matching path and take one parameter a segment. Here a search goes on
//! when the method does not fit, and `{id}`, `{id}.json` and `{a}.{b}` can stand side by side.

use foldhash::HashMap;
use std::cmp::Reverse;

use super::pattern::{PARAMETER, Pattern};

#[derive(Debug, Clone, Default)]
pub struct Trie {
    literals: HashMap<Box<str>, Trie>,
    /// Segments with parameters, the most specific first.
    templates: Vec<(Template, Trie)>,
    /// The routes that end here.
    routes: Vec<usize>,
    /// The routes that go on from here with a catch-all.
    catch_alls: Vec<usize>,
}

impl Trie {
    /// The routes that have just this pattern.
    pub fn routes_at(&mut self, pattern: &Pattern) -> &mut Vec<usize> {
        let node = pattern.segments().fold(self, Self::child);
        if pattern.catch_all { &mut node.catch_alls } else { &mut node.routes }
    }

    /// Offers `accept` the routes of each pattern that matches, until it takes one.
    pub fn search<'a, T>(
        &'a self,
        path: &str,
        mut accept: impl FnMut(&'a [usize]) -> Option<T>,
    ) -> Option<T> {
        self.descend(path.strip_prefix('/'), &mut accept)
    }

    fn descend<'a, T>(
        &'a self,
        rest: Option<&str>,
        accept: &mut impl FnMut(&'a [usize]) -> Option<T>,
    ) -> Option<T> {
        let Some(rest) = rest else {
            return accept(&self.routes).or_else(|| accept(&self.catch_alls));
        };
        let (segment, rest) = rest.split_once('/').map_or((rest, None), |(first, rest)| (first, Some(rest)));
        let templates = self.templates.iter().filter(|(template, _)| template.matches(segment));
        let mut children = self.literals.get(segment).into_iter().chain(templates.map(|(_, child)| child));
        children.find_map(|child| child.descend(rest, accept)).or_else(|| accept(&self.catch_alls))
    }

    fn child(&mut self, segment: &str) -> &mut Self {
        let Some(template) = Template::parse(segment) else {
            return self.literals.entry(segment.into()).or_default();
        };
        let at = self.templates.binary_search_by(|(other, _)| other.cmp(&template)).unwrap_or_else(|at| {
            self.templates.insert(at, (template, Self::default()));
            at
        });
        &mut self.templates[at].1
    }
}

/// The literal text of a segment around its parameters. More text sorts first.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Template {
    literal_length: Reverse<usize>,
    parameters: Reverse<usize>,
    prefix: Reverse<String>,
    between: Vec<String>,
    suffix: String,
}

impl Template {
    fn parse(segment: &str) -> Option<Self> {
        let mut literals = segment.split(PARAMETER).map(str::to_owned);
        let (prefix, suffix) = (literals.next()?, literals.next_back()?);
        let between: Vec<_> = literals.collect();
        let parameters = between.len() + 1;
        Some(Self {
            literal_length: Reverse(segment.len() - parameters),
            parameters: Reverse(parameters),
            prefix: Reverse(prefix),
            between,
            suffix,
        })
    }

    /// Each parameter takes at least one character.
    fn matches(&self, segment: &str) -> bool {
        let inner = segment.strip_prefix(&self.prefix.0).and_then(|rest| rest.strip_suffix(&self.suffix));
        let last = self.between.iter().fold(inner, |rest, literal| {
            let mut characters = rest?.chars();
            characters.next()?;
            characters.as_str().split_once(literal).map(|(_, after)| after)
        });
        last.is_some_and(|parameter| !parameter.is_empty())
    }
}
