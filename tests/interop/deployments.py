"""Fixtures that run a test on both ways to deploy: one node on SQLite, and a cluster.

The cluster is two nodes on PostgreSQL behind nginx with HTTPS, with customer search in OpenSearch.
"""

import nginx
import opensearch
import postgres
import pytest
import smtp
from conftest import Gateway

NODE = """
public_url = "{public_url}"
database = "{database}"
database_connections = 4
trusted_proxies = ["127.0.0.1"]
{config}
[search_index]
url = "{search}"
index = "{name}"
timeout = "10s"
"""


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    return smtp.Certificate.issue(tmp_path_factory.mktemp("certificate"))


@pytest.fixture(scope="session")
def cluster_services():
    with postgres.running() as database, opensearch.running() as search:
        yield database, search


@pytest.fixture(scope="module")
def start_single(start_gateway):
    def start(config):
        port = smtp.free_port()
        return start_gateway(f'public_url = "http://127.0.0.1:{port}"\n{config}', port)

    return start


@pytest.fixture(scope="module")
def start_cluster(cluster_services, certificate, start_gateway, start_server, tmp_path_factory):
    server, search = cluster_services

    def start(config):
        folder, port, admin_port = tmp_path_factory.mktemp("cluster"), smtp.free_port(), smtp.free_port()
        url, database = f"https://127.0.0.1:{port}", postgres.new_database(server, folder.name)
        config = NODE.format(
            public_url=url, database=database, config=config, search=search, name=folder.name
        )
        nodes = [start_gateway(config) for _ in range(2)]
        ports = {port: [node.url for node in nodes], admin_port: [node.admin_url for node in nodes]}
        nginx.start(start_server, folder, certificate, ports)
        return Gateway(url, f"https://127.0.0.1:{admin_port}", nodes=nodes, database=database)

    with pytest.MonkeyPatch.context() as patch:
        for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
            patch.setenv(name, str(certificate.ca_file))
        yield start


@pytest.fixture(scope="module", params=["single", "cluster"])
def deploy(request):
    """Like `start_gateway`, but it sets `public_url`."""
    return request.getfixturevalue(f"start_{request.param}")
