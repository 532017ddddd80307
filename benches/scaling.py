#!/usr/bin/env python3
"""Holds each shape of `shapes.py` to the baseline, and prints Markdown. It exits with 1 for a miss.

For each shape it times `report` on two sizes, and each request of the snapshot page on the larger.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import time
from http import HTTPStatus
from pathlib import Path

from run import ROOT, Cost, measure
from serving import SNAPSHOTS, Server, serve
from shapes import SHAPES

SIZES = (100_000, 1_000_000)
MOST_GROWTH = 12
MOST_SLOWDOWN = 10
MOST_BYTES = 1_000_000
MODES = ("module", "line", "layer", "allocation", "annotation")
REQUESTS = [
    "chart?width=1200",
    *(f"chart?width=1200&mode={mode}" for mode in MODES),
    "chart?width=1200&x=time",
    "chart?width=1200&q=linear",
    "state",
    "state?q=linear",
    "detail",
    "detail?line=model.py:1001",
    "block?band=activations&offset=1000000",
    "lines",
    "modules",
    "layers",
    "annotations",
    "forward",
    "flame",
    "allocations",
    "allocations?scope=all",
    "range",
    "steps",
    "allocator",
    "segments?width=1200",
    "predict/recorded",
    "predict/peak?batch_scale=2&width=1200",
    "predict/fit?gpu=h100",
    "predict/allocator?batch_scale=2",
]


def make_input(shape: str, events: int, folder: Path) -> Path:
    path = folder / f"{shape}-{events}"
    if not path.exists():
        unfinished = path.with_suffix(".part")
        subprocess.run(
            [sys.executable, ROOT / "benches/shapes.py", shape, str(events), unfinished], check=True
        )
        unfinished.rename(path)
    return path


def report_cost(program: Path, path: Path, runs: int) -> Cost:
    return min((measure(program, "report", path) for _ in range(runs)), key=lambda cost: cost.seconds)


def request_cost(server: Server, route: str, peak: int, runs: int) -> tuple[float, int]:
    """The least seconds once its index exists, and the bytes of its answer. Each turn has another view."""
    times = []
    for turn in range(1 + runs):
        view = f"cursor={peak - turn}&from={turn}"
        start = time.perf_counter()
        answer = server.get(f"{route}{'&' if '?' in route else '?'}{view}")
        times.append(time.perf_counter() - start)
        if answer.status != HTTPStatus.OK:
            sys.exit(f"{route} got {answer.outcome}.")
    return min(times[1:]), len(answer.body)


def request_costs(program: Path, path: Path, runs: int) -> dict[str, tuple[float, int]]:
    with serve(str(program)) as server, path.open("rb") as file:
        link = f"{SNAPSHOTS}/{server.upload(file).json()['id']}"
        peak = server.get(f"{link}/state").json()["cursor"]["event"]
        return {request: request_cost(server, f"{link}/{request}", peak, runs) for request in REQUESTS}


def main() -> None:
    names = [*SHAPES, "chrome"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="a release build of vramscope")
    parser.add_argument("--shapes", nargs="+", choices=names, default=names)
    parser.add_argument("--runs", type=int, default=3, help="turns, of which the quickest counts")
    parser.add_argument("--folder", type=Path, default=ROOT / "target/bench", help="where inputs are kept")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    baseline = request_costs(options.program, make_input("baseline", SIZES[1], options.folder), options.runs)
    print("| Shape | `report` | Growth of time | Of memory | Slowest request | Largest answer |")
    print("| --- | ---: | ---: | ---: | --- | --- |")
    faults = []
    for shape in options.shapes:
        paths = [make_input(shape, events, options.folder) for events in SIZES]
        small, large = (report_cost(options.program, path, options.runs) for path in paths)
        growths = [large.seconds / small.seconds, large.peak_mib / small.peak_mib]
        costs = request_costs(options.program, paths[1], options.runs)
        slowdowns = {request: seconds / baseline[request][0] for request, (seconds, _) in costs.items()}
        slowest, largest = (
            max(REQUESTS, key=slowdowns.__getitem__),
            max(REQUESTS, key=lambda one: costs[one][1]),
        )
        cells = [
            shape,
            str(large),
            *(f"{growth:.1f}" for growth in growths),
            f"{slowdowns[slowest]:.1f} times, `{slowest}`",
            f"{costs[largest][1] / 1000:.0f} kB, `{largest}`",
        ]
        print("|", " | ".join(cells), "|", flush=True)
        faults += [f"{shape} grows {growth:.1f} times" for growth in growths if growth > MOST_GROWTH]
        faults += [
            f"{shape}: {request} {seconds * 1000:.1f} ms, {slowdowns[request]:.0f} times, {size:,} bytes"
            for request, (seconds, size) in costs.items()
            if slowdowns[request] > MOST_SLOWDOWN or size > MOST_BYTES
        ]
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
