#!/usr/bin/env python3
"""Times `vramscope report` and an upload beside CPython's pickle.load and ptmem, and prints Markdown.

It builds the release binary, makes its inputs and installs ptmem under target/bench, and keeps them.
The 10M-event inputs take 9 GiB of memory to make and to load with Python.
"""

from __future__ import annotations

import argparse
import os
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

from serving import ENVIRONMENT, serve

ROOT = Path(__file__).resolve().parent.parent
SIZES = {"100k": 100_000, "1M": 1_000_000, "10M": 10_000_000}
INPUTS = [f"{size}-{stacks}" for size in SIZES for stacks in ("cpp", "python")] + ["100k-unshared"]
PTMEM = "ptmem==0.1.2"
BARE_LOAD = (
    "import gc, os, pickle, sys; gc.disable(); kept = pickle.load(open(sys.argv[1], 'rb')); os._exit(0)"
)
COLUMNS = [
    "Input",
    "Size",
    "`report`",
    "`pickle.load`",
    "Times as fast",
    "At their quickest",
    "Share of its memory",
    "Upload",
    "ptmem",
]


@dataclass
class Cost:
    seconds: float
    peak_mib: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.peak_mib:,.0f} MiB"


def make_input(name: str, folder: Path) -> Path:
    path = folder / f"{name}.pickle"
    if not path.exists():
        size, kind = name.split("-")
        source = (
            ROOT
            / f"fixtures/labelled/qwen-adamw-b2.{'python' if kind == 'python' else 'all'}-whole.pickle.gz"
        )
        unfinished = path.with_suffix(".part")
        flags = ["--unshared"] if kind == "unshared" else []
        subprocess.run(
            [sys.executable, ROOT / "benches/grow.py", source, str(SIZES[size]), unfinished, *flags],
            check=True,
        )
        unfinished.rename(path)
    return path


def install_ptmem(folder: Path) -> Path:
    program = folder / "venv/bin/ptmem"
    if not program.exists():
        subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
        subprocess.run([folder / "venv/bin/pip", "install", "--quiet", PTMEM], check=True)
    return program


def measure(*command: str | Path) -> Cost:
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=ENVIRONMENT)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        sys.exit(f"failed: {' '.join(map(str, command))}")
    return Cost(seconds, usage.ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10))


def upload_seconds(program: Path, path: Path) -> float:
    """From the first byte sent to the answer, on a new server that has never seen the file."""
    with serve(str(program)) as server, path.open("rb") as file:
        start = time.perf_counter()
        answer = server.upload(file)
        if answer.status != HTTPStatus.CREATED:
            sys.exit(f"The upload got {answer.outcome}.")
        return time.perf_counter() - start


def median(costs: tuple[Cost, ...]) -> Cost:
    return Cost(statistics.median(c.seconds for c in costs), statistics.median(c.peak_mib for c in costs))


def row(name: str, options: argparse.Namespace) -> list[str]:
    path = make_input(name, options.folder)
    # The programs take turns, so that a busy spell of the machine weighs on all of them.
    turns = [
        (
            measure(options.program, "report", path),
            measure(sys.executable, "-c", BARE_LOAD, path),
            upload_seconds(options.program, path),
        )
        for _ in range(options.runs)
    ]
    reports, loads, uploads = zip(*turns)
    report, load = median(reports), median(loads)
    # ptmem would answer from the cache that it leaves beside a file.
    path.with_name(f".{path.name}.memcache").unlink(missing_ok=True)
    skips_ptmem = options.no_ptmem or name.startswith("10M")
    ptmem = "not run" if skips_ptmem else str(measure(install_ptmem(options.folder), "--summary", path))
    quickest = min(cost.seconds for cost in loads) / min(cost.seconds for cost in reports)
    ratios = [
        f"{load.seconds / report.seconds:.1f}",
        f"{quickest:.1f}",
        f"{report.peak_mib / load.peak_mib:.0%}",
    ]
    size = f"{path.stat().st_size / 1e6:,.0f} MB"
    return [name, size, str(report), str(load), *ratios, f"{statistics.median(uploads):.2f} s", ptmem]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--inputs", nargs="+", choices=INPUTS, default=INPUTS)
    parser.add_argument("--runs", type=int, default=5, help="turns, of which the median counts")
    parser.add_argument("--program", type=Path, help="a vramscope binary, instead of building one")
    parser.add_argument("--folder", type=Path, default=ROOT / "target/bench", help="where inputs are kept")
    parser.add_argument("--no-ptmem", action="store_true", help="leave out ptmem, which needs PyPI")
    options = parser.parse_args()
    if not options.program:
        subprocess.run(["cargo", "build", "--release", "--locked"], cwd=ROOT, check=True)
        options.program = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "release/vramscope"
    options.folder.mkdir(parents=True, exist_ok=True)
    print("|", " | ".join(COLUMNS), "|\n| --- |" + " ---: |" * (len(COLUMNS) - 1))
    for name in options.inputs:
        print("|", " | ".join(row(name, options)), "|", flush=True)


if __name__ == "__main__":
    main()
