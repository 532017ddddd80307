#!/usr/bin/env python3
"""Times how soon large links open after a restart, beside `vramscope report`, and prints Markdown.

It exits with 1 if a figure misses its target. It needs Linux, 10 GiB of memory and 15 GB of disk.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import random
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from run import ROOT, make_input, measure
from serving import SNAPSHOTS, Server, serve
from trials.promises import eventually, expect, fixture

LINKS = 6
ZOOMS = 60
CHART = "chart?width=1200"
# What a reader may go on to, each of which builds an index.
OTHER_VIEWS = ["mode=line", "mode=module", "mode=allocation", "x=time", "q=attn", "category=activations"]
MOST_SHARE_OF_REPORT = 0.1
MOST_SLOWDOWN = 3
MOST_OWN_MIB = 1024


def huge_input(folder: Path) -> Path:
    path = folder / "50M-python.pickle"
    if not path.exists():
        source, part = (
            ROOT / "fixtures/labelled/qwen-adamw-b2.python-whole.pickle.gz",
            path.with_suffix(".part"),
        )
        subprocess.run(
            [sys.executable, ROOT / "benches/grow.py", source, "50000000", part, "--streamed"], check=True
        )
        part.rename(path)
    return path


def upload(server: Server, path: Path, ending: bytes = b"") -> str:
    """Each ending makes another file of the same snapshot."""
    with path.open("rb") as file:
        body = (chunk for chunks in [iter(lambda: file.read(1 << 20), b""), [ending]] for chunk in chunks)
        return expect(server.upload(body), "an upload", "201").json()["id"]


def seconds(server: Server, *routes: str) -> float:
    start = time.perf_counter()
    for route in routes:
        expect(server.get(route), route, "200")
    return time.perf_counter() - start


def first_view_seconds(server: Server, id: str) -> float:
    return seconds(server, f"/s/{id}", f"{SNAPSHOTS}/{id}/{CHART}")


def zoom_seconds(server: Server, ids: list[str]) -> float:
    """The mean, so that a link which had to be opened again shows."""
    events, dice = server.get(f"{SNAPSHOTS}/{ids[0]}").json()["devices"][0]["events"], random.Random(0)
    windows = [sorted(dice.sample(range(events), 2)) for _ in range(ZOOMS)]
    routes = [
        f"{SNAPSHOTS}/{ids[turn % len(ids)]}/{CHART}&from={first}&to={last}"
        for turn, (first, last) in enumerate(windows)
    ]
    return seconds(server, *routes) / ZOOMS


def drop_from_page_cache(folder: str) -> None:
    for path in Path(folder, "analyses").iterdir():
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def beside_large_reads(server: Server, small: str, large: list[str]) -> tuple[float, float]:
    """The small link's time while the others are read, and how soon that stops once nobody waits."""
    with contextlib.ExitStack() as connections:
        for id in large:
            connection = connections.enter_context(socket.create_connection(server.address))
            connection.sendall(f"GET /s/{id} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        eventually(lambda: server.metric("analyses_waiting"), "the workers are taken")
        small_seconds = first_view_seconds(server, small)
    start = time.perf_counter()
    eventually(lambda: not server.metric("analyses_running"), "the reading stops")
    return small_seconds, time.perf_counter() - start


def row(what: str, figure: str, target: str = "", is_met: bool = True) -> bool:
    print(f"| {what} | {figure} | {target}{'' if is_met else ', MISSED'} |", flush=True)
    return is_met


def large_links(program: str, path: Path, runs: int) -> bool:
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        with serve(program, folder=folder) as server:
            ids = [upload(server, path, bytes([number])) for number in range(LINKS)]
            saved_mb = server.metric("disk_cache_bytes") / LINKS / 1e6
            small = server.upload(fixture("labelled/resnet18.python-whole")).json()["id"]
        os.sync()

        def after_restart() -> float:
            with serve(program, folder=folder) as server:
                return first_view_seconds(server, ids[0])

        turns = [(measure(program, "report", path).seconds, after_restart()) for _ in range(runs)]
        with serve(program, folder=folder) as server:
            for id in ids:
                first_view_seconds(server, id)
            zooms = [(zoom_seconds(server, ids[:1]), zoom_seconds(server, ids)) for _ in range(runs)]
        drop_from_page_cache(folder)
        cold = after_restart()
        with serve(program, "--disk-cache=0", "--workers=2", folder=folder) as server:
            crowded, stopping = beside_large_reads(server, small, ids)
    report, first = map(statistics.median, zip(*turns))
    one, several = map(statistics.median, zip(*zooms))
    share, slowdown = first / report, several / one
    return all(
        [
            row("10M events: `report`", f"{report:.2f} s"),
            row("Its saved analysis", f"{saved_mb:,.0f} MB"),
            row(
                "Page and first chart after a restart",
                f"{first:.3f} s, {share:.1%} of `report`",
                f"{MOST_SHARE_OF_REPORT:.0%}",
                share <= MOST_SHARE_OF_REPORT,
            ),
            row("The same, read from the disk", f"{cold:.2f} s"),
            row("A zoom, on one link", f"{1000 * one:.1f} ms"),
            row(
                f"A zoom, on {LINKS} links in turn",
                f"{1000 * several:.1f} ms, {slowdown:.1f} times",
                f"{MOST_SLOWDOWN} times",
                slowdown <= MOST_SLOWDOWN,
            ),
            row(f"With nothing saved: a small link behind those {LINKS}", f"{crowded:.3f} s"),
            row("Until their reading stops, once nobody waits", f"{stopping:.1f} s"),
        ]
    )


def huge_link(program: str, path: Path) -> bool:
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        with serve(program, folder=folder) as server:
            start = time.perf_counter()
            id = upload(server, path)
            row("50M events: upload", f"{time.perf_counter() - start:.0f} s, {server.peak_mib():,.0f} MiB")
        os.sync()
        with serve(program, folder=folder) as server:
            row("Page and first chart after a restart", f"{first_view_seconds(server, id):.2f} s")
            row("A zoom", f"{1000 * zoom_seconds(server, [id]):.1f} ms")
            row("The server's own memory then", f"{server.own_mib():.0f} MiB")
            seconds(server, *(f"{SNAPSHOTS}/{id}/{CHART}&{view}" for view in OTHER_VIEWS))
            own_mib, counted_mib = server.own_mib(), server.metric("cache_bytes") / (1 << 20)
    return row(
        f"After {len(OTHER_VIEWS)} other modes, searches and filters",
        f"{own_mib:.0f} MiB, of which the cache counts {counted_mib:.0f}",
        f"{MOST_OWN_MIB:,} MiB",
        own_mib < MOST_OWN_MIB,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="vramscope, built for release")
    parser.add_argument("--sizes", nargs="+", choices=["10M", "50M"], default=["10M", "50M"])
    parser.add_argument("--runs", type=int, default=5, help="turns, of which the median counts")
    parser.add_argument("--folder", type=Path, default=ROOT / "target/bench", help="where inputs are kept")
    options = parser.parse_args()
    program, folder = str(options.program.resolve()), options.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    print("| | Measured | At most |\n| --- | ---: | ---: |")
    verdicts = [
        "10M" not in options.sizes or large_links(program, make_input("10M-python", folder), options.runs),
        "50M" not in options.sizes or huge_link(program, huge_input(folder)),
    ]
    sys.exit(0 if all(verdicts) else 1)


if __name__ == "__main__":
    main()
