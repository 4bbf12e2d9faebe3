//! A throwaway OpenSearch node, and a relay that takes it away from a gateway.

use std::net::SocketAddr;
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs};

use reqwest::{Client, Method, RequestBuilder};
use rustix::process::geteuid;
use serde_json::Value;
use tempfile::TempDir;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::{Fetch, Process, http_client, millis, sleep};

/// OpenSearch refuses to run as root.
const NOBODY: u32 = 65534;
const START_WITHIN: Duration = Duration::from_secs(600);

const SETTINGS: &str = "
discovery.type: single-node
network.host: 127.0.0.1
http.port: 0
transport.port: 0
node.portsfile: true
cluster.routing.allocation.disk.threshold_enabled: false
";
const JVM_OPTIONS: &str = "
-Xms256m
-Xmx256m
-XX:TieredStopAtLevel=1
-javaagent:agent/opensearch-agent.jar
";

pub struct OpenSearch {
    pub address: SocketAddr,
    client: Client,
    // Fields drop in order: the server stops before its files go.
    _server: Process,
    _directory: TempDir,
}

impl OpenSearch {
    pub async fn start() -> Self {
        let prefix = PathBuf::from(env::var_os("OPENSEARCH_PREFIX").expect(
            "set OPENSEARCH_PREFIX to the DIR of `micromamba create -p DIR -c conda-forge opensearch openjdk=21`",
        ));
        let home = prefix.join("libexec/opensearch");
        assert!(home.exists(), "OPENSEARCH_PREFIX has no OpenSearch: {} is missing", home.display());
        // The package lacks it, and the server may have no right to make it.
        fs::create_dir_all(home.join("plugins")).unwrap();

        let directory = TempDir::new().unwrap();
        let root = directory.path();
        let paths = format!("path.data: {0}/data\npath.logs: {0}/logs\n", root.display());
        let config = root.join("config");
        fs::create_dir(&config).unwrap();
        fs::write(config.join("opensearch.yml"), paths + SETTINGS).unwrap();
        fs::write(config.join("jvm.options"), JVM_OPTIONS).unwrap();
        fs::copy(home.join("config/log4j2.properties"), config.join("log4j2.properties")).unwrap();

        let mut command = Command::new(home.join("bin/opensearch"));
        command.current_dir(root).env("OPENSEARCH_JAVA_HOME", prefix.join("lib/jvm"));
        command.env("OPENSEARCH_PATH_CONF", &config).env("OPENSEARCH_TMPDIR", root);
        if geteuid().is_root() {
            for path in [root, &config] {
                chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
            }
            command.uid(NOBODY).gid(NOBODY);
        }
        let (mut server, started) = (Process::spawn(&mut command), Instant::now());
        let address = loop {
            if let Ok(ports) = fs::read_to_string(root.join("logs/http.ports")) {
                break ports.trim().parse().unwrap();
            }
            assert!(server.is_running() && started.elapsed() < START_WITHIN, "OpenSearch did not start");
            sleep(millis(200)).await;
        };
        Self { address, client: http_client(), _server: server, _directory: directory }
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("http://{}{path}", self.address))
    }

    /// The documents that a search of `index` finds. There are none while it does not exist.
    pub async fn documents(&self, index: &str) -> Vec<Value> {
        let found = self.request(Method::GET, &format!("/{index}/_search?size=5000")).fetch().await;
        if found.status != 200 {
            return Vec::new();
        }
        found.json(200)["hits"]["hits"].as_array().unwrap().clone()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Line {
    Open,
    Cut,
    /// Accepts connections and says nothing.
    Stalled,
}

pub struct IndexRelay {
    pub url: String,
    line: watch::Sender<Line>,
    _accepting: AbortOnDropHandle<()>,
}

impl IndexRelay {
    pub async fn to(server: &OpenSearch) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (url, target) = (format!("http://{}", listener.local_addr().unwrap()), server.address);
        let (line, state) = watch::channel(Line::Open);
        let accepting = tokio::spawn(async move {
            loop {
                tokio::spawn(carry(listener.accept().await.unwrap().0, target, state.clone()));
            }
        });
        Self { url, line, _accepting: AbortOnDropHandle::new(accepting) }
    }

    /// Also ends the connections that are open.
    pub fn set(&self, line: Line) {
        self.line.send_replace(line);
    }
}

async fn carry(mut caller: TcpStream, target: SocketAddr, mut state: watch::Receiver<Line>) {
    let line = *state.borrow_and_update();
    let carrying = async {
        match line {
            Line::Open => {
                let mut server = TcpStream::connect(target).await.unwrap();
                drop(tokio::io::copy_bidirectional(&mut caller, &mut server).await);
            }
            Line::Cut => {}
            Line::Stalled => std::future::pending().await,
        }
    };
    tokio::select! {
        biased;
        _ = state.changed() => {}
        () = carrying => {}
    }
}
