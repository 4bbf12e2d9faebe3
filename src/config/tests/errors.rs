use super::*;

const UPSTREAM: &str = "[upstreams.a]\nurl = 'http://a'\n";

/// Each case is the text after `before`, whose last line is at fault; its key; and part of the message.
#[track_caller]
pub fn check(before: &str, cases: &[(&str, &str, &str)]) {
    for (last, key, part) in cases {
        let text = format!("{before}{last}");
        let start = format!("etc/paystile.toml:{}: {key}: ", text.lines().count());
        for text in [format!("\u{feff}{}\r\n", text.replace('\n', "\r\n")), text] {
            let message = parse(&text).err().unwrap_or_else(|| panic!("accepted: {last}")).to_string();
            assert!(message.starts_with(&start) && message.contains(part), "{last} gave {message}");
            assert!(!message.contains(SECRET), "{message}");
        }
    }
}

#[test]
fn bad_server_keys() {
    check(
        "# comment\n[server]\n",
        &[
            ("lisen = 1", "server.lisen", "unknown key; expected one of: listen, "),
            ("[sever]", "sever", "unknown key"),
            ("listen = 8080", "server.listen", "expected a string, found an integer"),
            ("listen = '${SECRET}'", "server.listen", "IP address and a port"),
            ("listen = '127.0.0.1:8081'", "server.listen", "different addresses"),
            ("database = 'mysql://u:hunter2@h'", "server.database", "sqlite:FILE"),
            ("database = 'sqlite::memory:'", "server.database", "need a file"),
            ("database = '${MISSING}'", "server.database", "MISSING is not set"),
            ("database = 'a${hunter2'", "server.database", "`${NAME}`"),
            ("database = \"postgres://u:hunter2@h", "database", "string"),
            ("workers = 1\nworkers = 2", "workers", "duplicate"),
            ("database_connections = 1", "server.database_connections", "from 2 to"),
            ("workers =\u{a0}1", "workers", "no-break"),
            ("durability = “power”", "durability", "curly quotes"),
            ("idle_timeout = '10ms'", "server.idle_timeout", "at least"),
            ("workers = 0", "server.workers", "from 1 to"),
            ("durability = 'disk'", "server.durability", "\"power\""),
            ("public_url = 'example.com'", "server.public_url", "http or https"),
            ("key_headers = []", "server.key_headers", "at least one"),
            ("key_headers = ['a',\n'b c']", "server.key_headers[1]", "header name"),
            ("cors_origins = ['https://a.com/app']", "server.cors_origins[0]", "no path"),
            ("cors_origins = ['https://*.a.com']", "server.cors_origins[0]", "wildcard"),
            ("max_request_body = 'big'", "server.max_request_body", "100MiB"),
            ("drain_timeout = 30", "server.drain_timeout", "\"30s\""),
            ("drain_timeout = '30'", "server.drain_timeout", "\"30s\""),
            ("drain_timeout = '-1s'", "server.drain_timeout", "\"30s\""),
            ("drain_timeout = '99999d'", "server.drain_timeout", "at most"),
            ("[invites]\ndigits = 3", "invites.digits", "from 4 to 12"),
        ],
    );
}

#[test]
fn bad_upstreams() {
    check(
        UPSTREAM,
        &[
            ("[upstreams.b]", "upstreams.b.url", "missing"),
            ("[upstreams.'b c']", "upstreams.b c", "a name is"),
            ("[upstreams.b]\nurl = 'ftp://b'", "upstreams.b.url", "http or https"),
            ("[upstreams.b]\nurl = 'http://u:hunter2@b'", "upstreams.b.url", "password"),
            ("[upstreams.b]\nurl = 'http://b?k=hunter2'", "upstreams.b.url", "query"),
            ("headers = 'hunter2'", "upstreams.a.headers", "expected a table"),
            ("headers = { 'A B' = 'x' }", "upstreams.a.headers.A B", "header name"),
            ("headers = { A = \"${SECRET}\\n\" }", "upstreams.a.headers.A", "line break"),
            ("headers = { A = '1', a = '2' }", "upstreams.a.headers.a", "already set"),
            ("headers = { Content-Length = '1' }", "upstreams.a.headers.Content-Length", "connection"),
            ("timeout = { call = '0s' }", "upstreams.a.timeout.call", "longer than zero"),
            ("timeout = { cal = '1s' }", "upstreams.a.timeout.cal", "unknown key"),
            ("ca_file = 'ca.pem'", "upstreams.a.ca_file", "https"),
            ("[upstreams.b]\nurl = 'https://b'\nca_file = 'no.pem'", "upstreams.b.ca_file", "etc/no.pem"),
        ],
    );
}

#[test]
fn bad_routes() {
    check(
        &format!("{UPSTREAM}[[routes]]\nname = 'r'\npath = '/r/{{id}}'\n"),
        &[
            ("price = -1", "routes[0].price", "negative"),
            ("price = 0.5", "routes[0].price", "whole number"),
            ("price = '5'", "routes[0].price", "whole number"),
            ("price = 9007199254740992", "routes[0].price", "9007199254740991"),
            ("public = true\nprice = 1", "routes[0].price", "public"),
            ("public = true\nplans = ['default']", "routes[0].plans", "public"),
            ("public = true\n[plans.p]\nprices = { r = 1 }", "plans.p.prices.r", "public"),
        ],
    );
    check(
        &format!("{UPSTREAM}[[routes]]\nname = 'r'\npath = '/r/{{id}}'\nprice = 1\n"),
        &[
            ("method = 'GTE'", "routes[0].method", "HTTP method"),
            ("upstream = 'b'", "routes[0].upstream", "unknown upstream `b`; known: a"),
            ("upstream = '${SECRET}'", "routes[0].upstream", "unknown upstream `${SECRET}`"),
            ("plans = ['pro']", "routes[0].plans[0]", "unknown plan `pro`"),
            ("plans = []", "routes[0].plans", "nobody"),
            ("charge_on = ['2xx', '503']", "routes[0].charge_on", "never charged"),
            ("[plans.p]\nprices = { s = 1 }", "plans.p.prices.s", "no route"),
            ("[[routes]]", "routes[1].path", "missing"),
            ("[[routes]]\npath = '/s'\nprice = 1\nname = 'r'", "routes[1].name", "already named"),
            ("[[routes]]\npath = '/s'\nprice = 1\nname = '=s'", "routes[1].name", "a name is"),
            ("[[routes]]\nprice = 1\npath = '/r/{other}'", "routes[1].path", "route `r` already has"),
            ("[[routes]]\nprice = 1\npath = '/_paystile/x'", "routes[1].path", "reserved"),
        ],
    );
}

#[test]
fn a_route_must_say_what_cannot_be_guessed() {
    check(UPSTREAM, &[("[routes]", "routes", "[[routes]]")]);
    check("upstreams.a.url = 'http://a'\n", &[("routes = [{ path = '/' }]", "routes[0].price", "missing")]);
    let route = "routes = [{ path = '/', price = 1 }]";
    check("", &[(route, "routes[0].upstream", "no upstream")]);
    check(
        "upstreams = { a.url = 'http://a', b.url = 'http://b' }\n",
        &[(route, "routes[0].upstream", "a, b")],
    );
}

#[test]
fn bad_selectors_formats_and_contracts() {
    let route = format!("{UPSTREAM}[[routes]]\nname = 'a'\npath = '/'\nprice = 5\n");
    check(
        &route,
        &[
            ("when = [{ equals = 1 }]", "routes[0].when[0]", "one of `json`, `header`, `query` and `form`"),
            ("when = [{ json = '/a', equals = [] }]", "routes[0].when[0].equals", "at least one"),
            ("when = [{ json = '/a', equals = {} }]", "routes[0].when[0].equals", "expected a string"),
            ("free_if = [{ query = 'a' }]", "routes[0].free_if[0].query", "only a request"),
            ("on_hangup = 'stop'", "routes[0].on_hangup", "finish, cancel"),
            ("errors = 'grpc'", "routes[0].errors", "jsonrpc"),
            ("labels.key = { header = 'authorization' }", "routes[0].labels.key", "API key"),
            ("labels = { a = {}, b = {}, c = {}, d = {}, e = {} }", "routes[0].labels", "at most 4"),
            ("metered = { max = 9, input = 1 }", "routes[0].metered.input", "`format`"),
            ("metered = { max = 9, format = 'openai', input = 1 }", "routes[0].metered.output", "missing"),
        ],
    );
    let model = format!("{route}[routes.metered]\nmax = 9\nformat = 'openai'\ninput = 1\noutput = 1\n");
    check(
        &model,
        &[
            ("hold = 10", "routes[0].metered.hold", "above `max`"),
            ("min_balance = 0", "routes[0].metered.min_balance", "at least 1"),
            (
                "units = [{ name = 'input', json = '/n', credits = 1 }]",
                "routes[0].metered.units[0]",
                "another unit",
            ),
            ("units = [{ measure = 'bytes', json = '/n' }]", "routes[0].metered.units[0].json", "no use"),
            (
                "units = [{ measure = 'seconds', from = 'request' }]",
                "routes[0].metered.units[0].from",
                "duration",
            ),
        ],
    );
    check(
        &format!("{model}[plans.pro.prices]\n"),
        &[("a = { rates = { tokens = 1 } }", "plans.pro.prices.a", "no unit")],
    );
    check(
        "[server]\nmax_inspected_body = '1MiB'\n",
        &[("inspection_memory = '1MiB'", "server.inspection_memory", "twice")],
    );
}

#[test]
fn bad_metered_keys() {
    let route = format!("{UPSTREAM}[[routes]]\npath = '/'\nprice = 5\n[routes.metered]\n");
    let units = "units = [{ header = 'X-Units', credits = 1 }]\n";
    check(
        &format!("{route}{units}"),
        &[
            ("max = 4", "routes[0].metered.max", "at least the route's `price`"),
            ("max = 9\nfallback = 10", "routes[0].metered.fallback", "above `max`"),
        ],
    );
    check(
        &format!("{route}max = 9\nunits = "),
        &[
            ("[]", "routes[0].metered.units", "list what to count"),
            ("[{ credits = 1 }]", "routes[0].metered.units[0]", "one of `json` and `header`"),
            ("[{ json = '/n', header = 'n' }]", "routes[0].metered.units[0]", "one of `json` and `header`"),
            ("[{ json = 'usage.n' }]", "routes[0].metered.units[0].json", "JSON Pointer"),
            ("[{ json = ['/n', '/~'] }]", "routes[0].metered.units[0].json[1]", "`~0`"),
            ("[{ json = [] }]", "routes[0].metered.units[0].json", "at least one"),
            ("[{ header = 'a b' }]", "routes[0].metered.units[0].header", "header name"),
            ("[{ json = '/n', credits = 0.5 }]", "routes[0].metered.units[0].credits", "whole number"),
            ("[{ json = '/n', credits = 1, per = 0 }]", "routes[0].metered.units[0].per", "from 1 to"),
        ],
    );
}

#[test]
fn bad_webhooks() {
    check(
        "[[webhooks]]\nurl = 'http://a/${SECRET}'\n",
        &[
            ("secret = 'whsec_${SECRET}!'", "webhooks[0].secret", "base64"),
            ("secret = 'whsec_'", "webhooks[0].secret", "base64"),
            ("secret = 'AAAA'\nname = 'a b'", "webhooks[0].name", "a name is"),
            ("secret = 'AAAA'\n[[webhooks]]\nurl = 'ftp://${SECRET}'", "webhooks[1].url", "http or https"),
            (
                "secret = 'AAAA'\n[[webhooks]]\nsecret = 'AAAA'\nurl = 'http://a/${SECRET}'",
                "webhooks[1].url",
                "another",
            ),
        ],
    );
}

#[test]
fn bad_stripe_keys() {
    check("", &[("[stripe]", "stripe.webhook_secret", "missing")]);
    check("[stripe]\n", &[("webhook_secret = ' '", "stripe.webhook_secret", "empty")]);
    check(
        "[stripe]\nwebhook_secret = '${SECRET}'\n[[stripe.packs]]\npayment_link_id = 'plink_1'\n",
        &[
            ("credits = 0", "stripe.packs[0].credits", "at least 1"),
            ("plan = 'pro'", "stripe.packs[0].plan", "no such plan"),
            ("credits = 1\nurl = 'https://a/?client_reference_id=x'", "stripe.packs[0].url", "leave out"),
            (
                "credits = 1\n[[stripe.packs]]\npayment_link_id = 'plink_1'",
                "stripe.packs[1].payment_link_id",
                "another",
            ),
            (
                "credits = 1\n[[stripe.packs]]\npayment_link_id = 'abc'",
                "stripe.packs[1].payment_link_id",
                "plink_",
            ),
        ],
    );
}

#[test]
fn bad_search_index_keys() {
    check("[search_index]\n", &[("url = 'http://u:hunter2@h'", "search_index.url", "in a header")]);
    check(
        "[search_index]\nurl = 'http://a'\n",
        &[
            ("index = 'Customers'", "search_index.index", "lower-case"),
            ("index = 'a,*'", "search_index.index", "lower-case"),
            ("index = '_all'", "search_index.index", "starts with"),
            ("ca_file = 'ca.pem'", "search_index.ca_file", "https"),
            ("timeout = '0s'", "search_index.timeout", "longer than zero"),
        ],
    );
}
