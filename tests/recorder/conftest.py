"""Runs jobs under `vramscope run`, on the stand-in driver or, with VRAMSCOPE_TEST_GPU=1, on a real GPU."""

import csv
import io
import json
import os
import pickle
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BINARY = os.environ["VRAMSCOPE_BINARY"]
HAS_GPU = bool(os.environ.get("VRAMSCOPE_TEST_GPU"))
TIME_LIMIT_SECONDS = 300

# `step()` trains a small model, and `model` and `optimizer` are globals.
TRAINING = """
import os, signal, sys, time
import torch
from torch import nn

device = os.environ.get("DEVICE", "cuda")
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(256, 1024), nn.GELU(), nn.Linear(1024, 256)).to(device)
optimizer = torch.optim.AdamW(model.parameters())

def step(batch=64):
    loss = model(torch.randn(batch, 256).to(device)).square().mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    return loss
"""


class Jobs:
    def __init__(self, folder):
        self.folder = folder

    def script(self, text):
        (self.folder / "train.py").write_text(TRAINING + textwrap.dedent(text))
        return [sys.executable, "train.py"]

    def start(self, command, options=(), **environment):
        """With `options=None`, the job runs without the recorder."""
        launcher = [] if options is None else [BINARY, "run", *options, "--"]
        environment = {
            **os.environ,
            "OMP_NUM_THREADS": "1",
            "TORCH_CUBLAS_WORKSPACE_CACHE": "1",
            "XDG_CACHE_HOME": str(self.folder / "cache"),
            "no_proxy": "*",
            **environment,
        }
        command = [*([] if HAS_GPU else [ROOT / "tests/recorder/standin/run"]), *launcher, *command]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, cwd=self.folder, env=environment, **pipes)

    def finish(self, job, code=0):
        """Gives the job's standard output and its standard error."""
        try:
            out, err = job.communicate(timeout=TIME_LIMIT_SECONDS)
        finally:
            job.kill()
        assert job.returncode == code, err
        return out, err

    def run(self, command, options=(), code=0, **environment):
        return self.finish(self.start(command, options, **environment), code)

    def vramscope(self, *arguments):
        return subprocess.check_output([BINARY, *arguments], cwd=self.folder, text=True)

    def report(self, file="profile.pkl"):
        return json.loads(self.vramscope("report", "--format=json", file))["devices"][0]

    def rows(self, file="profile.pkl"):
        return list(csv.DictReader(io.StringIO(self.vramscope("export", "--format=csv", file))))

    def notes(self, file="profile.pkl"):
        return pickle.loads((self.folder / file).read_bytes())["vramscope"]


@pytest.fixture
def jobs(tmp_path):
    return Jobs(tmp_path)
