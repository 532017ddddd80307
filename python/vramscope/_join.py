"""Joins the notes to the blocks of a snapshot, and takes the recorder's frames out of its stacks.

docs/recording.md describes the result.
"""

from __future__ import annotations

import bisect
import collections
import dataclasses
import linecache
import os
import sysconfig
from collections.abc import Iterable
from typing import Any

from ._notes import Note, live_blocks
from ._operators import CALL_FILE

Entry = dict[str, Any]

# The entries that `clock` counts.
TICKS = ("alloc", "free_completed")
LONGEST_LINE = 200
MATRIX_PRODUCTS = {
    f"aten::{name}"
    for name in "mm addmm bmm baddbmm addbmm mv addmv dot _addmm_activation _scaled_mm".split()
}
OWN_FOLDER = os.path.dirname(__file__) + os.sep
# The libraries of Python itself. Installed packages are known by their folder's name.
STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep


@dataclasses.dataclass
class Block:
    size: int
    # The note of the call that made it, and whether that is about this very block.
    made: Note | None = None
    is_result: bool = False
    is_workspace: bool = False
    # The operator call that freed it.
    death_call: int | None = None
    # Notes on tensors that were seen in it later.
    seen: list[Note] = dataclasses.field(default_factory=list)

    def facts(self) -> dict[str, Any]:
        facts: dict[str, Any] = {}
        if self.made:
            facts = _facts(self.made) if self.is_result else {**_place(self.made), "name": "scratch"}
            facts.update(op=self.made.op, phase=self.made.phase)
            if self.is_workspace:
                facts.update(module="", model="", name="cuBLAS workspace", category="workspace")
        whole = [note for note in self.seen if note.address_offset == 0 and note.size == self.size]
        if whole:
            facts.update(_facts(whole[0]))
        elif self.seen:
            facts.update(self._shared_facts())
        return {key: value for key, value in facts.items() if value not in ("", None)}

    def _shared_facts(self) -> dict[str, Any]:
        """For a flat buffer: what all the tensors in it have in common."""
        first = self.seen[0]
        paths = [note.place.path.split(".") for note in self.seen if note.place]
        module = ".".join(os.path.commonprefix(paths)) or (first.place.model if first.place else "")
        shared = {**_facts(first), "module": module, "shape": (self.size // first.dtype.itemsize,)}
        for key in ("name", "trained"):
            if any(getattr(note, key) != getattr(first, key) for note in self.seen):
                shared[key] = None
        return shared


def _place(note: Note) -> dict[str, Any]:
    return {"module": note.place.path, "model": note.place.model} if note.place else {}


def _facts(note: Note) -> dict[str, Any]:
    dtype = str(note.dtype).removeprefix("torch.")
    own = {
        "name": note.name,
        "shape": note.shape,
        "dtype": dtype,
        "category": note.category,
        "trained": note.trained,
    }
    return {**_place(note), **own}


class Stacks:
    """Cleans each list of frames once. Entries share their lists, and lists their frames."""

    def __init__(self) -> None:
        self._calls: dict[int, int | None] = {}
        self._is_own: dict[int, bool] = {}
        # Those that were taken out are kept too, so that no other object gets their id.
        self._frames: list[Entry] = []

    def call_of(self, owner: Entry) -> int | None:
        """The number of the operator call that an entry or block belongs to."""
        frames = owner.get("frames")
        if frames is None:
            return None
        if id(frames) not in self._calls:
            self._calls[id(frames)] = self._clean(frames)
        return self._calls[id(frames)]

    def _clean(self, frames: list[Entry]) -> int | None:
        call, kept, is_own = None, [], self._is_own
        for frame in frames:
            own = is_own.get(id(frame))
            if own is None:
                own = is_own[id(frame)] = frame["filename"].startswith((CALL_FILE, OWN_FOLDER))
                self._frames.append(frame)
            if not own:
                kept.append(frame)
            elif call is None and frame["filename"] == CALL_FILE:
                call = frame["line"]
                # What lies inside is PyTorch's way from Python back to the operator.
                kept = [inner for inner in kept if inner["name"] != "__call__"]
        frames[:] = kept
        return call

    def source_lines(self) -> list[list[Any]]:
        """The user's own lines. Code from `python -c` has no file, and is an argument of the command."""
        rows = []
        for file, line in sorted({(frame["filename"], frame["line"]) for frame in self._frames}):
            is_library = file.startswith((STANDARD_LIBRARY, OWN_FOLDER, "<")) or "-packages" + os.sep in file
            if not is_library and (text := linecache.getline(file, line).strip()):
                rows.append([file, line, text[:LONGEST_LINE]])
        return rows


class Join:
    """One device's trace, whose last tick is at `end_clock`."""

    def __init__(self, trace: list[Entry], segments: list[Entry], end_clock: int, stacks: Stacks) -> None:
        self._trace = trace
        self._calls = [stacks.call_of(entry) for entry in trace]
        self._ticks = [event for event, entry in enumerate(trace) if entry["action"] in TICKS]
        self._start_clock = end_clock - len(self._ticks)
        # For each address, its blocks in order, each with its `alloc` event. Older ones have -1.
        self._lives: dict[int, list[tuple[int, Block]]] = collections.defaultdict(list)
        for event in self._ticks:
            entry = trace[event]
            if entry["action"] == "alloc" or entry["addr"] not in self._lives:
                self._lives[entry["addr"]].append(
                    (event if entry["action"] == "alloc" else -1, Block(entry["size"]))
                )
            if entry["action"] != "alloc":
                self._lives[entry["addr"]][-1][1].death_call = self._calls[event]
        for block in live_blocks(segments):
            if block["address"] not in self._lives:
                self._lives[block["address"]].append((-1, Block(block["requested_size"])))

    def event_at(self, clock: int) -> int:
        """The first event after that time."""
        ticks = min(clock - self._start_clock, len(self._ticks))
        return self._ticks[ticks - 1] + 1 if ticks > 0 else 0

    def add(self, notes: list[Note]) -> None:
        results = {(note.call, note.address): note for note in notes if note.call}
        calls = {note.call: note for note in notes if note.call}
        for address, lives in self._lives.items():
            for event, block in lives:
                if event >= 0 and (call := self._calls[event]):
                    result = results.get((call, address))
                    block.is_result = result is not None and 0 < result.size <= block.size
                    block.made = result if block.is_result else calls.get(call)
        first_call = next((self._calls[event] for event in self._ticks if self._is_made_by_call(event)), None)
        for note in notes:
            if note.clock is not None:
                self._add_sighting(note, note.clock)
            elif note.call and (first_call is None or note.call < first_call):
                self._add_older_result(note)

    def find_workspaces(self, sizes: set[int]) -> None:
        """cuBLAS's workspace is what a matrix product neither returns nor frees.

        From PyTorch 2.16 on, each product instead takes one of `sizes` last, and frees it. A copy of an
        operand can have that size too, but not in most products.
        """
        last_of_product: dict[int | None, Block] = {}
        for block in self.blocks_from(0)[0]:
            if block.made and block.made.op in MATRIX_PRODUCTS:
                block.is_workspace = not block.is_result and block.death_call != block.made.call
                last_of_product[block.made.call] = block
        fleeting = [
            block for block in last_of_product.values() if not block.is_result and block.size in sizes
        ]
        if 2 * len(fleeting) > len(last_of_product):
            for block in fleeting:
                block.is_workspace = True

    def _is_made_by_call(self, event: int) -> bool:
        return self._trace[event]["action"] == "alloc" and self._calls[event] is not None

    def _add_older_result(self, note: Note) -> None:
        lives = self._lives.get(note.address)
        if lives and lives[0][0] < 0:
            block = lives[0][1]
            # Whatever was noted before at this address was about another block.
            block.made, block.is_result, block.seen = note if note.size == block.size else None, True, []

    def _add_sighting(self, note: Note, clock: int) -> None:
        lives = self._lives.get(note.address, [])
        index = bisect.bisect_left(lives, (self.event_at(clock),)) - 1
        if index >= 0 and note.address_offset + note.size <= lives[index][1].size:
            lives[index][1].seen.append(note)

    def blocks_from(self, first_event: int) -> tuple[list[Block], dict[int, Block]]:
        """The block of each `alloc` from that event on, and by address the last block before it."""
        made = {
            event: block for lives in self._lives.values() for event, block in lives if event >= first_event
        }
        older = {
            address: block
            for address, lives in self._lives.items()
            for event, block in lives
            if event < first_event
        }
        return [made[event] for event in sorted(made)], older


class Table:
    """The distinct descriptions of tensors."""

    def __init__(self) -> None:
        self._numbers: dict[tuple[tuple[str, Any], ...], int] = {}

    def numbers(self, blocks: Iterable[Block]) -> list[int]:
        """-1 for a block of which nothing is known."""
        keys = (tuple(block.facts().items()) for block in blocks)
        return [self._numbers.setdefault(key, len(self._numbers)) if key else -1 for key in keys]

    def rows(self) -> list[dict[str, Any]]:
        return [
            {name: list(value) if name == "shape" else value for name, value in key} for key in self._numbers
        ]
