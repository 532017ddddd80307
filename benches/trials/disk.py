"""A disk that fills up: a small tmpfs, which only the server's own mount namespace has."""

from __future__ import annotations

import errno
import tempfile
from http import HTTPStatus
from pathlib import Path

from serving import MIB, SNAPSHOTS, Server, serve

from trials.ledger import Ledger
from trials.promises import Setup, check, expect

DISK_MIB = 24
ROUNDS = 10
UPLOADS_WHEN_FULL = 10
FULL = "507 disk_full"
IN_OWN_NAMESPACE = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
MOUNT_THEN_RUN = f'mount -t tmpfs -o size={DISK_MIB}m small "$0" && exec "$@"'


def fill(filler: Path, leave_bytes: int) -> None:
    with filler.open("ab", buffering=0) as file:
        try:
            while True:
                file.write(bytes(MIB))
        except OSError as error:
            check(error.errno == errno.ENOSPC, f"the filler meets a full disk: it met {error}")
        file.truncate(max(0, file.tell() - leave_bytes))


def use_while_full(setup: Setup, server: Server, ledger: Ledger) -> int:
    """The room that is left makes uploads fail at different stages. Returns how many did."""
    filler, dice = server.folder / "filler", setup.dice
    fill(filler, leave_bytes=dice.randrange(MIB))
    answers = [
        ledger.upload(server, dice.randbytes(dice.randrange(MIB // 4))) for _ in range(UPLOADS_WHEN_FULL)
    ]
    refused = sum(expect(answer, "an upload", "201", FULL).outcome == FULL for answer in answers)

    fill(filler, leave_bytes=0)
    while saved_bytes := server.metric("disk_cache_bytes"):
        expect(ledger.upload(server, dice.randbytes(MIB)), "an upload", "201", FULL)
        check(server.metric("disk_cache_bytes") < saved_bytes, "saved analyses give way to uploads")
        fill(filler, leave_bytes=0)
    expect(ledger.upload(server, dice.randbytes(MIB)), "an upload to a full disk", FULL)
    id = next(iter(ledger.endings))
    expect(server.post_json(f"{SNAPSHOTS}/{id}/pins", {"device": 0, "text": "here"}), "a pin", "201", FULL)
    for route in ["/", f"/s/{id}", f"{SNAPSHOTS}/{id}/export/csv"]:
        check(server.get(route).status == HTTPStatus.OK, f"{route} opens on a full disk")
    expect(ledger.delete(server, id), "a deletion on a full disk", "204")
    filler.unlink()
    return refused + 1


def run(setup: Setup) -> str:
    ledger, refused = Ledger(), 0
    with tempfile.TemporaryDirectory() as folder:
        with serve(*IN_OWN_NAMESPACE, MOUNT_THEN_RUN, folder, setup.binary, folder=folder) as server:
            for number in range(ROUNDS):
                expect(ledger.upload(server, bytes([number])), "an upload with room to spare", "201")
                refused += use_while_full(setup, server, ledger)
            expect(ledger.upload(server, b"last"), "an upload with room to spare", "201")
            check(ledger.audit_with_folder(server) == ledger.endings, "a refused upload leaves nothing")
    return f"A disk full {ROUNDS} times: {refused} uploads got {FULL}; {ledger}, no stray file."
