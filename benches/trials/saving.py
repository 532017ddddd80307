"""SIGKILL while an analysis is being saved, and saved analyses that rot, shrink or vanish."""

from __future__ import annotations

import contextlib
import pickle
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from grow import grow
from serving import SNAPSHOTS, Server, serve

from trials.damage import HARMS
from trials.promises import Broken, Setup, check, expect, fixture

EVENTS = 300_000
KILLS = 40
ROUNDS = 10
ANSWERS = ["", "/chart?x=time", "/chart?mode=allocation", "/allocations?scope=all&sort=address"]
OTHER = "labelled/resnet18.python-whole"


def answers(server: Server, id: str) -> list[bytes]:
    return [expect(server.get(f"{SNAPSHOTS}/{id}{route}"), "a link", "200").body for route in ANSWERS]


def size_of(file: Path) -> int:
    with contextlib.suppress(FileNotFoundError):
        return file.stat().st_size
    return 0


def kill_while_saving(setup: Setup, folder: str, id: str, file: Path) -> bool:
    """Says whether the kill left a part of the file."""
    whole_bytes = size_of(file)
    file.unlink()
    moment_bytes = setup.dice.randrange(1, whole_bytes)
    with ThreadPoolExecutor(1) as pool, serve(setup.binary, folder=folder) as server:
        request = pool.submit(server.get, f"/s/{id}")
        while size_of(file) < moment_bytes and not request.done():
            time.sleep(0.0001)
    return 0 < size_of(file) < whole_bytes


def run(setup: Setup) -> str:
    snapshot = pickle.loads(fixture("labelled/qwen-adamw-b2.python-whole"))
    grow(snapshot, EVENTS, unshared=False)
    with tempfile.TemporaryDirectory() as folder:
        with serve(setup.binary, "--disk-cache=0", folder=folder) as server:
            id = expect(server.upload(pickle.dumps(snapshot, protocol=4)), "an upload", "201").json()["id"]
            fresh = answers(server, id)
        with serve(setup.binary, folder=folder) as server:
            check(answers(server, id) == fresh, "a saved analysis answers as a fresh one")
            (file,) = Path(folder, "analyses").iterdir()
            whole = file.read_bytes()
            expect(server.upload(fixture(OTHER)), "an upload", "201")

        def check_link(server: Server, after: str) -> None:
            try:
                check(answers(server, id) == fresh, f"the answers are right after {after}")
            except OSError as error:
                raise Broken(f"the server stays up after {after}: {error}") from error
            check(file.read_bytes() == whole, f"the analysis is saved anew after {after}")

        cut = 0
        for _ in range(KILLS):
            cut += kill_while_saving(setup, folder, id, file)
            with serve(setup.binary, folder=folder) as server:
                check_link(server, "a kill")
        check(cut >= KILLS / 4, f"the kills met the saving: {cut} did")
        for harm in HARMS * ROUNDS:
            harm(file, setup.dice)
            with serve(setup.binary, folder=folder) as server:
                check_link(server, f"{harm.__name__} before the start")
                harm(file, setup.dice)
                check_link(server, f"{harm.__name__} while it is mapped")
    harms = 2 * len(HARMS) * ROUNDS
    return f"{KILLS} kills ({cut} cut an analysis short) and {harms} damaged analyses: no answer changed."
