//! Child processes that end with the test, and whose output is shown if it fails.

use std::net::SocketAddr;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::{env, fs, thread};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::NamedTempFile;

use super::wait_for;

const LINES_SHOWN_ON_FAILURE: usize = 40;

/// The program under test, run in `directory` and cut off from the developer's own settings.
/// `PAYSTILE_BINARY` names another build of it.
pub fn paystile(directory: &Path) -> Command {
    let binary = env::var_os("PAYSTILE_BINARY").unwrap_or(env!("CARGO_BIN_EXE_paystile").into());
    let mut command = Command::new(std::path::absolute(binary).unwrap());
    command.current_dir(directory);
    for (name, _) in env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("PAYSTILE_")) {
        command.env_remove(name);
    }
    command
}

/// `command` under a limit such as `-n 64`.
pub fn with_ulimit(limit: &str, command: &Command) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!(r#"ulimit {limit} && exec "$0" "$@""#)]);
    shell.arg(command.get_program()).args(command.get_args()).current_dir(command.get_current_dir().unwrap());
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => shell.env(name, value),
            None => shell.env_remove(name),
        };
    }
    shell
}

/// Runs a command to its end, while the test's mocks keep serving.
pub async fn run(command: &mut Command) -> Output {
    let mut process = Process::spawn(command);
    let code = process.exit().await.code();
    Output { code, stdout: process.stdout(), stderr: process.stderr() }
}

pub struct Process {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
    stop_signal: Signal,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        command.stdin(Stdio::null()).stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        let child = command.spawn().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
        Self { child, stdout, stderr, stop_signal: Signal::KILL }
    }

    /// For a program with children of its own, which SIGKILL would leave behind.
    pub fn stopped_by(mut self, signal: Signal) -> Self {
        self.stop_signal = signal;
        self
    }

    pub fn stdout(&self) -> String {
        fs::read_to_string(&self.stdout).unwrap()
    }

    pub fn stderr(&self) -> String {
        fs::read_to_string(&self.stderr).unwrap()
    }

    #[cfg(target_os = "linux")]
    pub fn limit_file_size(&self, bytes: Option<u64>) {
        use rustix::process::{Resource, Rlimit, getrlimit, prlimit};
        let maximum = getrlimit(Resource::Fsize).maximum;
        let limit = Rlimit { current: bytes.or(maximum), maximum };
        prlimit(Some(Pid::from_child(&self.child)), Resource::Fsize, limit).unwrap();
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn signal(&mut self, signal: Signal) {
        // Once the child has been reaped, its id may belong to another process.
        if self.is_running() {
            kill_process(Pid::from_child(&self.child), signal).unwrap();
        }
    }

    pub async fn exit(&mut self) -> ExitStatus {
        wait_for("the process to exit", async || self.child.try_wait().unwrap()).await
    }

    /// Waits until `find` sees something in the output of the process, which must stay alive.
    pub async fn watch<T>(&mut self, what: &str, find: impl Fn(&Self) -> Option<T>) -> T {
        wait_for(what, async || {
            assert!(self.is_running(), "the process exited before {what}");
            find(self)
        })
        .await
    }

    /// The addresses for customers and for the operator, from a gateway's log.
    pub async fn listening(&mut self) -> (SocketAddr, SocketAddr) {
        self.watch("the gateway was listening", |process| {
            process.stderr().lines().find_map(|line| {
                let line: Value = serde_json::from_str(line).ok()?;
                let fields = line.get("fields").unwrap_or(&line);
                let address = |name: &str| fields[name].as_str().unwrap().parse().unwrap();
                (fields["message"] == "listening").then(|| (address("listen"), address("admin_listen")))
            })
        })
        .await
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.signal(self.stop_signal);
        self.child.wait().unwrap();
        if thread::panicking() {
            let output = self.stdout() + &self.stderr();
            let lines: Vec<_> = output.lines().collect();
            let last = &lines[lines.len().saturating_sub(LINES_SHOWN_ON_FAILURE)..];
            eprintln!("--- last output of process {}\n{}", self.child.id(), last.join("\n"));
        }
    }
}

#[derive(Debug)]
pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Asserts exit code 0, and returns standard output.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, Some(0), "{self:#?}");
        self.stdout
    }

    #[track_caller]
    pub fn json(self) -> Value {
        let stdout = self.success();
        serde_json::from_str(&stdout).unwrap_or_else(|error| panic!("{error}: {stdout}"))
    }

    /// Asserts exit code 1, and that the output has each of `words`.
    #[track_caller]
    pub fn assert_failure(&self, words: &[&str]) {
        assert_eq!(self.code, Some(1), "{self:#?}");
        for word in words {
            assert!(self.stderr.contains(word) || self.stdout.contains(word), "no {word:?} in {self:#?}");
        }
    }
}
