"""Finds the `vramscope` program, and runs one of its commands."""

from __future__ import annotations

import os
import shutil
import subprocess
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

# Every user of the machine can read a command line, so these options go by the environment.
SECRETS = {"server": "VRAMSCOPE_SERVER", "token": "VRAMSCOPE_TOKEN", "run_key": "VRAMSCOPE_RUN_KEY"}
MISSING = (
    "This needs the vramscope program, and the installed package has only the recorder. Install the wheel "
    "that has the program, put the program on PATH, or name it in VRAMSCOPE_BINARY."
)


class Error(Exception):
    """A question that vramscope could not answer, with the reason that it gave."""


def find() -> str:
    """The program that was installed with this package comes first, because it has the same version."""
    # It is slow to import, and every Python of a recorded job imports this package.
    from importlib import metadata

    for wheel in metadata.distributions(name="vramscope", path=[str(Path(__file__).parents[1])]):
        for file in wheel.files or []:
            if file.name in ("vramscope", "vramscope.exe") and (own := shutil.which(str(file.locate()))):
                return own
    named = os.environ.get("VRAMSCOPE_BINARY")
    if found := shutil.which(named or "vramscope"):
        return found
    raise Error(f"VRAMSCOPE_BINARY is {named!r}, which is no program." if named else MISSING)


def run(command: str, paths: Sequence[Path], options: Mapping[str, object]) -> bytes:
    """Gives the command's output. The paths must be absolute, so that none can pass for a flag."""
    given = {name: value for name, value in options.items() if value is not None and value is not False}
    secrets = {SECRETS[name]: str(value) for name, value in given.items() if name in SECRETS}
    flags = [_flag(name, value) for name, value in given.items() if name not in SECRETS]
    done = subprocess.run(
        [find(), command, *paths, *flags],
        env={**os.environ, **secrets},
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    if done.returncode == 0:
        return done.stdout
    # A report is printed also if it is over its budget, or lacks a rank, and then says so itself.
    if command == "report" and done.stdout and done.returncode > 0:
        warnings.warn(_complaint(done), stacklevel=4)
        return done.stdout
    raise Error(_complaint(done))


def _flag(name: str, value: object) -> str:
    """`batch_scale=2` is `--batch-scale=2`, `amp=True` is `--amp`, and `from_=5` is `--from=5`."""
    flag = "--" + name.rstrip("_").replace("_", "-")
    if value is True:
        return flag
    values = value if isinstance(value, (list, tuple)) else [value]
    return f"{flag}=" + ",".join(
        os.fspath(one) if isinstance(one, os.PathLike) else str(one) for one in values
    )


def _complaint(done: subprocess.CompletedProcess[bytes]) -> str:
    """The program's message, without what only a user of the command line needs."""
    message = done.stderr.decode(errors="replace").partition("\n\nUsage:")[0].partition("\n\nFor more")[0]
    message = message.removeprefix("vramscope: ").removeprefix("error: ").strip()
    return message or f"vramscope ended with the code {done.returncode}, and gave no reason."
