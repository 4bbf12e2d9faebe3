"""The Dockerfile, the Compose file and the Kubernetes manifests, as far as they can be checked with no engine.

No image is built. The image's command line runs as a plain process, with each file's environment, config and
probes. It listens on all addresses, so the tests change those to free ports on loopback, and nothing else in it.
The names of the database and the upstream lead to the tests' own servers.
"""

import json
import re
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import kubernetes_validate
import postgres
import pytest
import requests
import yaml
from conftest import ADMIN_TOKEN, PATIENCE_SECONDS, Gateway, Mock, find_gateway, wait_for
from smtp import free_port

DEPLOY = Path(__file__).parents[2] / "deploy"
IMAGE = (DEPLOY / "Dockerfile").read_text().rpartition("\nFROM ")[2]
COMPOSE_FILE = DEPLOY / "compose/compose.yaml"
SERVICES = yaml.safe_load(COMPOSE_FILE.read_text())["services"]
MANIFESTS = list(yaml.safe_load_all((DEPLOY / "kubernetes.yaml").read_text()))


def instruction(name):
    [value] = re.findall(rf"^{name} (.*)", IMAGE, re.MULTILINE)
    return value


def manifests(kind):
    return [manifest for manifest in MANIFESTS if manifest["kind"] == kind]


[DEPLOYMENT], [CONFIG_MAP] = manifests("Deployment"), manifests("ConfigMap")
POD = DEPLOYMENT["spec"]["template"]["spec"]
[POD_CONTAINER] = POD["containers"]
POD_PORTS = {port["name"]: port["containerPort"] for port in POD_CONTAINER["ports"]}


class Api(Mock):
    def do_GET(self):
        self.send_json({})


@dataclass
class Container:
    process: subprocess.Popen
    folder: Path
    environment: dict[str, str]
    # What stands for each port that the image listens on at all addresses.
    urls: dict[int, str]
    log: Path

    def run(self, command):
        return subprocess.run(
            command,
            cwd=self.folder,
            env=self.environment,
            check=False,
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
        )

    def call(self, key):
        response = requests.get(self.urls[8080], headers={"X-API-Key": key}, timeout=PATIENCE_SECONDS)
        return response.status_code, response.headers.get("X-Credits-Remaining")

    def terminate(self):
        def the_drain_delay():
            return "no longer ready" in self.log.read_text()

        self.process.terminate()
        wait_for(the_drain_delay)


@pytest.fixture
def start_container(binary, tmp_path_factory):
    """`files` has the text of each path in the container."""
    processes = []

    def start(files, environment):
        folder, programs = tmp_path_factory.mktemp("workdir"), tmp_path_factory.mktemp("bin")
        (programs / "paystile").symlink_to(binary)
        for path, text in files.items():
            (folder / Path(path).relative_to(instruction("WORKDIR"))).write_text(text)

        command = json.loads(instruction("ENTRYPOINT")) + json.loads(instruction("CMD"))
        moved = {port: f"127.0.0.1:{free_port()}" for port in instruction("EXPOSE").split()}
        assert {f"0.0.0.0:{port}" for port in moved} <= set(command)

        def on_loopback(text):
            return re.sub(r"(?:0\.0\.0\.0|127\.0\.0\.1):(\d+)", lambda found: moved[found[1]], text)

        name, _, value = instruction("ENV").partition("=")
        environment = {"PATH": str(programs), name: on_loopback(value), **environment}
        log = programs / "log"
        with log.open("wb") as output:
            process = subprocess.Popen(map(on_loopback, command), cwd=folder, env=environment, stderr=output)
        processes.append(process)

        def the_start():
            assert process.poll() is None, log.read_text()
            return find_gateway(log.read_text().split("\n")[:-1])

        wait_for(the_start)
        urls = {int(port): f"http://{address}" for port, address in moved.items()}
        return Container(process, folder, environment, urls, log)

    yield start
    for process in processes:
        process.kill()
        process.wait()


@pytest.fixture(scope="module")
def upstream(start_mock):
    return start_mock(Api)


@pytest.fixture(scope="module")
def database_server():
    with postgres.running() as url:
        yield url


def seconds(duration):
    return int(duration.removesuffix("s"))


def longest_stop(config):
    server = tomllib.loads(config)["server"]
    return seconds(server["drain_delay"]) + seconds(server.get("drain_timeout", "30s"))


def test_the_image_serves_and_passes_its_health_check(start_container, upstream):
    config = f"""
        server.admin_listen = "127.0.0.1:0"
        upstreams.api.url = "{upstream}"
        routes = [{{ path = "/", price = 1 }}]
    """
    container = start_container({"/data/paystile.toml": config}, {})
    health_check = json.loads(instruction("HEALTHCHECK").partition(" CMD ")[2])
    assert container.run(health_check).returncode == 0

    token = (container.folder / "paystile.token").read_text().strip()
    customer = Gateway(container.urls[8080], container.urls[8081], token).customer(10)
    assert container.call(customer.key) == (200, "9")
    assert customer.id in container.run(["paystile", "customer", "list"]).stdout

    container.process.terminate()
    assert container.process.wait(PATIENCE_SECONDS) == 0
    assert container.run(health_check).returncode == 1


def test_the_compose_file_fits_the_schema():
    command = [sys.executable, "-m", "check_jsonschema", "--builtin-schema", "vendor.compose-spec"]
    subprocess.run([*command, COMPOSE_FILE], check=True)
    build = SERVICES["node-1"]["build"]
    assert (COMPOSE_FILE.parent / build["context"] / build["dockerfile"]).samefile(DEPLOY / "Dockerfile")


def test_the_compose_nodes_share_their_books(start_container, upstream, database_server):
    variables = {"UPSTREAM_URL": upstream, "POSTGRES_PASSWORD": "secret", "PAYSTILE_ADMIN_TOKEN": ADMIN_TOKEN}
    address = urlsplit(database_server)

    def environment_of(service):
        def fill(text):
            text = re.sub(r"\$\{(\w+):\?[^}]*}", lambda found: variables[found[1]], text)
            return text.replace("@postgres:5432/", f"@127.0.0.1:{address.port}/")

        return {name: fill(value) for name, value in service["environment"].items()}

    def health_check_of(service):
        form, *command = service["healthcheck"]["test"]
        assert form == "CMD"
        return command

    def start(service):
        [(source, target, _)] = [volume.split(":") for volume in service["volumes"]]
        config = (COMPOSE_FILE.parent / source).read_text()
        assert longest_stop(config) < seconds(service["stop_grace_period"])
        node = start_container({target: config}, environment_of(service))
        assert {int(port.rpartition(":")[2]) for port in service["ports"]} == set(node.urls)
        assert node.run(health_check_of(service)).returncode == 0
        return node

    # What the PostgreSQL image does with its variables.
    made = environment_of(SERVICES["postgres"])
    user, name = made["POSTGRES_USER"], made["POSTGRES_DB"]
    statements = ["-c", f"CREATE USER {user}", "-c", f"CREATE DATABASE {name} OWNER {user}"]
    subprocess.run([postgres.program("psql"), *statements, database_server], check=True)
    program, *flags = health_check_of(SERVICES["postgres"])
    subprocess.run([postgres.program(program), *flags], env={"PGPORT": str(address.port)}, check=True)

    first, second = start(SERVICES["node-1"]), start(SERVICES["node-2"])
    customer = Gateway(first.urls[8080], first.urls[8081]).customer(10)
    assert [node.call(customer.key) for node in (first, second)] == [(200, "9"), (200, "8")]

    first.terminate()
    assert first.run(health_check_of(SERVICES["node-1"])).returncode == 1
    assert first.process.wait(PATIENCE_SECONDS) == 0
    assert second.call(customer.key) == (200, "7")


@pytest.mark.parametrize("version", ["1.30", "1.37"])
def test_the_manifests_fit_the_schemas(version):
    for manifest in MANIFESTS:
        assert kubernetes_validate.validate(manifest, version, strict=True) == version


def test_the_manifests_agree_with_each_other_and_the_image():
    labels = DEPLOYMENT["spec"]["template"]["metadata"]["labels"]
    [budget], services = manifests("PodDisruptionBudget"), manifests("Service")
    assert DEPLOYMENT["spec"]["selector"] == budget["spec"]["selector"] == {"matchLabels": labels}
    assert all(service["spec"]["selector"] == labels for service in services)
    assert {port["targetPort"] for it in services for port in it["spec"]["ports"]} == set(POD_PORTS)
    assert set(POD_PORTS.values()) == set(map(int, instruction("EXPOSE").split()))

    [mount] = POD_CONTAINER["volumeMounts"]
    assert POD["volumes"] == [{"name": mount["name"], "configMap": {"name": CONFIG_MAP["metadata"]["name"]}}]
    # `runAsNonRoot` refuses a user that is given by name.
    assert int(instruction("USER")) > 0
    assert longest_stop(CONFIG_MAP["data"]["paystile.toml"]) < POD["terminationGracePeriodSeconds"]


def test_a_pod_passes_its_probes_and_serves_while_it_is_no_longer_ready(
    start_container, upstream, database_server
):
    assert not {"command", "args"} & set(POD_CONTAINER)
    secret = {
        "DATABASE_URL": postgres.new_database(database_server, "pod"),
        "PAYSTILE_ADMIN_TOKEN": ADMIN_TOKEN,
    }
    environment = {it["name"]: secret[it["valueFrom"]["secretKeyRef"]["key"]] for it in POD_CONTAINER["env"]}
    [mount], [(name, config)] = POD_CONTAINER["volumeMounts"], CONFIG_MAP["data"].items()
    config = config.replace(tomllib.loads(config)["upstreams"]["api"]["url"], upstream)
    pod = start_container({f"{mount['mountPath']}/{name}": config}, environment)

    def probe(kind):
        request = POD_CONTAINER[f"{kind}Probe"]["httpGet"]
        url = pod.urls[POD_PORTS[request["port"]]] + request["path"]
        return requests.get(url, timeout=PATIENCE_SECONDS).status_code

    assert [probe("startup"), probe("readiness"), probe("liveness")] == [200, 200, 200]
    customer = Gateway(pod.urls[POD_PORTS["http"]], pod.urls[POD_PORTS["admin"]]).customer(10)
    assert pod.call(customer.key) == (200, "9")

    pod.terminate()
    assert [probe("readiness"), probe("liveness")] == [503, 200]
    assert pod.call(customer.key) == (200, "8")
    assert pod.process.wait(PATIENCE_SECONDS) == 0
    # In a pod this folder is read-only.
    assert [path.name for path in pod.folder.iterdir()] == [name]
