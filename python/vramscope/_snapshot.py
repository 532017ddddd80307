"""A snapshot for notebooks and scripts. The `vramscope` program reads the file and gives every answer."""

from __future__ import annotations

import dataclasses
import json
import os
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import _binary
from ._binary import Error

if TYPE_CHECKING:
    import pandas  # type: ignore[import-not-found, import-untyped, unused-ignore]


def open(
    path: str | os.PathLike[str],
    *more_paths: str | os.PathLike[str],
    device: int | None = None,
    rules: str | os.PathLike[str] | None = None,
    **limits: object,
) -> Snapshot:
    """Reads a snapshot, or raises `Error` with the reason why it cannot. Nothing in the file is run.

    Args:
        path: The file. Several, a folder or an archive are the ranks of a run.
        device: The GPU's index, or -1 for host memory. By default the one that ran out of memory, else the
            fullest.
        rules: A TOML file of your team's classification rules.
        limits: The program's other options for an analysis, such as `memory="8GiB"`.
    """
    paths = [_absolute(each) for each in (path, *more_paths)]
    return Snapshot(paths, device, {"rules": rules and _absolute(rules), **limits})


class Snapshot:
    """What `vramscope.open` gives. As the last value of a notebook's cell, it shows itself.

    The methods take their command's flags as keywords: `batch_scale=2` is `--batch-scale 2`, `amp=True` is
    `--amp`, a list is joined by commas, and `from_` stands for `--from`.
    """

    def __init__(self, paths: list[Path], device: int | None, analysis: Mapping[str, object]) -> None:
        self._paths, self._device, self._analysis = paths, device, analysis
        self._versions = [_version(path) for path in paths]
        self._plain_report = self._ask("report", format="json")
        report = self.report()
        self._is_run = "ranks" in report
        self._headline = _headline(report)

    def report(self, *, device: int | None = None, **options: object) -> dict[str, Any]:
        """What `vramscope report --format json` prints. If a device is chosen, it has only that one."""
        text = self._ask("report", **{**options, "format": "json"}) if options else self._plain_report
        report: dict[str, Any] = json.loads(text)
        if device is None and "baseline" not in options:
            device = self._device
        return report if device is None else _narrowed(report, device)

    def to_pandas(self, table: str = "allocations", **options: object) -> pandas.DataFrame:
        """A row for each allocation of one device. The other tables are "stacks" and "frames"."""
        import pandas

        # This is the program's own pickle of plain lists, and never the user's file.
        tables = pickle.loads(self._ask_device("export", format="pandas", **options))
        if table not in tables:
            raise Error(f"there is no table {table!r}; choose from {', '.join(tables)}")
        # pandas would turn whole numbers with gaps, such as events, into floats.
        return pandas.DataFrame(
            {
                name: pandas.array(values, "Int64") if _is_integer_with_gaps(values) else values
                for name, values in tables[table].items()
            }
        )

    def predict(self, **options: object) -> dict[str, Any]:
        """What `vramscope predict --format json` prints, such as for `batch_scale=2, gpu="h100"`."""
        return dict(json.loads(self._ask_device("predict", format="json", **options)))

    def upload(self, server: str | None = None, **options: object) -> str:
        """Sends it as `vramscope upload` does, and gives the link to its peak.

        The server and `token` default to `VRAMSCOPE_SERVER` and `VRAMSCOPE_TOKEN`.
        """
        self._check_unchanged()
        return _binary.run("upload", self._paths, {"server": server, **options}).decode().strip()

    def view(self, **options: object) -> View:
        """Another view to show in a notebook, by the flags of `vramscope export`, such as `mode="module"`."""
        return View(json.loads(self._ask_device("export", format="jupyter", **options)))

    def __repr__(self) -> str:
        more = f" and {len(self._paths) - 1} more" if len(self._paths) > 1 else ""
        headline = "".join(letter if letter.isprintable() else "\ufffd" for letter in self._headline)
        return f"<vramscope.Snapshot {self._paths[0].name!r}{more}: {headline}>"

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, str]:
        if not self._is_run:
            return self.view().bundle
        forms = {"text/markdown": "markdown", "text/plain": "text"}
        return {mime: self._ask("report", format=form).decode() for mime, form in forms.items()}

    def _ask_device(self, command: str, **options: object) -> bytes:
        if self._is_run:
            names = ", ".join(repr(rank["name"]) for rank in self.report()["ranks"][:2])
            raise Error(f"this is a run of several files, such as {names}. Open one of them for this.")
        return self._ask(command, **{"device": self._device, **options})

    def _ask(self, command: str, **options: object) -> bytes:
        self._check_unchanged()
        return _binary.run(command, self._paths, {**self._analysis, **options})

    def _check_unchanged(self) -> None:
        """After a second recording under the same name, `before` would silently describe `after`."""
        for path, version in zip(self._paths, self._versions):
            if _version(path) != version:
                raise Error(f"{str(path)!r} has changed since it was opened. Open it again.")


@dataclasses.dataclass(frozen=True, repr=False)
class View:
    """The headline, chart and findings, in each of the forms that a notebook may show."""

    bundle: dict[str, str]

    def __repr__(self) -> str:
        return self.bundle["text/plain"]

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, str]:
        return dict(self.bundle)


def _absolute(path: str | os.PathLike[str]) -> Path:
    """It still names the file after a change of the working folder."""
    return Path(os.path.expanduser(path)).absolute()


def _version(path: Path) -> tuple[int, int] | None:
    """None for a folder, where a log may grow, and for a missing file, which the program reports."""
    if path.is_file():
        status = path.stat()
        return status.st_size, status.st_mtime_ns
    if path.exists() and not path.is_dir():
        raise Error(f"{str(path)!r} is a pipe or a device, and cannot be read twice. Save it to a file.")
    return None


def _headline(report: dict[str, Any]) -> str:
    """That of a run, or else of the default device."""
    if "ranks" in report:
        return str(report["headline"])
    headlines = {each["device"]: each["headline"] for each in report["devices"]}
    return str(headlines[report["default_device"]])


def _narrowed(report: dict[str, Any], device: int) -> dict[str, Any]:
    if "devices" not in report:
        raise Error("a device can be chosen only in the report on one file, not for a run or a baseline")
    devices = {each["device"]: each for each in report["devices"]}
    if device not in devices:
        known = ", ".join(map(str, devices))
        raise Error(f"the snapshot has nothing on device {device!r}; choose from {known}")
    return {**report, "default_device": device, "devices": [devices[device]]}


def _is_integer_with_gaps(values: list[object]) -> bool:
    return set(map(type, values)) == {int, type(None)}
