"""Nothing that goes wrong in the recorder may end the job, or hide the job's own error."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator

_reported: set[str] = set()


def say(text: str) -> None:
    """One write, so that the lines of several ranks do not run into each other."""
    printable = "".join(letter if letter.isprintable() else "?" for letter in text)
    with contextlib.suppress(OSError):
        os.write(2, f"vramscope: {printable}\n".encode())


def report(what: str, error: Exception) -> None:
    """Says each kind of failure once, since it may recur with every operator."""
    if what not in _reported:
        _reported.add(what)
        say(f"could not {what} ({type(error).__name__}: {error}). The job goes on.")


@contextlib.contextmanager
def harmless(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        report(what, error)
