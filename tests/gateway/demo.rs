//! `paystile demo`. The Python checks paste its lines into a real shell.

use std::fs;
use std::path::Path;

use rustix::process::Signal;
use tempfile::TempDir;

use crate::signup::{Mail, shown_key};
use crate::support::*;

#[tokio::test]
async fn the_printed_call_is_charged_and_logged_also_by_a_second_demo() {
    let directory = TempDir::new().unwrap();
    let mut demos = Vec::new();
    // The second finds the usual ports busy, if the first did not.
    for _ in 0..2 {
        let mut command = paystile(directory.path());
        command.arg("demo").env("PAYSTILE_ADMIN_TOKEN", ADMIN_TOKEN).env("TMPDIR", directory.path());
        let mut demo = Process::spawn(&mut command);
        let (listen, admin_listen) = demo.listening().await;
        let find_line =
            |demo: &Process| demo.stdout().lines().find(|line| line.starts_with("curl ")).map(str::to_owned);
        let line = demo.watch("it printed a curl line", find_line).await;
        let (name, value) = line.split('\'').nth(1).unwrap().split_once(": ").unwrap();
        let url = line.rsplit(' ').next().unwrap();
        assert!(url.starts_with(&format!("http://{listen}/")), "{line}");

        let client = http_client();
        for remaining in [99, 98] {
            let answer = client.get(url).header(name, value).fetch().await;
            assert_eq!(answer.receipt(), (200, 1, remaining));
            let row = client.get(format!("http://{admin_listen}/v1/usage/{}", answer.transaction_id()));
            assert_eq!(row.bearer_auth(ADMIN_TOKEN).fetch().await.json(200)["charged"], 1);
        }
        demos.push(demo);
    }
    for mut demo in demos {
        demo.signal(Signal::INT);
        assert!(demo.exit().await.success());
    }
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 0, "the demo left files behind");
}

#[tokio::test]
async fn the_flaky_endpoint_opens_its_own_breaker_and_closes_it_again() {
    let directory = TempDir::new().unwrap();
    let mut command = paystile(directory.path());
    let mut demo = Process::spawn(command.arg("demo").env("TMPDIR", directory.path()));
    let find_line = |demo: &Process| {
        demo.stdout()
            .lines()
            .find(|line| line.contains("curl ") && line.contains("/firmware"))
            .map(str::to_owned)
    };
    let line = demo.watch("it printed the loop", find_line).await;
    let (name, value) = line.split('\'').nth(1).unwrap().split_once(": ").unwrap();
    let url = line.split([' ', ';']).find(|word| word.starts_with("http://")).unwrap();

    let client = http_client();
    let call = async |url: &str| client.get(url).header(name, value).fetch().await;
    for _ in 0..3 {
        assert_eq!(call(url).await.receipt(), (500, 0, 100));
    }
    call(url).await.assert_problem(503, "circuit_open");
    assert_eq!(call(url.trim_end_matches("/firmware")).await.receipt(), (200, 1, 99));
    eventually("the breaker to let a call through", async || call(url).await.status != 503).await;
    for remaining in [97, 96, 95] {
        assert_eq!(call(url).await.receipt(), (200, 1, remaining));
    }
}

#[tokio::test]
async fn a_door_that_times_out_is_confirmed_or_undone_and_paid_for_once() {
    let directory = TempDir::new().unwrap();
    let mut command = paystile(directory.path());
    let mut demo = Process::spawn(command.arg("demo").env("TMPDIR", directory.path()));
    let find_line =
        |demo: &Process| demo.stdout().lines().find(|line| line.ends_with("/unlock")).map(str::to_owned);
    let line = demo.watch("it printed the command", find_line).await;
    let (name, value) = line.split('\'').nth(1).unwrap().split_once(": ").unwrap();
    let url = line.rsplit(' ').next().unwrap();

    let client = http_client();
    for (key, replayed, receipt) in [("door-1", Some("true"), (200, 0, 95)), ("door-2", None, (200, 5, 90))] {
        let unlock =
            async || client.post(url).header(name, value).header("Idempotency-Key", key).fetch().await;
        unlock().await.assert_problem(504, "upstream_timeout");
        let known = async || Some(unlock().await).filter(|answer| answer.status != 409);
        let answer = wait_for("the outcome to be known", known).await;
        assert_eq!((answer.header("idempotent-replayed"), answer.receipt()), (replayed, receipt));
        assert_eq!(answer.json(200)["door"], "unlocked");
    }
}

#[tokio::test]
async fn a_sign_up_is_mailed_to_the_printed_folder() {
    let directory = TempDir::new().unwrap();
    let mut command = paystile(directory.path());
    let mut demo = Process::spawn(command.arg("demo").env("TMPDIR", directory.path()));
    let tour = demo
        .watch("it printed its tour", |demo| Some(demo.stdout()).filter(|tour| tour.contains("Ctrl-C")))
        .await;
    let portal = tour.split_whitespace().find_map(|word| word.strip_suffix("/pricing")).expect(&tour);
    let (form, confirm) = (format!("{portal}/signup"), format!("{portal}/confirm"));
    let folder = tour.split_whitespace().find(|word| Path::new(word).starts_with(&directory)).expect(&tour);

    let client = http_client();
    assert_eq!(client.post(form).body("name=Kiosks&email=owner@example.com").fetch().await.status, 303);
    let to_owner =
        async || Mail::take_from(Path::new(folder)).into_iter().find(|mail| mail.to() == "owner@example.com");
    let mail = wait_for("the mail", to_owner).await;
    assert!(mail.body.contains(&format!("{confirm}?ticket=")), "{mail:?}");
    let welcome = client.post(confirm).body(format!("ticket={}", mail.ticket("confirm"))).fetch().await;
    let curl = tour.lines().find(|line| line.starts_with("curl ")).unwrap();
    let call = client.get(curl.rsplit(' ').next().unwrap()).bearer_auth(shown_key(&welcome)).fetch().await;
    assert_eq!((call.status, call.number("x-credits-charged")), (200, 1));
}
