"""Records a PyTorch job's GPU memory, with the module, shape and type of its tensors.

    import vramscope

    with vramscope.record("profile.pkl"):
        train()

    vramscope.open("profile.pkl").report()

Importing this imports neither PyTorch nor pandas.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator

from . import _session
from ._binary import Error
from ._options import MAX_ENTRIES, Options
from ._snapshot import Snapshot, open

__all__ = ["Error", "Snapshot", "dump", "open", "record"]


@contextlib.contextmanager
def record(
    output: str | os.PathLike[str] = "profile.pkl",
    *,
    skip: int = 0,
    steps: int | None = None,
    server: str | None = None,
    title: str | None = None,
    job: str | None = None,
    source: bool = True,
    max_entries: int = MAX_ENTRIES,
) -> Iterator[None]:
    """Records the block, and writes the file at its end, on an OOM and on SIGTERM.

    Args:
        output: The file. With several ranks, each puts its rank into the name.
        skip: How many optimizer steps to leave out at the start.
        steps: How many to record. After them the file is written, and the job goes on at full speed.
        server: A vramscope to upload the file to. Its token is taken from `VRAMSCOPE_TOKEN`.
        title: What the server's library calls it.
        job: Adds the upload to the history of the job with this name.
        source: Whether to keep the text of your own lines that occur in stacks.
        max_entries: How many of the latest events to keep.
    """
    options = Options(os.path.abspath(output), skip, steps, server, title, source, max_entries, job=job)
    recorder = _session.begin(options)
    try:
        yield
    finally:
        if recorder:
            recorder.finish()


def dump() -> None:
    """Writes the file now, and goes on recording. It does nothing if nothing is being recorded."""
    if _session.current:
        _session.current.write_on_request()
