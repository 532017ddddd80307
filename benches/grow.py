#!/usr/bin/env python3
"""Writes a large snapshot by repeating one whole training step of a smaller one.

Usage: grow.py SOURCE EVENTS OUT [--unshared]

SOURCE is one of the gzipped pickles in fixtures/. Python loads it, so give it no stranger's file.

A step is the longest stretch that ends with the same blocks alive as it began with. As in
PyTorch's own output, every event has its own list of frames and the frames are shared objects.
With --unshared every frame is written out in full, as in a snapshot that went through JSON.
"""

from __future__ import annotations

import gzip
import pickle
import sys
from typing import Any


def steady_stretch(trace: list[dict[str, Any]]) -> tuple[int, int]:
    state, first_seen, best = 0, {}, (0, 0)
    for event, entry in enumerate(trace):
        if entry["action"] in ("alloc", "free_completed"):
            state ^= hash((entry["addr"], entry["size"]))
        elif entry["action"].startswith("segment"):
            first_seen = {}
        if entry["action"] != "free_requested":
            start = first_seen.setdefault(state, event + 1)
            best = max(best, (start, event + 1), key=lambda span: span[1] - span[0])
    return best


def repeated_notes(
    notes: list[dict[str, Any]], began: int, period: int, repeats: int
) -> list[dict[str, Any]]:
    """A range is repeated whole with the step in which it starts, though it may end after its last event."""
    starts: dict[str, int] = {}
    repeated = []
    for note in notes:
        if note["stage"] == "START":
            starts[note["name"]] = note["time_us"]
        start = starts.get(note["name"], note["time_us"])
        first_lap = repeats if start >= began + period else 0
        last_lap = repeats if start >= began else 0
        for lap in range(first_lap, last_lap + 1):
            repeated.append({**note, "time_us": note["time_us"] + lap * period})
    return sorted(repeated, key=lambda note: note["time_us"])


def grow(snapshot: dict[str, Any], events: int, unshared: bool) -> None:
    trace = max(snapshot["device_traces"], key=len)
    start, end = steady_stretch(trace)
    if end - start < 500:
        sys.exit("no step of this snapshot ends as it began: pick a source with more steps")
    began, period = trace[start]["time_us"], trace[end - 1]["time_us"] - trace[start]["time_us"] + 1
    repeats = max(0, (events - len(trace)) // (end - start))
    lists: dict[int, list[Any]] = {}

    def shifted(entry: dict[str, Any], laps: int) -> dict[str, Any]:
        if entry["action"] != "free_completed" or id(entry["frames"]) not in lists:
            lists[id(entry["frames"])] = (
                [dict(f) for f in entry["frames"]] if unshared else list(entry["frames"])
            )
        return {**entry, "time_us": entry["time_us"] + laps * period, "frames": lists[id(entry["frames"])]}

    notes = snapshot.get("external_annotations", [])
    snapshot["external_annotations"] = repeated_notes(notes, began, period, repeats)
    trace[end:] = [shifted(e, lap) for lap in range(1, repeats + 1) for e in trace[start:end]] + [
        shifted(e, repeats) for e in trace[end:]
    ]


if __name__ == "__main__":
    with gzip.open(sys.argv[1]) as source:
        grown = pickle.load(source)
    grow(grown, int(sys.argv[2]), "--unshared" in sys.argv)
    with open(sys.argv[3], "wb") as out:
        pickle.dump(grown, out, 4)
