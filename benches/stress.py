#!/usr/bin/env python3
"""Kills a server at random moments, and loads one with viewers and uploads. Linux and loopback only.

Usage: stress.py BINARY BIG_FILE

BIG_FILE is an uncompressed snapshot of a million events, such as one from grow.py.
It exits with 1 if a promise is broken, and takes about a minute.
"""

from __future__ import annotations

import contextlib
import gzip
import http.client
import itertools
import json
import random
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from http import HTTPStatus
from pathlib import Path

SNAPSHOTS = "/api/v1/snapshots"
SMALL_FILE = Path(__file__).resolve().parent.parent / "fixtures/labelled/resnet18.python-whole.pickle.gz"
KILLS = 200
WRITERS = 3
LONGEST_LIFE_SECONDS = 0.25
VIEWERS = 50
BIG_UPLOADS = 4
IDLE_SECONDS = 5
THINKING_SECONDS = 0.5
LATENCY_RATIO = 5
CACHE_MIB = 512


class Server:
    def __init__(self, binary: str, folder: str) -> None:
        options = ["--listen", "127.0.0.1:0", "--data-dir", folder, "--cache", f"{CACHE_MIB}MiB"]
        self.process = subprocess.Popen([binary, *options, "--log", "error"], stdout=subprocess.PIPE)
        self.address = self.process.stdout.readline().decode().split("//")[1].strip()

    def request(
        self, method: str, route: str, body: bytes | None = None, token: str = ""
    ) -> tuple[int, bytes]:
        with contextlib.closing(http.client.HTTPConnection(self.address, timeout=120)) as connection:
            connection.request(method, route, body, {"Vramscope-Delete-Token": token} if token else {})
            answer = connection.getresponse()
            return answer.status, answer.read()

    def peak_mib(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024

    def kill(self) -> None:
        self.process.kill()
        self.process.communicate()


@contextlib.contextmanager
def serve(binary: str, folder: str) -> Iterator[Server]:
    server = Server(binary, folder)
    try:
        yield server
    finally:
        server.kill()


def check(holds: bool, promise: str) -> None:
    if not holds:
        sys.exit(f"Broken: {promise}")


@dataclass
class Ledger:
    """What the server has answered. An upload whose deletion got no answer is in neither list."""

    kept: dict[str, tuple[bytes, str]] = field(default_factory=dict)
    deleted: list[str] = field(default_factory=list)


def write_until_killed(server: Server, ledger: Ledger, snapshot: bytes, dice: random.Random) -> None:
    with contextlib.suppress(OSError, http.client.HTTPException):
        while True:
            # Few endings, so that uploads share a file while others delete it.
            ending = bytes([dice.randrange(32)])
            status, text = server.request("POST", SNAPSHOTS, snapshot + ending)
            check(status == HTTPStatus.CREATED, f"an upload got {status}")
            created = json.loads(text)
            ledger.kept[created["id"]] = (ending, created["delete_token"])
            if dice.random() < 0.8:
                _, token = ledger.kept.pop(created["id"])
                status, _ = server.request("DELETE", f"{SNAPSHOTS}/{created['id']}", token=token)
                check(status == HTTPStatus.NO_CONTENT, f"a deletion got {status}")
                ledger.deleted.append(created["id"])


def listed_ids(server: Server) -> Iterator[str]:
    for page in itertools.count(1):
        uploads = json.loads(server.request("GET", f"{SNAPSHOTS}?page={page}")[1])["uploads"]
        if not uploads:
            return
        yield from (upload["id"] for upload in uploads)


def kills(binary: str) -> None:
    snapshot, ledger, dice = gzip.decompress(SMALL_FILE.read_bytes()), Ledger(), random.Random(0)
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(WRITERS) as pool:
        for _ in range(KILLS):
            with serve(binary, folder) as server:
                seeds = [random.Random(dice.random()) for _ in range(WRITERS)]
                writers = [pool.submit(write_until_killed, server, ledger, snapshot, seed) for seed in seeds]
                time.sleep(dice.uniform(0, LONGEST_LIFE_SECONDS))
            for writer in writers:
                writer.result()
        with serve(binary, folder) as server:
            stored = {id: server.request("GET", f"{SNAPSHOTS}/{id}/original") for id in listed_ids(server)}
            for id, (ending, _) in ledger.kept.items():
                check(stored.get(id) == (HTTPStatus.OK, snapshot + ending), f"{id} has its bytes")
            check(all(status == HTTPStatus.OK for status, _ in stored.values()), "all that is listed opens")
            check(not stored.keys() & set(ledger.deleted), "what was deleted stays deleted")
            files = [path for path in Path(folder).rglob("*") if path.is_file()]
            files = [path for path in files if not path.name.startswith(("catalogue.db", "lock", "reserve"))]
            check(len(files) == len(set(stored.values())), f"no stray files among {files}")
    print(
        f"{KILLS} kills: {len(ledger.kept)} uploads kept whole, {len(ledger.deleted)} deleted, no stray file."
    )


def p95_while(server: Server, id: str, events: int, work: Callable[[], object]) -> float:
    done = threading.Event()

    def view(seed: int) -> list[float]:
        dice, times = random.Random(seed), []
        while not done.wait(dice.uniform(0, 2 * THINKING_SECONDS)):
            first, last = sorted(dice.sample(range(events), 2))
            start = time.perf_counter()
            status, _ = server.request("GET", f"{SNAPSHOTS}/{id}/chart?from={first}&to={last}&width=1000")
            times.append(time.perf_counter() - start)
            check(status == HTTPStatus.OK, f"a viewer got {status}")
        return times

    with ThreadPoolExecutor(VIEWERS) as pool:
        viewers = [pool.submit(view, seed) for seed in range(VIEWERS)]
        try:
            work()
        finally:
            done.set()
        return statistics.quantiles([t for viewer in viewers for t in viewer.result()], n=20)[-1]


def load(binary: str, big: bytes) -> None:
    files = [big + bytes([number]) for number in range(BIG_UPLOADS)]
    with tempfile.TemporaryDirectory() as folder, serve(binary, folder) as server:
        empty = server.peak_mib()
        id = json.loads(server.request("POST", SNAPSHOTS, big)[1])["id"]
        events = json.loads(server.request("GET", f"{SNAPSHOTS}/{id}")[1])["devices"][0]["events"]
        analysis = server.peak_mib() - empty

        def upload_all() -> None:
            with ThreadPoolExecutor(BIG_UPLOADS) as pool:
                statuses = set(pool.map(lambda file: server.request("POST", SNAPSHOTS, file)[0], files))
            check(statuses == {HTTPStatus.CREATED}, f"the uploads got {statuses}")

        idle = p95_while(server, id, events, lambda: time.sleep(IDLE_SECONDS))
        busy = p95_while(server, id, events, upload_all)
        workers = len(re.findall(r"^processor", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
        peak, budget = server.peak_mib(), empty + CACHE_MIB + workers * analysis
    print(f"{VIEWERS} viewers, p95: {idle * 1000:.1f} ms idle, {busy * 1000:.1f} ms during the uploads.")
    print(f"Memory: {peak:.0f} MiB, of a budget of {budget:.0f} MiB.")
    check(busy <= LATENCY_RATIO * idle, f"viewers wait at most {LATENCY_RATIO} times as long under load")
    check(peak <= budget, "memory stays within the cache plus one analysis for each core")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    kills(sys.argv[1])
    load(sys.argv[1], Path(sys.argv[2]).read_bytes())
