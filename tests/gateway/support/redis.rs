//! A throwaway Redis server.

use std::net::TcpListener;
use std::process::Command;

use rustix::process::Signal;
use tempfile::TempDir;

use super::{Certificate, Process, run, wait_for};

pub struct Redis {
    pub port: u16,
    pub process: Process,
    arguments: Vec<String>,
    directory: TempDir,
}

impl Redis {
    pub const PASSWORD: &str = "redis-secret";

    pub async fn start(tls: Option<&Certificate>) -> Self {
        let directory = TempDir::new().unwrap();
        loop {
            let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
            let listen = tls.map_or(format!("--port {port}"), |tls| {
                let files =
                    format!("--tls-cert-file {} --tls-key-file {}", tls.file("cert"), tls.file("key"));
                format!("--port 0 --tls-port {port} --tls-auth-clients no {files}")
            });
            // The gateway's user has only the rights that the docs ask for.
            let user = format!(
                "paystile on >{} ~paystile:rate:* +evalsha +script|load +time +get +set",
                Self::PASSWORD
            );
            let arguments = format!("{listen} --bind 127.0.0.1 --user {user}");
            let arguments: Vec<_> = arguments.split(' ').map(str::to_owned).collect();
            if let Some(process) = serve(&arguments, &directory).await {
                return Self { port, process, arguments, directory };
            }
        }
    }

    pub fn url(&self, scheme: &str, host: &str) -> String {
        format!("{scheme}://paystile:{}@{host}:{}", Self::PASSWORD, self.port)
    }

    pub async fn kill(&mut self) {
        self.process.signal(Signal::KILL);
        self.process.exit().await;
    }

    /// Starts empty on the same port.
    pub async fn restore(&mut self) {
        self.process = wait_for("Redis's port", async || serve(&self.arguments, &self.directory).await).await;
    }

    pub async fn cli(&self, command: &[&str]) -> String {
        let output = run(Command::new("redis-cli").args(["-p", &self.port.to_string()]).args(command)).await;
        output.success().trim().to_owned()
    }
}

/// `None` if something else has the port.
async fn serve(arguments: &[String], directory: &TempDir) -> Option<Process> {
    let mut server = Process::spawn(Command::new("redis-server").args(arguments).current_dir(directory));
    let ready = wait_for("Redis to start", async || match server.is_running() {
        true => server.stdout().contains("Ready to accept connections").then_some(true),
        false => Some(false),
    })
    .await;
    assert!(ready || server.stdout().contains("already in use"), "Redis did not start");
    ready.then_some(server)
}
