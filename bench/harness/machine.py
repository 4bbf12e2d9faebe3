"""The machine under the benchmark: its tools, cores and ports."""

import os
import platform
import re
import resource
import shutil
import socket
import subprocess
from dataclasses import dataclass
from pathlib import Path
from tempfile import gettempdir

from harness.errors import BenchError

HOST = "127.0.0.1"


@dataclass(frozen=True)
class Cores:
    """The proxy and all its storage get one core; the upstream and the load share another."""

    proxy: int
    load: int


def choose_cores() -> Cores:
    allowed = sorted(os.sched_getaffinity(0))
    if len(allowed) < 2:
        raise BenchError("the benchmark needs two cores, and this process may use only one")
    return Cores(proxy=allowed[0], load=allowed[1])


def tool(name: str, package: str | None = None) -> str:
    # Debian keeps servers in /usr/sbin, which is only on root's PATH.
    path = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    if path is None:
        raise BenchError(f"{name} is not installed; on Debian or Ubuntu: apt install {package or name}")
    return path


_ports_given: set[int] = set()


def free_port() -> int:
    """Never the same port twice, since its server may not have bound it yet."""
    while True:
        with socket.create_server((HOST, 0)) as listener:
            port: int = listener.getsockname()[1]
        if port not in _ports_given:
            _ports_given.add(port)
            return port


def allow_most_open_files() -> int:
    """Raises this process's limit as far as it may, for the children that it starts from now on too."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    return most


def describe(cores: Cores) -> dict[str, str]:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    file_system = _output("df", "--output=fstype", gettempdir()).split()[-1]
    return {
        "Hardware": f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores, "
        f"{memory_gib:.0f} GiB",
        "System": f"Linux {platform.release()}, data on {file_system}, load average {os.getloadavg()[0]:.1f}",
        "Cores": f"proxy and storage on {cores.proxy}, upstream and wrk on {cores.load}",
        "Tools": f"{_output(tool('nginx'), '-v').split()[2]}, wrk {_output(tool('wrk'), '-v').split()[1]}",
    }


def _output(*command: str) -> str:
    # `wrk -v` exits 1, and `nginx -v` writes to stderr.
    return subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False
    ).stdout
