//! Finds the route of a call. A path is refused if an upstream could read it as that of a more expensive route.

mod group;
mod idempotency;
mod loose;
mod pattern;
#[cfg(test)]
mod properties;
mod route;
mod template;
#[cfg(test)]
mod tests;
mod timeouts;
mod trie;

use std::collections::{BTreeSet, HashMap};

use compact_str::CompactString;
pub use group::{Buyer, GOOGLE_KEY_HEADER, Group, JSONRPC_ID, price_request, unclear};
use http::Method;
pub use idempotency::{Idempotency, StatusCheck, Undo};
use pattern::Pattern;
use paystile_engine::Problem;
use paystile_ledger::RequestFacts;
pub use route::Route;
pub use template::PathTemplate;
pub use timeouts::Timeouts;
use trie::Trie;

/// Every route, ready for look-up.
#[derive(Debug, Clone, Default)]
pub struct Routes {
    routes: Vec<Route>,
    groups: Vec<Group>,
    by_name: HashMap<CompactString, usize>,
    /// The tries have only the first route of each group.
    exact: Trie,
    loose: Trie,
    /// Whether some pattern differs from its loose form, so that the two tries can disagree.
    tries_differ: bool,
}

#[derive(Debug, Clone, Copy)]
pub struct Match<'a> {
    /// The first route in the file with this method and path.
    pub route: &'a Route,
    /// A different route that the path's loose form matches. It never costs more than `route`.
    pub loose: Option<&'a Route>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Miss {
    NotFound,
    MethodNotAllowed {
        allow: String,
    },
    /// Why the path is refused, and what to do.
    InvalidPath(&'static str),
}

/// Why a route cannot join the others.
#[derive(Debug, thiserror::Error)]
pub enum RouteError {
    #[error("another route is already named `{0}`")]
    DuplicateName(CompactString),
    #[error("route `{0}` already has this method and path; to keep both, give them different `when`")]
    Conflict(CompactString),
    #[error("route `{0}` has this method and path too, and a public route cannot share them")]
    SharedWithPublic(CompactString),
    #[error("{0}")]
    BadPattern(&'static str),
}

const AMBIGUOUS: &str = "This path could be read as that of another route. \
    Send it as documented: same letter case, no extra slashes, no `;` and no needless percent-encoding.";

/// What `Allow` lists for a route with no `method`.
const USUAL_METHODS: [&str; 6] = ["DELETE", "GET", "OPTIONS", "PATCH", "POST", "PUT"];

impl Routes {
    /// Adds a route and sets its `index`.
    pub fn add(&mut self, mut route: Route) -> Result<(), RouteError> {
        if self.by_name.contains_key(&route.name) {
            return Err(RouteError::DuplicateName(route.name));
        }
        let exact = Pattern::parse(&route.path).map_err(RouteError::BadPattern)?;
        let loose = exact.loosen().map_err(RouteError::BadPattern)?;
        let same_path = self.exact.routes_at(&exact);
        let first =
            same_path.iter().map(|&other| &self.routes[other]).find(|other| other.method == route.method);
        (route.index, route.group) =
            (self.routes.len(), first.map_or(self.groups.len(), |first| first.group));
        if first.is_none() {
            same_path.push(route.index);
            self.loose.routes_at(&loose).push(route.index);
            self.tries_differ |= exact != loose;
            self.groups.push(Group::default());
        }
        for other in self.alternatives(&route) {
            if other.when.len() == route.when.len() && other.when.iter().all(|own| route.when.contains(own)) {
                return Err(RouteError::Conflict(other.name.clone()));
            }
            if other.public || route.public {
                return Err(RouteError::SharedWithPublic(other.name.clone()));
            }
        }
        let (index, group) = (route.index, route.group);
        self.by_name.insert(route.name.clone(), index);
        self.routes.push(route);
        self.groups[group].add(index, &self.routes);
        Ok(())
    }

    pub fn group_of(&self, route: &Route) -> &Group {
        &self.groups[route.group]
    }

    /// The routes with this route's method and path, itself included, in the order in which they are tried.
    pub fn alternatives<'a>(&'a self, route: &Route) -> impl Iterator<Item = &'a Route> + Clone + use<'a> {
        self.groups[route.group].members.iter().map(|&index| &self.routes[index])
    }

    /// The route that a request takes among the alternatives of `route`. The buyer may not be allowed to call it.
    pub fn choose(
        &self,
        route: &Route,
        request: &RequestFacts,
        buyer: &impl Buyer,
    ) -> Result<&Route, Problem> {
        self.group_of(route).choose(&self.routes, request, buyer)
    }

    /// Whether any route of this path sends refusals as JSON-RPC errors.
    pub fn speaks_jsonrpc(&self, path: &str) -> bool {
        let leaf = self.exact.search(path, |leaf| (!leaf.is_empty()).then_some(leaf)).unwrap_or_default();
        leaf.iter()
            .flat_map(|&first| self.alternatives(&self.routes[first]))
            .any(|route| route.speaks_jsonrpc)
    }

    /// Whether `test` holds for any route of `other`'s group with any of `route`'s, if those groups differ.
    pub fn any_pair(&self, route: &Route, other: &Route, test: impl Fn(&Route, &Route) -> bool) -> bool {
        route.group != other.group
            && self.alternatives(route).any(|route| self.alternatives(other).any(|other| test(route, other)))
    }

    pub fn all(&self) -> &[Route] {
        &self.routes
    }

    pub fn named(&self, name: &str) -> Option<&Route> {
        self.by_name.get(name).map(|&index| &self.routes[index])
    }

    pub fn named_mut(&mut self, name: &str) -> Option<&mut Route> {
        self.by_name.get(name).map(|&index| &mut self.routes[index])
    }

    /// The route for `path` as it was sent, without its query.
    pub fn find(&self, method: &Method, path: &str) -> Result<Match<'_>, Miss> {
        let reading = loose::read(path).map_err(Miss::InvalidPath)?;
        let route = self
            .exact
            .search(path, |leaf| self.best_fits(leaf, method).next())
            .ok_or_else(|| self.miss(path))?;
        if !self.tries_differ && reading == path {
            return Ok(Match { route, loose: None });
        }
        let as_written = !loose::hides_separator(path);
        let mut other = self.other_match(route, method, &reading, as_written)?;
        if !as_written {
            let reading = loose::read_by_segment(path).map_err(Miss::InvalidPath)?;
            other = other.or(self.other_match(route, method, &reading, as_written)?);
        }
        Ok(Match { route, loose: other })
    }

    /// Whether `query` has a `_method` override, which some frameworks obey, that leads to no route, or to an
    /// `other` for which `is_gain(route, other)`.
    pub fn is_overridden(
        &self,
        route: &Route,
        path: &str,
        query: &str,
        is_gain: impl Fn(&Route, &Route) -> bool,
    ) -> bool {
        // PHP reads a `.` in a name as `_`.
        let overrides = form_urlencoded::parse(query.as_bytes())
            .filter(|(name, _)| matches!(name.trim_start(), "_method" | ".method"));
        let mut methods = overrides.filter_map(|(_, value)| value.trim().to_ascii_uppercase().parse().ok());
        methods.any(|method| match self.find(&method, path) {
            Ok(other) => self.any_pair(route, other.route, &is_gain),
            Err(_) => true,
        })
    }

    /// Another route that the path's loose form matches. It is an error if that route costs or restricts more.
    fn other_match(
        &self,
        route: &Route,
        method: &Method,
        reading: &str,
        as_written: bool,
    ) -> Result<Option<&Route>, Miss> {
        let leaf = self.loose.search(reading, |leaf| self.best_fits(leaf, method).next().map(|_| leaf));
        let leaf = leaf.unwrap_or_default();
        // An operator who lists both `/items` and `/items/` has said that the upstream tells them apart.
        if as_written && leaf.contains(&route.index) {
            return Ok(None);
        }
        let mut other_match = None;
        for other in self.best_fits(leaf, method).filter(|other| other.index != route.index) {
            if self.any_pair(route, other, |route, other| other.asks_more_than(route)) {
                return Err(Miss::InvalidPath(AMBIGUOUS));
            }
            other_match = other_match.or(Some(other));
        }
        Ok(other_match)
    }

    /// Those of one path's routes that fit `method` best.
    fn best_fits<'a>(&'a self, leaf: &[usize], method: &Method) -> impl Iterator<Item = &'a Route> {
        let routes = leaf.iter().map(|&index| &self.routes[index]);
        let best = routes.clone().filter_map(|route| route.fit(method)).max();
        routes.filter(move |route| best.is_some() && route.fit(method) == best)
    }

    fn miss(&self, path: &str) -> Miss {
        let mut allowed = BTreeSet::new();
        self.exact.search(path, |leaf| {
            for &at in leaf {
                match &self.routes[at].method {
                    Some(method) => allowed.extend([method.as_str()]),
                    None => allowed.extend(USUAL_METHODS),
                }
            }
            None::<()>
        });
        if allowed.is_empty() {
            return Miss::NotFound;
        }
        if allowed.contains("GET") {
            allowed.insert("HEAD");
        }
        Miss::MethodNotAllowed { allow: Vec::from_iter(allowed).join(", ") }
    }
}
