#!/usr/bin/env python3
"""Measures the server's memory on a 64-rank archive, and the library's speed as it grows. Linux only.

Usage: server.py BINARY RANK_FILE

RANK_FILE is an uncompressed snapshot, such as one from grow.py. Each rank is a copy of it.
"""

from __future__ import annotations

import contextlib
import gzip
import http.client
import io
import re
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO

MIB = 1 << 20
RANKS = 64
WORKERS = 2
CACHE_MIB = 200
LIBRARY_SIZES = [100, 10_000]
LIBRARY_ROUTES = ["/", "/?sort=peak", "/?q=model", "/?q=model+77", "/?q=absent", "/?tag=team7"]
REPEATS = 200
SMALL_FILE = Path(__file__).resolve().parent.parent / "fixtures/labelled/linear-loop.python-whole.pickle.gz"


class Server:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        self.pid = process.pid
        self.connection = http.client.HTTPConnection(process.stdout.readline().split("//")[1].strip())

    def request(self, route: str, body: bytes | IO[bytes] | None = None) -> None:
        self.connection.request("GET" if body is None else "POST", route, body)
        answer = self.connection.getresponse()
        text = answer.read()
        if answer.status >= 400:
            sys.exit(f"{route}: {text!r}")

    def seconds(self, route: str, body: IO[bytes] | None = None) -> float:
        start = time.perf_counter()
        self.request(route, body)
        return time.perf_counter() - start

    def peak_mib(self) -> float:
        return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.pid}/status").read_text())[1]) / 1024


@contextlib.contextmanager
def serve(binary: str) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as folder:
        options = ["--listen", "127.0.0.1:0", "--data-dir", folder, "--log", "warn"]
        limits = ["--workers", str(WORKERS), "--cache", f"{CACHE_MIB}MiB"]
        with subprocess.Popen([binary, *options, *limits], stdout=subprocess.PIPE, text=True) as process:
            try:
                yield Server(process)
            finally:
                process.kill()


def write_archive(out: IO[bytes], snapshot: bytes) -> None:
    with tarfile.open(fileobj=out, mode="w") as archive:
        for rank in range(RANKS):
            # Bytes after a pickle's end make every rank a file of its own.
            member = tarfile.TarInfo(f"rank{rank}.pickle")
            member.size = len(snapshot) + 1
            archive.addfile(member, io.BytesIO(snapshot + bytes([rank])))
    out.seek(0)


def measure_run(binary: str, snapshot: bytes) -> None:
    with serve(binary) as server:
        idle = server.peak_mib()
        server.request("/api/v1/snapshots", snapshot)
        one = server.peak_mib() - idle
    with serve(binary) as server:
        for rank in range(RANKS):
            server.request("/api/v1/snapshots", snapshot + bytes([rank]))
        one_by_one = server.peak_mib()
    with serve(binary) as server, tempfile.TemporaryFile() as archive:
        write_archive(archive, snapshot)
        server.connection.blocksize = MIB
        seconds = server.seconds("/api/v1/snapshots", archive)
        bound = idle + CACHE_MIB + WORKERS * one
        print(f"Idle: {idle:.0f} MiB. One analysis: {one:.0f} MiB more.")
        print(
            f"{RANKS} ranks of {len(snapshot) / MIB:.0f} MiB: {seconds:.1f} s, {server.peak_mib():.0f} MiB."
        )
        print(f"The same files one by one, which fills the cache: {one_by_one:.0f} MiB.")
        print(f"Idle, the {CACHE_MIB} MiB cache and {WORKERS} analyses would be {bound:.0f} MiB.\n")


def measure_library(binary: str) -> None:
    small = gzip.decompress(SMALL_FILE.read_bytes())
    with serve(binary) as few, serve(binary) as many:
        for server, size in zip((few, many), LIBRARY_SIZES):
            for number in range(size):
                server.request(f"/api/v1/snapshots?name=model_{number}.pickle&tags=team{number % 10}", small)
        print(f"| Page | {LIBRARY_SIZES[0]} uploads | {LIBRARY_SIZES[1]} uploads | Ratio |")
        print("| --- | --: | --: | --: |")
        for route in LIBRARY_ROUTES:
            pairs = [(few.seconds(route), many.seconds(route)) for _ in range(REPEATS)]
            before, after = (statistics.median(times) * 1000 for times in zip(*pairs))
            print(f"| `{route}` | {before:.2f} ms | {after:.2f} ms | {after / before:.1f} |")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    measure_run(sys.argv[1], Path(sys.argv[2]).read_bytes())
    measure_library(sys.argv[1])
