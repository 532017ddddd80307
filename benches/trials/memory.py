"""A server under a cap on its memory, with files that fit only one at a time and files that never do."""

from __future__ import annotations

import gzip
import pickle
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from pathlib import Path

from grow import grow
from serving import MIB, SNAPSHOTS, Server, serve

from trials.promises import Broken, Setup, check, eventually, expect, fixture

CAP_MIB = 512
EVENTS = 500_000
RANKS = 8
TOO_LARGE = "413 too_large_for_memory"
RUN = {"Vramscope-Run": "a key of enough characters"}
RULES = '[[rule]]\nfunction = "forward"\nlabel = "changed"\n'
WORK = [
    "",
    "/chart?mode=allocation",
    "/allocations?scope=all&sort=lifetime",
    "/flame?q=forward",
    "/predict?gpu=h100&amp=true&checkpoint=true",
    "/export/pandas",
]


def endless_file() -> bytes:
    """90 million events in 3 MB, within every limit but that on memory."""
    words = b"".join(
        b"\x8c%c%bq%c0" % (len(word), word, slot)
        for slot, word in enumerate([b"action", b"alloc", b"addr", b"size"])
    )
    events = gzip.compress(b"}(h\0h\1h\2K\1h\3K\1ua" * 1_000_000)
    return gzip.compress(b"\x80\x04" + words + b"}\x8c\x0ddevice_traces]]") + events * 90


def use(server: Server, ids: list[str]) -> Counter[str]:
    """All kinds of work on all ranks at once. A busy server is asked again."""

    def ask(route: str) -> str:
        while (answer := server.get(route)).status == HTTPStatus.SERVICE_UNAVAILABLE:
            expect(answer, route, "503 busy")
        return expect(answer, route, "200", *([TOO_LARGE] if route == all_ranks else [])).outcome

    all_ranks = "/api/v1/compare?s=" + "&s=".join(ids)
    routes = [f"{SNAPSHOTS}/{id}{work}" for id in ids for work in WORK]
    with ThreadPoolExecutor(len(ids)) as pool:
        return Counter(pool.map(ask, [*routes, all_ranks, f"/compare?s={ids[0]}&s={ids[1]}"]))


def under_cap(setup: Setup, flag: str, rank: bytes) -> str:
    capped = [
        "sh",
        "-c",
        f'ulimit {flag} {CAP_MIB * 1024} && exec "$@"',
        "sh",
        setup.binary,
        f"--workers={RANKS}",
    ]
    with tempfile.TemporaryDirectory() as folder:
        with serve(*capped, folder=folder) as server:
            start = time.perf_counter()
            expect(server.upload(endless_file()), "a file that can never fit", TOO_LARGE)
            seconds = time.perf_counter() - start

            def send(number: int) -> dict[str, str]:
                answer = server.request("POST", f"{SNAPSHOTS}?name=rank{number}", rank + bytes([number]), RUN)
                return expect(answer, "a rank", "201").json()

            with ThreadPoolExecutor(RANKS) as pool:
                run_id = list(pool.map(send, range(RANKS)))[0]["id"]
        rules = Path(folder, "rules.toml")
        rules.write_text(RULES)
        with serve(*capped, f"--rules={rules}", folder=folder) as server:
            ranks = expect(server.get(f"/api/v1/runs/{run_id}"), "the run under new rules", "200").json()[
                "ranks"
            ]
            check(all("changed" in each["peak_categories"] for each in ranks), "every summary is renewed")
            outcomes = use(server, [each["id"] for each in ranks])
            # Only a cap on addresses counts the mapped analyses.
            check(outcomes[TOO_LARGE] == (flag == "-v"), "a comparison is refused if it can never fit")
            eventually(
                lambda: server.metric("memory_leased_bytes") == server.metric("cache_bytes"),
                "only the cache holds memory in the end",
            )
            budget_mib, peak_mib = server.metric("memory_budget_bytes") / MIB, server.peak_mib()
    return (
        f"ulimit {flag}: refused in {seconds:.1f} s, {outcomes['200']} answers, "
        f"a budget of {budget_mib:.0f} MiB, {peak_mib:.0f} resident with the mapped files"
    )


def run(setup: Setup) -> str:
    snapshot = pickle.loads(fixture("labelled/qwen-adamw-b2.python-whole"))
    grow(snapshot, EVENTS, unshared=False)
    rank = pickle.dumps(snapshot, protocol=4)
    try:
        results = [under_cap(setup, flag, rank) for flag in ["-v", "-d"]]
    except OSError as error:
        raise Broken(f"the server stays up: {error}") from error
    return f"{RANKS} ranks of {EVENTS:,} events in {CAP_MIB} MiB. {'; '.join(results)}."
