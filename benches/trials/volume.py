"""The volume of files is away when the server starts, and comes back while it runs."""

from __future__ import annotations

import tempfile
import time
from http import HTTPStatus
from pathlib import Path

from serving import SNAPSHOTS, serve

from trials.ledger import Ledger
from trials.promises import Setup, check, eventually, expect

ROUNDS = 10
LONGEST_SPELL_SECONDS = 0.5
AWAY = "503 storage_unavailable"


def run(setup: Setup) -> str:
    ledger = Ledger()
    with tempfile.TemporaryDirectory() as data, tempfile.TemporaryDirectory() as disks:
        mount_point, volume = Path(disks, "mount"), Path(disks, "volume")
        command = [setup.binary, f"--storage-url={mount_point.as_uri()}"]
        with serve(*command, folder=data) as server:
            first = expect(ledger.upload(server, b"first"), "an upload", "201").json()["id"]
        for number in range(ROUNDS):
            mount_point.rename(volume)
            # What lies under an unmounted volume is an empty folder, or nothing.
            if number % 2:
                mount_point.mkdir()
            with serve(*command, folder=data) as server, ledger.traffic(server, setup.dice, failures=(AWAY,)):
                expect(server.get(f"{SNAPSHOTS}/{first}"), "a link with a saved analysis", "200")
                expect(server.get(f"{SNAPSHOTS}/{first}/original"), "a file while the volume is away", AWAY)
                expect(ledger.upload(server, b"lost"), "an upload while the volume is away", AWAY)
                time.sleep(setup.dice.uniform(0, LONGEST_SPELL_SECONDS))
                check(not any(mount_point.glob("*")), "nothing is written where the volume belongs")
                volume.rename(mount_point)
                eventually(lambda: server.get("/readyz").status == HTTPStatus.OK, "the server recovers")
                time.sleep(setup.dice.uniform(0, LONGEST_SPELL_SECONDS))
        with serve(*command, folder=data) as server:
            ledger.audit(server)
    return f"{ROUNDS} starts without the volume: {len(ledger.failures)} uploads got {AWAY}; {ledger}."
