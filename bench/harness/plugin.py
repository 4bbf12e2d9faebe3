"""nginx + Lua + Redis: the peer that bills as gateway plugins do."""

import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness import nginx
from harness.gateway import AMPLE_CREDITS
from harness.machine import HOST, free_port, tool
from harness.processes import START_SECONDS, Command, run_to_end
from harness.server import Server, Tally
from harness.session import Session

NAME = "nginx + Lua + Redis"
SCRIPT = Path(__file__).with_name("plugin.lua")
MODULES = """
    load_module /usr/lib/nginx/modules/ndk_http_module.so;
    load_module /usr/lib/nginx/modules/ngx_http_lua_module.so;
"""


@dataclass
class Plugin(Server):
    redis_cli: Command

    @contextmanager
    def audit(self) -> Iterator[Tally]:
        before, tally = self._calls_logged(), Tally()
        yield tally
        if (logged := self._calls_logged() - before) < tally.answered:
            raise self.process.failure(f"logged {logged:,} of {tally.answered:,} answered calls")

    def _calls_logged(self) -> int:
        return int(run_to_end("redis-cli", [*self.redis_cli, "XLEN", "usage"], START_SECONDS))


def start_proxy(session: Session, upstream: Server, keys: Sequence[str]) -> Plugin:
    port = str(free_port())
    command = [tool("redis-server"), "--bind", HOST, "--port", port, "--save", ""]
    redis = session.start("Redis", command, [session.cores.proxy])
    cli = [tool("redis-cli", "redis-tools"), "-e", "-h", HOST, "-p", port]
    redis.wait_until(lambda: subprocess.run([*cli, "PING"], capture_output=True, check=False).returncode == 0)
    balances = [word for key in keys for word in (key, str(AMPLE_CREDITS))]
    run_to_end("redis-cli", [*cli, "MSET", *balances], START_SECONDS)

    location = f'set $redis_host {HOST}; set $redis_port {port}; access_by_lua_file "{SCRIPT}";'
    proxy = nginx.start_proxy(session, upstream, name=NAME, location=location, main=MODULES)
    return Plugin(proxy.process, proxy.port, cli, storage=[redis])
