"""Stored files that rot, shrink or vanish under a running server."""

from __future__ import annotations

import random
from pathlib import Path

from serving import SNAPSHOTS, serve

from trials.ledger import Ledger
from trials.promises import Setup, check, expect

ROUNDS = 25
DAMAGED = "500 stored_file_damaged"
# The rest of a zstd frame's header has bits that no decoder looks at.
HEADER_BYTES = 6


def flip_byte(file: Path, dice: random.Random) -> None:
    content = bytearray(file.read_bytes())
    content[dice.randrange(HEADER_BYTES, len(content))] ^= 0xFF
    file.write_bytes(content)


def cut_short(file: Path, dice: random.Random) -> None:
    file.write_bytes(file.read_bytes()[: dice.randrange(file.stat().st_size)])


def swap(file: Path, dice: random.Random) -> None:
    """For another upload's file, as a restore that went wrong would."""
    file.write_bytes(dice.choice(sorted(set(file.parent.glob(f"*{file.suffix}")) - {file})).read_bytes())


HARMS = [flip_byte, cut_short, swap, lambda file, _: file.write_bytes(b""), lambda file, _: file.unlink()]


def run(setup: Setup) -> str:
    ledger = Ledger()
    with serve(setup.binary, "--cache=0", "--disk-cache=0") as server:
        for number, harm in enumerate(HARMS * ROUNDS):
            before, ending = set(server.folder.glob("files/*")), b"file %d" % number
            id = expect(ledger.upload(server, ending), "an upload", "201").json()["id"]
            (file,) = set(server.folder.glob("files/*")) - before
            # It pushes the first one's analysis out of the cache.
            other = expect(ledger.upload(server, b""), "an upload", "201").json()["id"]
            harm(file, setup.dice)
            for route in [f"/s/{id}", f"{SNAPSHOTS}/{id}", f"{SNAPSHOTS}/{id}/original"]:
                expect(server.get(route), f"{route} after {harm.__name__}", DAMAGED)
            expect(server.get(f"/s/{other}"), "another upload", "200")
            expect(ledger.upload(server, ending), "the same file again", "201")
        check(ledger.audit_with_folder(server) == ledger.endings, "the library lists every upload")
    return (
        f"{len(HARMS) * ROUNDS} files damaged: each got {DAMAGED}, and uploading it again repaired its link."
    )
