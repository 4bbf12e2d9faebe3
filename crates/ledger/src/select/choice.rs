//! Chooses among the routes that share a method and a path.

use super::condition::Fit;
use super::{Condition, Doubt, RequestFacts, Selector, Unclear};

/// The first of `routes` whose conditions all hold.
///
/// A request that an upstream might take for another route is refused if `asks_more(other, chosen)`.
pub fn choose<'a, R: Copy>(
    routes: impl Iterator<Item = (R, &'a [Condition])>,
    request: &RequestFacts,
    asks_more: impl Fn(R, R) -> bool,
) -> Result<Option<R>, Unclear<'a>> {
    let mut chosen = None;
    // Set if the chosen route's match is unsure, so that the routes after it are possible too.
    let mut unsure = None;
    let (mut possible, mut mistyped) = (Vec::new(), Vec::new());
    for (route, when) in routes {
        let (fit, selector) = fit_of_all(when, request);
        let unclear = |doubt| selector.map(|selector| Unclear { selector, doubt });
        match (fit, unsure) {
            (Fit::No, _) => {}
            (_, Some(why)) => possible.push((route, why)),
            (Fit::Yes, None) => chosen = Some((route, when)),
            (Fit::UnsureYes(doubt), None) => (chosen, unsure) = (Some((route, when)), unclear(doubt)),
            (Fit::UnsureNo(doubt), None) => possible.extend(unclear(doubt).map(|why| (route, why))),
            (Fit::Invalid(Doubt::WrongType), None) => mistyped.extend(unclear(Doubt::WrongType)),
            (Fit::Invalid(doubt), None) => return unclear(doubt).map_or(Ok(None), Err),
        }
        if fit == Fit::Yes {
            break;
        }
    }
    // A value may have the wrong type for one route, and be just what a later one lists.
    let is_listed = |why: &Unclear<'_>| {
        let when = chosen.map_or(&[][..], |(_, when)| when);
        when.iter().any(|condition| condition.selector == *why.selector && !condition.equals.is_empty())
    };
    let refusal = mistyped.into_iter().find(|why| !is_listed(why)).or_else(|| {
        let matters = |&(other, why): &(R, Unclear<'_>)| match chosen {
            Some((chosen, _)) => asks_more(other, chosen),
            None => why.doubt != Doubt::NearMatch,
        };
        possible.into_iter().find(matters).map(|(_, why)| why)
    });
    refusal.map_or(Ok(chosen.map(|(route, _)| route)), Err)
}

/// The fit of the condition that counts most against the route, with its selector.
fn fit_of_all<'a>(when: &'a [Condition], request: &RequestFacts) -> (Fit, Option<&'a Selector>) {
    let weight = |fit| match fit {
        Fit::Yes => 0,
        Fit::UnsureYes(_) => 1,
        Fit::UnsureNo(_) => 2,
        Fit::Invalid(Doubt::WrongType) => 3,
        Fit::Invalid(_) => 4,
        Fit::No => 5,
    };
    let mut worst = (Fit::Yes, None);
    for condition in when {
        let fit = request.field(&condition.selector).map_or(Fit::No, |field| condition.fit(field));
        if weight(fit) > weight(worst.0) {
            worst = (fit, Some(&condition.selector));
        }
    }
    worst
}
