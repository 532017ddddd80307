"""Reads the numbers of calls off a snapshot's entries, and takes the recorder's traces out of them."""

from __future__ import annotations

import linecache
import os
import sysconfig
from typing import Any

from ._backward import CALL_MARK
from ._operators import CALL_NAME

Entry = dict[str, Any]

LONGEST_LINE = 200
OWN_FOLDER = os.path.dirname(__file__) + os.sep
# The libraries of Python itself. Installed packages are known by their folder's name.
STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep


class Stacks:
    """Cleans each list of frames once. Entries share their lists, and lists their frames."""

    def __init__(self) -> None:
        self._calls: dict[int, int] = {}
        self._is_own: dict[int, bool] = {}
        # Those that were taken out are kept too, so that no other object gets their id.
        self._frames: list[Entry] = []

    def call_of(self, owner: Entry) -> int:
        """The number of the call that an entry or block belongs to, or 0. It can be asked once."""
        node = ""
        if owner.get("user_metadata"):
            owner["user_metadata"], _, node = owner["user_metadata"].partition(CALL_MARK)
        frames = owner.get("frames")
        if frames and id(frames) not in self._calls:
            self._calls[id(frames)] = self._clean(frames)
        return (self._calls[id(frames)] if frames else 0) or int(node or 0)

    def _clean(self, frames: list[Entry]) -> int:
        call, is_own, is_repeat = 0, self._is_own, False
        kept: list[Entry] = []
        for frame in frames:
            own = is_own.get(id(frame))
            if own is None:
                own = is_own[id(frame)] = (
                    frame["name"].startswith(CALL_NAME)
                    or frame["name"] == "handle_torch_function"
                    or frame["filename"].startswith(OWN_FOLDER)
                )
                self._frames.append(frame)
            if not own:
                # A function in Python hands itself to the mode, which calls it again.
                if not (is_repeat and kept and kept[-1]["name"] == frame["name"]):
                    kept.append(frame)
                is_repeat = False
            elif frame["name"] == "handle_torch_function":
                is_repeat = True
            elif not call and frame["name"].startswith(CALL_NAME):
                call = int(frame["name"][len(CALL_NAME) :])
        frames[:] = kept
        return call

    def source_lines(self) -> list[list[Any]]:
        """The user's own lines. Code from `python -c` has no file, and is an argument of the command."""
        rows = []
        shown = (frame for frame in self._frames if not self._is_own[id(frame)])
        for file, line in sorted({(frame["filename"], frame["line"]) for frame in shown}):
            is_library = file.startswith((STANDARD_LIBRARY, "<")) or "-packages" + os.sep in file
            if not is_library and (text := linecache.getline(file, line).strip()):
                rows.append([file, line, text[:LONGEST_LINE]])
        return rows
