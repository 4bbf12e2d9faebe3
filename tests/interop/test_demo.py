"""The demo's curl lines work as printed."""

import subprocess
from itertools import groupby


def test_each_curl_line_works_in_a_shell(start_server, binary):
    tour = start_server(
        [binary, "demo"], lambda lines: lines if any("Ctrl-C" in line for line in lines) else None
    )
    first, account, log, command, stream, failure, unlock = (
        line for line in tour if line.lstrip().startswith("curl ")
    )

    def paste(line):
        return subprocess.run(
            line, shell=True, check=True, capture_output=True, text=True, timeout=60
        ).stdout.lower()

    assert "x-credits-charged: 1\n" in paste(first)
    assert '"balance":99' in paste(account)
    assert '"outcome":"served"' in paste(log)
    assert "x-credits-charged: 5\n" in paste(command)
    assert "x-credits-pending: 2\n" in paste(stream)
    assert "x-credits-charged: 0\n" in paste(failure)
    assert '"balance":92' in paste(account)
    assert '"code":"upstream_timeout"' in paste(unlock)

    (loop,) = (line for line in tour if line.lstrip().startswith("for "))
    assert [status for status, _ in groupby(paste(loop).split())] == ["500", "503", "200"]
