#!/usr/bin/env python3
"""Writes a large snapshot by repeating one whole training step of a smaller one.

Usage: grow.py SOURCE EVENTS OUT [--unshared | --streamed]

SOURCE is one of the gzipped pickles in fixtures/. Python loads it, so give it no stranger's file.

A step is the longest stretch that ends with the same blocks alive as it began with. As in
PyTorch's own output, every event has its own list of frames and the frames are shared objects.
With --unshared every frame is written out in full, as in a snapshot that went through JSON.
Python needs 500 bytes of memory for each event, except with --streamed, which writes the opcodes itself.
"""

from __future__ import annotations

import gzip
import io
import itertools
import pickle
import sys
from typing import Any, BinaryIO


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


def plan_laps(snapshot: dict[str, Any], events: int) -> tuple[list[dict[str, Any]], int, int, int, int]:
    """Repeats the annotations. Returns the trace, the step's start, end and period, and its repeats."""
    trace = max(snapshot["device_traces"], key=len)
    start, end = steady_stretch(trace)
    if end - start < 500:
        sys.exit("no step of this snapshot ends as it began: pick a source with more steps")
    began, period = trace[start]["time_us"], trace[end - 1]["time_us"] - trace[start]["time_us"] + 1
    repeats = max(0, (events - len(trace)) // (end - start))
    notes = snapshot.get("external_annotations", [])
    snapshot["external_annotations"] = repeated_notes(notes, began, period, repeats)
    return trace, start, end, period, repeats


def grow(snapshot: dict[str, Any], events: int, unshared: bool) -> None:
    trace, start, end, period, repeats = plan_laps(snapshot, events)
    lists: dict[int, list[Any]] = {}

    def shifted(entry: dict[str, Any], laps: int) -> dict[str, Any]:
        if entry["action"] != "free_completed" or id(entry["frames"]) not in lists:
            lists[id(entry["frames"])] = (
                [dict(f) for f in entry["frames"]] if unshared else list(entry["frames"])
            )
        return {**entry, "time_us": entry["time_us"] + laps * period, "frames": lists[id(entry["frames"])]}

    trace[end:] = [shifted(e, lap) for lap in range(1, repeats + 1) for e in trace[start:end]] + [
        shifted(e, repeats) for e in trace[end:]
    ]


def opcodes(value: object) -> bytes:
    """Those that put the value on the stack, without using the memo."""
    buffer = io.BytesIO()
    pickler = pickle.Pickler(buffer, 3)
    pickler.fast = True
    pickler.dump(value)
    return buffer.getvalue()[2:-1]


def stream(snapshot: dict[str, Any], events: int, out: BinaryIO) -> None:
    trace, start, end, period, repeats = plan_laps(snapshot, events)
    slots: dict[bytes, int] = {}

    def field(value: object) -> bytes:
        if isinstance(value, list):
            frames = pickle.MARK + b"".join(map(field, value)) + pickle.APPENDS if value else b""
            return pickle.EMPTY_LIST + pickle.MEMOIZE + frames
        if not isinstance(value, (str, dict)):
            return opcodes(value)
        slot = slots.setdefault(opcodes(value), len(slots))
        return (
            pickle.BINGET + bytes([slot]) if slot < 256 else pickle.LONG_BINGET + slot.to_bytes(4, "little")
        )

    def up_to_time(entry: dict[str, Any]) -> bytes:
        fields = b"".join(field(key) + field(value) for key, value in entry.items() if key != "time_us")
        return b"}\x94(" + fields + field("time_us") + pickle.LONG1 + b"\x08"

    entries = [(up_to_time(entry), entry["time_us"]) for entry in trace]
    trace[:] = ["the entries"]
    before, after = opcodes(snapshot).split(opcodes(trace))
    shared = b"".join(value + pickle.MEMOIZE + pickle.POP for value in slots)
    out.write(pickle.PROTO + b"\x04" + shared + before + pickle.EMPTY_LIST)
    laps = ((entries[start:end], lap) for lap in range(1, repeats + 1))
    for part, lap in itertools.chain([(entries[:end], 0)], laps, [(entries[end:], repeats)]):
        shifted = [head + (time + lap * period).to_bytes(8, "little") + b"u" for head, time in part]
        for first in range(0, len(shifted), 1000):
            out.write(pickle.MARK + b"".join(shifted[first : first + 1000]) + pickle.APPENDS)
    out.write(after + pickle.STOP)


if __name__ == "__main__":
    with gzip.open(sys.argv[1]) as source:
        grown = pickle.load(source)
    with open(sys.argv[3], "wb") as out:
        if "--streamed" in sys.argv:
            stream(grown, int(sys.argv[2]), out)
        else:
            grow(grown, int(sys.argv[2]), "--unshared" in sys.argv)
            pickle.dump(grown, out, 4)
