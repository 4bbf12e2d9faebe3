//! What `paystile check` says of retries, budgets, breakers, bulkheads and limits.

use std::fs;

use tempfile::TempDir;

use crate::support::*;

/// `settings` start on line 3, in the upstream's table.
async fn check(settings: &str) -> Output {
    let directory = TempDir::new().unwrap();
    let config = format!(
        "[upstreams.devices]\nurl = 'http://127.0.0.1:3000'\n{settings}\n[[routes]]\npath = '/'\nprice = 1\n"
    );
    fs::write(directory.path().join("paystile.toml"), config).unwrap();
    run(paystile(directory.path()).arg("check")).await
}

/// The upstream's cell in a column of the table.
fn cell<'a>(output: &'a Output, column: &str) -> &'a str {
    let mut lines = output.stdout.lines().skip_while(|line| !line.contains(column));
    let start = lines.next().unwrap_or_else(|| panic!("no {column} in {output:#?}")).find(column).unwrap();
    lines.next().unwrap()[start..].split("  ").next().unwrap()
}

#[tokio::test]
async fn the_worst_case_adds_up_attempts_and_waits() {
    for (settings, worst_case) in [
        ("", "3s"),
        ("retry = { max_attempts = 3, wait_duration = '500ms', jitter = 0 }", "10s"),
        ("retry = { max_attempts = 3, wait_duration = '1s', jitter = 0.5 }", "12s"),
        ("retry = { max_attempts = 4, wait_duration = '1s', multiplier = 2, jitter = 0 }", "19s"),
        ("bulkhead.max_wait_duration = '2s'", "5s"),
    ] {
        let output = check(&format!("timeout.call = '3s'\n{settings}")).await;
        assert_eq!((cell(&output, "WORST_CASE"), output.stderr.as_str()), (worst_case, ""), "{settings}");
    }
}

#[tokio::test]
async fn a_budget_below_the_worst_case_is_a_warning() {
    let attempts = "timeout.call = '3s'\nretry = { max_attempts = 3, wait_duration = '500ms', jitter = 0 }";
    let tight = check(&format!("{attempts}\nsla = {{ total = '2s', reserve = '800ms' }}")).await;
    assert_eq!((tight.code, cell(&tight, "WORST_CASE")), (Some(0), "10s"));
    assert!(
        ["warning", "devices", "10s", "200ms"].iter().all(|word| tight.stderr.contains(word)),
        "{tight:#?}"
    );

    let enough = check(&format!("{attempts}\nsla = {{ total = '11s', reserve = '1s' }}")).await;
    assert_eq!((enough.code, enough.stderr.as_str()), (Some(0), ""));
}

#[tokio::test]
async fn the_largest_settings_do_not_overflow_the_worst_case() {
    let settings =
        "timeout.call = '3650d'\nretry = { max_attempts = 100, wait_duration = '3650d', multiplier = 100 }";
    let output = check(settings).await;
    assert!(matches!(output.code, Some(0 | 1)) && !output.stderr.contains("panicked"), "{output:#?}");
}

#[tokio::test]
async fn an_impossible_setting_is_an_error_that_says_why() {
    for (setting, key, why) in [
        ("circuit_breaker.failure_rate_threshold = 0", "failure_rate_threshold", "100"),
        ("circuit_breaker.failure_rate_threshold = 101", "failure_rate_threshold", "100"),
        ("circuit_breaker.failure_rate_threshold = nan", "failure_rate_threshold", "100"),
        ("circuit_breaker.slow_call_rate_threshold = 0", "slow_call_rate_threshold", "100"),
        ("circuit_breaker.slow_call_rate_threshold = 101", "slow_call_rate_threshold", "100"),
        ("circuit_breaker.sliding_window_type = 'calls'", "sliding_window_type", "count"),
        ("circuit_breaker.sliding_window_size = 0", "sliding_window_size", "from 1"),
        ("circuit_breaker.sliding_window_size = 4000000000", "sliding_window_size", "from 1"),
        ("circuit_breaker.minimum_number_of_calls = 0", "minimum_number_of_calls", "from 1"),
        ("circuit_breaker.permitted_number_of_calls_in_half_open_state = 0", "half_open_state", "from 1"),
        ("circuit_breaker.failure_statuses = ['6xx']", "failure_statuses", "xx"),
        ("circuit_breaker.failure_threshold = 50", "failure_threshold", "unknown"),
        ("sla = { total = '2s', reserve = '3s' }", "reserve", "total"),
        ("sla = { total = '2s', reserve = '2s' }", "reserve", "total"),
        ("sla = { reserve = '2s' }", "sla", "total"),
        ("retry.max_attempts = 0", "max_attempts", "from 1"),
        ("retry.jitter = 1.5", "jitter", "from 0"),
        ("retry.multiplier = 0.5", "multiplier", "from 1"),
        ("retry.multiplier = inf", "multiplier", "from 1"),
        ("retry.methods = ['GET POST']", "methods", "GET"),
        ("bulkhead.kind = 'pool'", "kind", "semaphore"),
        ("bulkhead.max_concurrent_calls = 0", "max_concurrent_calls", "from 1"),
        ("bulkhead = { kind = 'threads', threads = 0 }", "threads", "from 1"),
        ("bulkhead = { kind = 'semaphore', threads = 2 }", "threads", "kind"),
        ("[plans]\npro.rate_limit = { requests = 0, per = '1s' }", "requests", "from 1"),
        ("[plans]\npro.rate_limit = { requests = 1, per = '0s' }", "per", "zero"),
        ("[plans]\npro.max_in_flight = 0", "max_in_flight", "from 1"),
    ] {
        let place = format!("paystile.toml:{}", 2 + setting.lines().count());
        check(setting).await.assert_failure(&[&place, key, why]);
    }
}
