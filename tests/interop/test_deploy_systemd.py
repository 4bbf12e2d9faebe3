"""The systemd unit and its drop-in for TLS. No systemd runs them: the tests copy the credentials as it would, and run
the commands with their paths moved to a temporary folder.
"""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import requests
from conftest import ADMIN_TOKEN, PATIENCE_SECONDS, find_gateway, wait_for

DEPLOY = Path(__file__).parents[2] / "deploy"
# Without these two capabilities, root is held to a file's mode like anyone else.
UNPRIVILEGED = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []


@pytest.fixture
def files(binary, tmp_path):
    """The unit's text, and the drop-in's."""
    texts = [(DEPLOY / name).read_text() for name in ("paystile.service", "paystile-tls.conf")]
    texts = [text.replace("/usr/local/bin/paystile", str(binary)) for text in texts]
    return [text.replace("/etc/paystile", str(tmp_path)) for text in texts]


def setting(text, name):
    """Its values since the last empty one, which clears the list."""
    values = []
    for value in re.findall(rf"^{name}=(.*)", text, re.MULTILINE):
        values = [*values, value] if value else []
    return values


def test_systemd_accepts_the_unit_with_and_without_the_drop_in(files, tmp_path):
    (tmp_path / "paystile.service.d").mkdir()
    for name, text in zip(["paystile.service", "paystile.service.d/paystile-tls.conf"], files, strict=True):
        (tmp_path / name).write_text(text)
        command = ["systemd-analyze", "verify", tmp_path / "paystile.service"]
        done = subprocess.run(command, check=False, capture_output=True, text=True)
        # An unknown setting is only a warning.
        assert done.returncode == 0 and "paystile" not in done.stderr, done.stderr


def test_the_service_starts_and_reloads_with_a_key_that_it_cannot_read(files, certificate, tmp_path):
    unit, originals, credentials = "".join(files), tmp_path / "tls", tmp_path / "credentials"
    originals.mkdir()
    credentials.mkdir()
    shutil.copy(certificate.folder / "server.pem", originals / "cert.pem")
    key = Path(shutil.copy(certificate.folder / "server.key", originals / "key.pem"))
    for name, source in (value.split(":") for value in setting(unit, "LoadCredential")):
        shutil.copy(source, credentials / name)
    [tls] = re.findall(r"^#\s+(tls = .*)", unit, re.MULTILINE)
    config = f"""
        upstreams.api.url = "http://127.0.0.1:3000"
        routes = [{{ path = "/", price = 1 }}]
        [server]
        listen = "127.0.0.1:0"
        admin_listen = "127.0.0.1:0"
        {tls}
    """
    (tmp_path / "paystile.toml").write_text(config)
    environment = {"PATH": os.environ["PATH"], "PAYSTILE_ADMIN_TOKEN": ADMIN_TOKEN}
    [start], (check, signal) = setting(unit, "ExecStart"), setting(unit, "ExecReload")
    start = UNPRIVILEGED + shlex.split(start)

    def run(command, **variables):
        options = {"capture_output": True, "text": True, "timeout": PATIENCE_SECONDS}
        return subprocess.run(command, env=environment | variables, check=False, **options)

    # `+` runs it as root. It must pass without the credentials.
    assert check.startswith("+") and run(shlex.split(check[1:])).returncode == 0
    key.chmod(0)
    assert "key.pem: Permission denied" in run(start, CREDENTIALS_DIRECTORY=str(originals)).stderr

    log = tmp_path / "log"
    with log.open("wb") as output:
        variables = {"CREDENTIALS_DIRECTORY": str(credentials)}
        service = subprocess.Popen(start, env=environment | variables, stderr=output)

    def the_start():
        assert service.poll() is None, log.read_text()
        return find_gateway(log.read_text().split("\n")[:-1])

    def the_reload():
        return '"reloaded"' in log.read_text()

    try:
        url = wait_for(the_start).url.replace("http:", "https:")
        assert run(shlex.split(signal.replace("$MAINPID", str(service.pid)))).returncode == 0
        wait_for(the_reload)
        answer = requests.get(url, verify=certificate.ca_file, timeout=PATIENCE_SECONDS)
        assert answer.json()["code"] == "missing_key"
    finally:
        service.kill()
        service.wait()
