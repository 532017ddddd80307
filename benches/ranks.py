#!/usr/bin/env python3
"""Measures the server's memory on an archive of 64 ranks. Linux only.

Usage: ranks.py BINARY RANK_FILE

RANK_FILE is an uncompressed snapshot, such as one from grow.py. Each rank is a copy of it.
"""

from __future__ import annotations

import io
import sys
import tarfile
import tempfile
import time
from http import HTTPStatus
from pathlib import Path
from typing import IO

from serving import MIB, Server, serve

RANKS = 64
WORKERS = 2
CACHE_MIB = 200


def write_archive(out: IO[bytes], snapshot: bytes) -> None:
    with tarfile.open(fileobj=out, mode="w") as archive:
        for rank in range(RANKS):
            # Bytes after a pickle's end make every rank a file of its own.
            member = tarfile.TarInfo(f"rank{rank}.pickle")
            member.size = len(snapshot) + 1
            archive.addfile(member, io.BytesIO(snapshot + bytes([rank])))
    out.seek(0)


def store(server: Server, file: bytes | IO[bytes]) -> None:
    answer = server.upload(file)
    if answer.status != HTTPStatus.CREATED:
        sys.exit(f"An upload got {answer.outcome}.")


def measure(binary: str, snapshot: bytes) -> None:
    command = [binary, "--workers", str(WORKERS), "--cache", f"{CACHE_MIB}MiB"]
    with serve(*command) as server:
        idle = server.peak_mib()
        store(server, snapshot)
        one = server.peak_mib() - idle
    with serve(*command) as server:
        for rank in range(RANKS):
            store(server, snapshot + bytes([rank]))
        one_by_one = server.peak_mib()
    with serve(*command) as server, tempfile.TemporaryFile() as archive:
        write_archive(archive, snapshot)
        start = time.perf_counter()
        store(server, archive)
        seconds, as_archive = time.perf_counter() - start, server.peak_mib()
    bound = idle + CACHE_MIB + WORKERS * one
    print(f"Idle: {idle:.0f} MiB. One analysis: {one:.0f} MiB more.")
    print(f"{RANKS} ranks of {len(snapshot) / MIB:.0f} MiB: {seconds:.1f} s, {as_archive:.0f} MiB.")
    print(f"The same files one by one: {one_by_one:.0f} MiB.")
    print(f"Idle, the {CACHE_MIB} MiB cache and {WORKERS} analyses would be {bound:.0f} MiB.")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    measure(sys.argv[1], Path(sys.argv[2]).read_bytes())
