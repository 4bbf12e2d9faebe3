use paystile_ledger::{ChargeOn, Credits, Price};

use super::*;

/// A route named after its `[METHOD ]PATH`.
pub fn route(name: &str, price: u64) -> Route {
    let (method, path) = name.split_once(' ').map_or((None, name), |(method, path)| (Some(method), path));
    let method = method.map(|method| method.parse().unwrap());
    Route { method, ..Route::new(name, path, Credits::new(price).unwrap()) }
}

pub fn build(list: impl IntoIterator<Item = Route>) -> Routes {
    let mut routes = Routes::default();
    list.into_iter().for_each(|route| routes.add(route).unwrap());
    routes
}

/// The name of the route for `[METHOD ]PATH`, or the status of the miss.
pub fn answer(routes: &Routes, call: &str) -> String {
    let (method, path) = call.split_once(' ').unwrap_or(("GET", call));
    match routes.find(&method.parse().unwrap(), path) {
        Ok(found) => found.route.name.to_string(),
        Err(Miss::NotFound) => "404".to_owned(),
        Err(Miss::MethodNotAllowed { allow }) => format!("405 {allow}"),
        Err(Miss::InvalidPath(_)) => "400".to_owned(),
    }
}

/// Checks each call against the routes in both orders.
#[track_caller]
fn check(list: &[(&str, u64)], cases: &[(&str, &str)]) {
    let list = list.iter().map(|&(name, price)| route(name, price));
    for routes in [build(list.clone()), build(list.rev())] {
        for (call, expected) in cases {
            assert_eq!(answer(&routes, call), *expected, "{call}");
        }
    }
}

#[test]
fn a_literal_beats_a_parameter_which_beats_a_catch_all() {
    check(
        &[("/{*rest}", 1), ("/a/{id}", 1), ("/a/me", 1), ("/a/{name}/x", 1), ("/a/{*rest}", 1)],
        &[
            ("/a/me", "/a/me"),
            ("/a/7", "/a/{id}"),
            ("/a/me/x", "/a/{name}/x"),
            ("/a/7/y", "/a/{*rest}"),
            ("/a/", "/a/{*rest}"),
            ("/a", "/a/{*rest}"),
            ("/ab", "/{*rest}"),
            ("/", "/{*rest}"),
        ],
    );
}

#[test]
fn parameters_share_a_segment_with_text() {
    check(
        &["/{id}", "/{id}.json", "/{a}.{b}", "/{n}:undo", "/{n}:undo:undo", "/v{n}"].map(|name| (name, 1)),
        &[
            ("/7", "/{id}"),
            ("/7.json", "/{id}.json"),
            ("/7.1.json", "/{id}.json"),
            ("/7.xml", "/{a}.{b}"),
            ("/.json", "/{id}"),
            ("/7.", "/{id}"),
            ("/7:undo", "/{n}:undo"),
            ("/7:undo:undo", "/{n}:undo:undo"),
            ("/v2", "/v{n}"),
            ("/v", "/{id}"),
            ("/", "404"),
        ],
    );
}

#[test]
fn the_method_picks_among_matching_paths() {
    check(
        &["GET /a/me", "DELETE /a/{id}", "GET /b", "/b", "GET /c", "HEAD /c"].map(|name| (name, 1)),
        &[
            ("DELETE /a/me", "DELETE /a/{id}"),
            ("HEAD /a/me", "GET /a/me"),
            ("PUT /a/me", "405 DELETE, GET, HEAD"),
            ("GET /a/7", "405 DELETE"),
            ("HEAD /b", "GET /b"),
            ("PUT /b", "/b"),
            ("HEAD /c", "HEAD /c"),
            ("GET /d", "404"),
        ],
    );
}

#[test]
fn another_spelling_of_a_dear_path_is_refused() {
    let spellings =
        ["//paid", "/x/../paid", "/%70aid", "/paid/", "/PAID", "/paid;a=1", "/paid;a=1%2Fb", "/;/paid"];
    check(&[("/paid", 10), ("/{*rest}", 0)], &spellings.map(|path| (path, "400")));
    check(&[("/a/{id}", 10), ("/{*rest}", 0)], &[("/A/1%2F2", "400"), ("/a%2F1", "400")]);
    check(&[("/{id}:cancel", 10), ("/{id}", 1)], &[("/7%3Acancel", "400"), ("/7:Cancel", "400")]);
    check(&[("/Paid/", 10), ("/{*rest}", 0)], &[("/paid", "400"), ("/Paid/", "/Paid/")]);
    check(
        &[("/기기", 10), ("/{*rest}", 0)],
        &[("/%ea%b8%b0%ea%b8%b0", "400"), ("/%EA%B8%B0%EA%B8%B0", "/기기")],
    );
}

#[test]
fn a_path_that_cannot_be_read_safely_is_refused() {
    let paths = ["/%", "/%zz", "/%ff", "/a%00", "/.", "/a/..", "/%2e%2E/a", "/..;/a", "/a\\b", "/a%5Cb", "*"];
    check(&[("/{*rest}", 1)], &paths.map(|path| (path, "400")));
}

#[test]
fn unusual_but_harmless_paths_are_served() {
    let paths =
        ["/f/a%2Fb", "/f/a//b", "/f/A.TXT", "/f/a;v=1", "/f/100%25", "/f/%252e%252e", "/f/.a/...", "/f/é"];
    check(&[("/f/{*rest}", 10), ("/{*rest}", 0)], &paths.map(|path| (path, "/f/{*rest}")));
}

#[test]
fn every_route_can_be_called_as_written() {
    let list = [("/items", 9), ("/items/", 1), ("/Items", 2), ("/{id}", 20), ("/v1/Sims/{sid}", 1)];
    check(
        &list,
        &[("/items", "/items"), ("/items/", "/items/"), ("/Items", "/Items"), ("/v1/sims/1", "404")],
    );
    check(&[("/a/{id}", 1), ("/a/{id}/", 9)], &[("/a/%20", "/a/{id}"), ("/a/1%2F", "400")]);
}

#[test]
fn a_cheaper_route_of_the_loose_reading_is_reported() {
    let routes = build([route("/cheap", 1), route("/{*rest}", 5)]);
    let loose = |path| routes.find(&Method::GET, path).unwrap().loose.map(|route| route.name.as_str());
    assert_eq!([loose("/CHEAP"), loose("/cheap"), loose("/OTHER")], [Some("/cheap"), None, None]);
}

#[test]
fn each_way_of_asking_more_is_guarded() {
    type Change = fn(&mut Route);
    let cases: [(Change, Change); 7] = [
        (|_| {}, |rest| rest.public = true),
        (|a| a.plans = Some(vec!["pro".into()]), |_| {}),
        (|a| a.plans = Some(vec!["pro".into()]), |rest| rest.plans = Some(vec!["pro".into(), "b".into()])),
        (|a| a.plan_prices = vec![("pro".into(), Price::flat(Credits::MAX))], |_| {}),
        (|_| {}, |rest| rest.plan_prices = vec![("pro".into(), Price::default())]),
        (|_| {}, |rest| rest.price.charge_on = ChargeOn::parse(&["2xx"]).unwrap()),
        (|a| a.public = true, |rest| (rest.public, rest.sandbox) = (true, false)),
    ];
    for (number, (stricter, laxer)) in cases.into_iter().enumerate() {
        for (first, second, expected) in [(stricter, laxer, "400"), (laxer, stricter, "/{*rest}")] {
            let (mut a, mut rest) = (route("/a", 1), route("/{*rest}", 1));
            first(&mut a);
            second(&mut rest);
            assert_eq!(answer(&build([a, rest]), "/A"), expected, "case {number}");
        }
    }
}

#[test]
fn bad_patterns_are_refused() {
    let paths = "a /a?b /{ /} /{} /{*} /{a}{b} /{*a}/b /a{*b} /a/* /a/:id /a/../b /a%zz /a\\b \
        /_paystile /_Paystile/x //_paystile/{*rest}";
    for path in paths.split(' ') {
        assert!(matches!(Routes::default().add(route(path, 1)), Err(RouteError::BadPattern(_))), "{path}");
    }
}
