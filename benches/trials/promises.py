"""What every trial is given, and how it fails."""

from __future__ import annotations

import gzip
import random
import time
from collections.abc import Callable
from pathlib import Path

from serving import Answer

FIXTURES = Path(__file__).resolve().parents[2] / "fixtures"
PATIENCE_SECONDS = 30


class Setup:
    def __init__(self, binary: str, big_file: Path | None, seed: int) -> None:
        self.binary = binary
        self.big_file = big_file
        self.dice = random.Random(seed)


class Broken(Exception):
    """Names a promise that did not hold."""


def fixture(name: str) -> bytes:
    """Uncompressed. Bytes after a pickle's end are ignored, so appending some makes another file."""
    return gzip.decompress((FIXTURES / f"{name}.pickle.gz").read_bytes())


def check(holds: object, promise: str) -> None:
    if not holds:
        raise Broken(promise)


def expect(answer: Answer, what: str, *outcomes: str) -> Answer:
    check(answer.outcome in outcomes, f"{what} gets {' or '.join(outcomes)}: it got {answer.outcome}")
    return answer


def eventually(holds: Callable[[], object], promise: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not holds():
        check(time.monotonic() < deadline, promise)
        time.sleep(0.05)
