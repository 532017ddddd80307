"""Tests of the notebook interface and the MCP server, on the binary in VRAMSCOPE_BINARY."""

import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BINARY = os.path.abspath(os.environ["VRAMSCOPE_BINARY"])
sys.path.insert(0, str(ROOT / "python"))

TRAINING = ROOT / "fixtures/cuda/gpt2.python-whole.pickle.gz"
LARGER_BATCH = ROOT / "fixtures/cuda/gpt2-batch-x4.python-whole.pickle.gz"
OOM = ROOT / "fixtures/cuda/oom-full.all-whole.pickle.gz"
TWO_GPUS = ROOT / "fixtures/failing/uneven.pickle.gz"
NAMED_MODULES = ROOT / "fixtures/cases/dry-run.pickle.gz"
MIB = 1 << 20
TOKEN = "the-token-of-the-test-server"


def printed(*arguments):
    return subprocess.check_output([BINARY, *arguments], text=True)


def frame(name, file="/home/ada/train.py", line=1):
    return {"filename": file, "line": line, "name": name}


def write_snapshot(path, stacks, size=MIB):
    """A block for each stack, all of which stay alive."""
    trace = [
        {"action": "alloc", "addr": (index + 1) * size, "size": size, "stream": 0, "frames": frames}
        for index, frames in enumerate(stacks)
    ]
    blocks = [
        {"address": event["addr"], "size": size, "requested_size": size, "state": "active_allocated"}
        for event in trace
    ]
    segment = {"device": 0, "address": size, "total_size": size * len(trace), "stream": 0, "blocks": blocks}
    path.write_bytes(pickle.dumps({"segments": [segment], "device_traces": [trace]}))
    return path


@pytest.fixture(autouse=True)
def own_environment(tmp_path, monkeypatch):
    """The developer's settings may name a real server, and the tests must leave nothing in their home."""
    for name in [name for name in os.environ if name.startswith("VRAMSCOPE_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("VRAMSCOPE_BINARY", BINARY)
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "python"))
    monkeypatch.setenv("no_proxy", "*")
    (tmp_path / "home").mkdir()
    for name in ["HOME", "XDG_STATE_HOME", "XDG_DATA_HOME"]:
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def server(tmp_path):
    command = [BINARY, "serve", "--listen=127.0.0.1:0", f"--data-dir={tmp_path}/data", "--log=warn"]
    environment = {**os.environ, "VRAMSCOPE_TOKEN": TOKEN}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        yield re.search(r"http://[^\s/]+", process.stdout.readline())[0]
        process.kill()
