"""SIGKILL at random moments of uploads and deletions."""

import tempfile
import time

from serving import serve

from trials.ledger import Ledger
from trials.promises import Setup, check

KILLS = 200
LONGEST_LIFE_SECONDS = 0.25


def run(setup: Setup) -> str:
    ledger = Ledger()
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(KILLS):
            with (
                serve(setup.binary, folder=folder) as server,
                ledger.traffic(server, setup.dice, is_killed=True),
            ):
                time.sleep(setup.dice.uniform(0, LONGEST_LIFE_SECONDS))
                server.process.kill()
        with serve(setup.binary, folder=folder) as server:
            ledger.audit_with_folder(server)
    check(min(len(ledger.endings), len(ledger.deleted)) >= KILLS / 10, f"the kills met real work: {ledger}")
    return f"{KILLS} kills: {ledger}, no stray file."
