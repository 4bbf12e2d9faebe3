"""The Paystile binary to measure."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from harness.errors import BenchError

REPOSITORY = Path(__file__).resolve().parents[2]


def existing(binary: Path) -> Path:
    if not (binary.is_file() and os.access(binary, os.X_OK)):
        raise BenchError(f"{binary} is not an executable file")
    return binary.resolve()


def dist() -> Path:
    if shutil.which("cargo") is None:
        raise BenchError("cargo is not installed; install Rust, or pass --binary")
    # Cargo says where the binary is, wherever its target directory has been moved to.
    command = [
        "cargo",
        "build",
        "--profile=dist",
        "--bin=paystile",
        "--message-format=json-render-diagnostics",
    ]
    done = subprocess.run(command, cwd=REPOSITORY, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode != 0:
        raise BenchError("the build failed")
    messages = map(json.loads, done.stdout.splitlines())
    return next(Path(message["executable"]) for message in messages if message.get("executable"))
