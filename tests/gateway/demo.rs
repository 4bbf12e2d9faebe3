//! `paystile demo`. The Python checks paste its lines into a real shell.

use std::fs;

use rustix::process::Signal;
use tempfile::TempDir;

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
