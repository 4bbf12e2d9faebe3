"""A throwaway OpenSearch node."""

import os
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

START_WITHIN_SECONDS = 600
NOBODY = 65534
SETTINGS = """
discovery.type: single-node
network.host: 127.0.0.1
http.port: 0
transport.port: 0
node.portsfile: true
cluster.routing.allocation.disk.threshold_enabled: false
path.data: {root}/data
path.logs: {root}/logs
"""
JVM_OPTIONS = """
-Xms256m
-Xmx256m
-XX:TieredStopAtLevel=1
-javaagent:agent/opensearch-agent.jar
"""


@contextmanager
def running():
    """Yields its URL."""
    prefix = os.environ.get("OPENSEARCH_PREFIX")
    assert prefix, (
        "set OPENSEARCH_PREFIX to the DIR of `micromamba create -p DIR -c conda-forge opensearch openjdk=21`"
    )
    home = Path(prefix, "libexec/opensearch")
    # The package lacks it, and the server may have no right to make it.
    (home / "plugins").mkdir(exist_ok=True)
    # OpenSearch refuses to run as root.
    owner = {"user": NOBODY, "group": NOBODY} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as root:
        config, ports = Path(root, "config"), Path(root, "logs/http.ports")
        config.mkdir()
        (config / "opensearch.yml").write_text(SETTINGS.format(root=root))
        (config / "jvm.options").write_text(JVM_OPTIONS)
        shutil.copy(home / "config/log4j2.properties", config)
        if owner:
            for folder in (root, config):
                shutil.chown(folder, **owner)
        environment = os.environ | {
            "OPENSEARCH_JAVA_HOME": f"{prefix}/lib/jvm",
            "OPENSEARCH_PATH_CONF": str(config),
            "OPENSEARCH_TMPDIR": root,
        }
        with subprocess.Popen([home / "bin/opensearch"], cwd=root, env=environment, **owner) as server:
            try:
                deadline = time.monotonic() + START_WITHIN_SECONDS
                while not ports.exists():
                    assert server.poll() is None and time.monotonic() < deadline, "OpenSearch did not start"
                    time.sleep(0.1)
                yield f"http://{ports.read_text().strip()}"
            finally:
                server.kill()
