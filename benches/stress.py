#!/usr/bin/env python3
"""Puts servers of its own through faults and load, and exits with 1 if one breaks a promise.

It needs Linux, stays on loopback, and takes about six minutes. The `outage` trial needs PostgreSQL
and S3, so run it as `scripts/with-servers benches/stress.py BINARY`.
"""

from __future__ import annotations

import argparse
import signal
import sys
import time
from pathlib import Path

from trials import damage, disk, drops, kills, library, load, memory, outage, saving, text, volume
from trials.promises import Broken, Setup

TRIALS = {
    "kills": kills.run,
    "load": load.run,
    "memory": memory.run,
    "disk": disk.run,
    "drops": drops.run,
    "damage": damage.run,
    "saving": saving.run,
    "volume": volume.run,
    "outage": outage.run,
    "library": library.run,
    "text": text.run,
}
LONGEST_TRIAL_SECONDS = 600


def give_up(*_: object) -> None:
    raise Broken(f"a trial ends within {LONGEST_TRIAL_SECONDS} s")


def passes(name: str, setup: Setup) -> bool:
    start = time.perf_counter()
    signal.alarm(LONGEST_TRIAL_SECONDS)
    try:
        verdict, result = "ok", TRIALS[name](setup)
    except Broken as promise:
        verdict, result = "BROKEN", f"It is not so that {promise}."
    print(f"{name:8}{verdict:7}{time.perf_counter() - start:3.0f} s  {result}", flush=True)
    return verdict == "ok"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="vramscope, built for release if times are to count")
    parser.add_argument(
        "big_file", nargs="?", type=Path, help="for `load` [default: a million events, grown]"
    )
    parser.add_argument("--trials", nargs="+", choices=TRIALS, default=TRIALS, help="[default: all]")
    parser.add_argument("--seed", type=int, default=0, help="of the random moments, sizes and places")
    args = parser.parse_args()
    signal.signal(signal.SIGALRM, give_up)
    verdicts = [
        passes(name, Setup(str(args.binary.resolve()), args.big_file, args.seed)) for name in args.trials
    ]
    sys.exit(0 if all(verdicts) else 1)


if __name__ == "__main__":
    main()
