"""Joins the notes to the blocks of a snapshot. docs/recording.md describes the result."""

from __future__ import annotations

import bisect
import collections
import dataclasses
import itertools
import os
import re
from collections.abc import Iterable
from typing import Any

from ._notes import Call, Note, Place, live_blocks
from ._stacks import Entry, Stacks

# The entries that `clock` counts.
TICKS = ("alloc", "free_completed")
MATRIX_PRODUCT = re.compile(
    r"_*(linear|r?matmul|(add|badd)?b?mm|(add)?mv|dot|scaled_mm)_*(backward\d)?", re.I
)
# Each thread and stream has its own. More such blocks than this are copies of weights that a graph has saved.
MOST_LASTING_WORKSPACES = 8


@dataclasses.dataclass
class Block:
    size: int
    # The numbers of the calls that made and freed it. Before the trace, only a block that lives on has one.
    birth: int | None
    death: int | None = None
    call: Call | None = None
    # The tensor in it that this call returned, and those that were seen in it later.
    result: Note | None = None
    seen: list[Note] = dataclasses.field(default_factory=list)
    # Whether it was freed before anything else happened.
    is_fleeting: bool = False
    is_workspace: bool = False

    def facts(self) -> dict[str, Any]:
        facts: dict[str, Any] = {}
        if self.call:
            facts = {**_place(self.call.place), "op": self.call.op.strip("_"), "phase": self.call.phase}
            branch = self.call.place.branch if self.call.place and self.call.phase == "forward" else None
            facts["branch"] = branch.path if branch and not branch.is_root else None
            facts["upcast"] = self.call.is_upcast or None
        whole = [note for note in self.seen if note.address_offset == 0 and note.size == self.size]
        # What an operator in a module made is no input, also if another model is given it.
        is_computed = self.call is not None and self.call.phase == "forward"
        owned = [
            note for note in self.seen if note.category and not (is_computed and note.category == "inputs")
        ]
        if self.is_workspace:
            facts.update(module="", model="", name="cuBLAS workspace", category="workspace")
        elif known := [note for note in owned if note in whole]:
            # The latest is the surest, since an older block may have had the address. An input is named by
            # the first model that is given it.
            facts.update(_facts(max(known, key=lambda note: note.category != "inputs" and note.clock + 1)))
        elif shared := [note for note in owned if note.category != "inputs"]:
            facts.update(self._shared_facts(shared))
        elif self.result:
            facts.update(_facts(self.result))
        elif whole:
            facts = {**_facts(whole[0]), **facts, "category": "", "name": whole[0].name}
        elif self.call:
            facts["name"] = "scratch"
        return {key: value for key, value in facts.items() if value not in ("", None)}

    def _shared_facts(self, notes: list[Note]) -> dict[str, Any]:
        """For a flat buffer: what all the tensors in it have in common."""
        first = notes[0]
        paths = [note.place.path.split(".") for note in notes if note.place]
        module = ".".join(os.path.commonprefix(paths)) or (first.place.model if first.place else "")
        shared = {**_facts(first), "module": module, "shape": (self.size // first.dtype.itemsize,)}
        for key in ("name", "trained"):
            if any(getattr(note, key) != getattr(first, key) for note in notes):
                shared[key] = None
        return shared


def _place(place: Place | None) -> dict[str, Any]:
    return {"module": place.path, "model": place.model} if place else {}


def _facts(note: Note) -> dict[str, Any]:
    dtype = str(note.dtype).removeprefix("torch.")
    own = {"name": note.name, "category": note.category, "trained": note.trained}
    return {**_place(note.place), "shape": note.shape, "dtype": dtype, **own}


class Join:
    """One device's trace, whose last tick is at `end_clock`."""

    def __init__(self, trace: list[Entry], segments: list[Entry], end_clock: int, stacks: Stacks) -> None:
        self._numbers = [stacks.call_of(entry) for entry in trace]
        self._latest_number = list(itertools.accumulate(self._numbers, max))
        self._ticks = [event for event, entry in enumerate(trace) if entry["action"] in TICKS]
        self._start_clock = end_clock - len(self._ticks)
        # For each address, its blocks in order, each with its `alloc` event. Older ones have -1.
        self._lives: dict[int, list[tuple[int, Block]]] = collections.defaultdict(list)
        for previous, event in zip([None, *self._ticks], self._ticks):
            entry, number = trace[event], self._numbers[event]
            lives = self._lives[entry["addr"]]
            if entry["action"] == "alloc":
                lives.append((event, Block(entry["size"], number)))
                continue
            if not lives:
                lives.append((-1, Block(entry["size"], None)))
            born, block = lives[-1]
            block.death, block.is_fleeting = number, born == previous
        for segment in segments:
            stacks.call_of(segment)
        for alive in live_blocks(segments):
            number = stacks.call_of(alive)
            if alive["address"] not in self._lives:
                self._lives[alive["address"]].append((-1, Block(alive["requested_size"], number)))

    def event_at(self, clock: int) -> int:
        """The first event after that time."""
        ticks = min(clock - self._start_clock, len(self._ticks))
        return self._ticks[ticks - 1] + 1 if ticks > 0 else 0

    def add(self, calls: Iterable[Call], notes: list[Note]) -> None:
        by_number = {call.number: call for call in calls}
        # A call can use an address twice, and its result is the last block there.
        made: dict[tuple[int | None, int], Block] = {}
        for address, lives in self._lives.items():
            for _, block in lives:
                block.call, made[block.birth, address] = by_number.get(block.birth or 0), block
        first_number = next(filter(None, self._numbers), 0)
        for note in notes:
            if note.seen_before:
                self._add_gradient(note)
            elif not note.made_by:
                self._add_sighting(note)
            elif result := made.get((note.made_by.number, note.address)):
                if 0 < note.size <= result.size:
                    result.call, result.result = note.made_by, note
            elif note.made_by.number < first_number and (older := made.get((None, note.address))):
                # Whatever was noted before at this address was about another block.
                older.call, older.result = (note.made_by, note) if note.size == older.size else (None, None)
                older.seen = []

    def _add_sighting(self, note: Note) -> None:
        block = self._block_at(note.address, self.event_at(note.clock))
        if block and note.clock < self._start_clock and note.size != block.size:
            # Before the trace, the address may have had any number of blocks.
            block.seen = []
        elif block and note.address_offset + note.size <= block.size:
            block.seen.append(note)

    def _add_gradient(self, note: Note) -> None:
        block = self._block_at(note.address, bisect.bisect_left(self._latest_number, note.seen_before))
        # Entries outside backward have no number, so the search can run on into them.
        if block and block.call and block.call.phase == "backward" and note.size == block.size:
            block.seen.append(note)

    def _block_at(self, address: int, event: int) -> Block | None:
        lives = self._lives.get(address, [])
        index = bisect.bisect_left(lives, (event,)) - 1
        return lives[index][1] if index >= 0 else None

    def find_workspaces(self, sizes: set[int]) -> None:
        """cuBLAS's workspace has one of `sizes`. A matrix product makes it, and no operator or node frees it.

        From PyTorch 2.16 on, each product instead takes one and frees it at once. A copy of an operand can
        have that size and life too, but not in most products.
        """
        products, lasting, fleeting = set(), [], []
        for block in (block for lives in self._lives.values() for _, block in lives):
            if block.call and MATRIX_PRODUCT.fullmatch(block.call.op):
                products.add(block.birth)
                if block.size in sizes and not block.result and not block.seen:
                    lasting += [block] * (not block.death)
                    fleeting += [block] * block.is_fleeting
        for block in lasting if len(lasting) <= MOST_LASTING_WORKSPACES else []:
            block.is_workspace = True
        for block in fleeting if 2 * len({block.birth for block in fleeting}) > len(products) else []:
            block.is_workspace = True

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
