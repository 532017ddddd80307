"""Viewers who zoom while large files upload."""

from __future__ import annotations

import os
import pickle
import random
import statistics
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from grow import grow
from serving import MIB, SNAPSHOTS, Server, serve

from trials.promises import Setup, check, expect, fixture

EVENTS = 1_000_000
VIEWERS = 50
UPLOADS = 4
IDLE_SECONDS = 5
SECONDS_BETWEEN_ZOOMS = 0.5
LATENCY_RATIO = 5
CACHE_MIB = 384


def p95_ms_during(server: Server, id: str, work: Callable[[], object], seed: float) -> float:
    events = server.get(f"{SNAPSHOTS}/{id}").json()["devices"][0]["events"]
    done = threading.Event()

    def view(dice: random.Random) -> list[float]:
        times = []
        while not done.wait(dice.uniform(0, 2 * SECONDS_BETWEEN_ZOOMS)):
            first, last = sorted(dice.sample(range(events), 2))
            start = time.perf_counter()
            answer = server.get(f"{SNAPSHOTS}/{id}/chart?from={first}&to={last}&width=1000")
            times.append(time.perf_counter() - start)
            expect(answer, "a viewer", "200")
        return times

    with ThreadPoolExecutor(VIEWERS) as pool:
        viewers = [pool.submit(view, random.Random(seed + viewer)) for viewer in range(VIEWERS)]
        try:
            work()
        finally:
            done.set()
    return 1000 * statistics.quantiles([each for viewer in viewers for each in viewer.result()], n=20)[-1]


def big_snapshot(setup: Setup) -> bytes:
    if setup.big_file:
        return setup.big_file.read_bytes()
    snapshot = pickle.loads(fixture("labelled/qwen-adamw-b2.all-whole"))
    grow(snapshot, EVENTS, unshared=False)
    return pickle.dumps(snapshot, protocol=4)


def run(setup: Setup) -> str:
    big, workers = big_snapshot(setup), len(os.sched_getaffinity(0))
    files = [big + bytes([number]) for number in range(UPLOADS)]
    # Viewers stand for other machines. Without `--no-login`, the server would look up who owns each socket.
    options = ["--no-login", "--cache", f"{CACHE_MIB}MiB", "--workers", str(workers)]
    with serve(setup.binary, *options) as server:
        empty_mib = server.peak_mib()
        id = expect(server.upload(big), "an upload", "201").json()["id"]
        budget_mib = empty_mib + CACHE_MIB + workers * (server.peak_mib() - empty_mib)

        def upload_all() -> None:
            with ThreadPoolExecutor(UPLOADS) as pool:
                for answer in pool.map(server.upload, files):
                    expect(answer, "an upload", "201")

        idle = p95_ms_during(server, id, lambda: time.sleep(IDLE_SECONDS), setup.dice.random())
        busy = p95_ms_during(server, id, upload_all, setup.dice.random())
        peak_mib = server.peak_mib()
        check(server.metric("cache_bytes") <= CACHE_MIB * MIB, "the cache keeps to its budget")
    latency = f"p95 {idle:.1f} ms idle and {busy:.1f} ms during {UPLOADS} uploads ({busy / idle:.1f} times)"
    memory = f"{peak_mib:.0f} MiB of a budget of {budget_mib:.0f} MiB"
    check(busy <= LATENCY_RATIO * idle, f"viewers wait at most {LATENCY_RATIO} times as long: {latency}")
    check(peak_mib <= budget_mib, f"memory stays within the cache and an analysis for each worker: {memory}")
    return f"{VIEWERS} viewers: {latency}; {memory}."
