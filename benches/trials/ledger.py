"""Clients that upload and delete, and a record of what the server promised them."""

from __future__ import annotations

import contextlib
import itertools
import random
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from http.client import HTTPException

from serving import SNAPSHOTS, Answer, Server

from trials.promises import check, eventually, expect, fixture

CLIENTS = 3
# This many uploads in a row share a file while others delete it. No later one could repair its loss.
UPLOADS_OF_A_FILE = 4
DELETED_SHARE = 0.8
OWN_FILES = ("catalogue.db", "lock", "reserve", "token", "vramscope-storage.json")


class Ledger:
    """A request that got no answer, or a failure, may have happened or not, so it is in no list."""

    def __init__(self) -> None:
        self.snapshot = fixture("labelled/resnet18.python-whole")
        self.endings: dict[str, bytes] = {}
        self.tokens: dict[str, str] = {}
        self.deleted: set[str] = set()
        self.failures: list[str] = []
        self.numbers = itertools.count()

    def __str__(self) -> str:
        return f"{len(self.endings)} uploads kept whole, {len(self.deleted)} deleted"

    def upload(self, server: Server, ending: bytes) -> Answer:
        answer = server.upload(self.snapshot + ending)
        if answer.status == HTTPStatus.CREATED:
            id = answer.json()["id"]
            self.endings[id], self.tokens[id] = ending, answer.json()["delete_token"]
        return answer

    def delete(self, server: Server, id: str) -> Answer:
        del self.endings[id]
        token = {"Vramscope-Delete-Token": self.tokens[id]}
        answer = server.request("DELETE", f"{SNAPSHOTS}/{id}", headers=token)
        if answer.status in (HTTPStatus.NO_CONTENT, HTTPStatus.ACCEPTED):
            self.deleted.add(id)
        return answer

    @contextlib.contextmanager
    def traffic(
        self, server: Server, dice: random.Random, failures: tuple[str, ...] = (), is_killed: bool = False
    ) -> Iterator[None]:
        """Uploads and deletes while the block runs. Only the `failures` named may occur."""
        done = threading.Event()

        def succeeds(answer: Answer, what: str, success: str) -> bool:
            if expect(answer, what, success, *failures).outcome != success:
                self.failures.append(answer.outcome)
            return answer.outcome == success

        def client(dice: random.Random) -> None:
            with contextlib.suppress(OSError, HTTPException) if is_killed else contextlib.nullcontext():
                while not done.is_set():
                    answer = self.upload(server, b"%d" % (next(self.numbers) // UPLOADS_OF_A_FILE))
                    if succeeds(answer, "an upload", "201") and dice.random() < DELETED_SHARE:
                        deletion = self.delete(server, answer.json()["id"])
                        # In an outage, a file may stay for the sweep.
                        if not (failures and deletion.status == HTTPStatus.ACCEPTED):
                            succeeds(deletion, "a deletion", "204")

        with ThreadPoolExecutor(CLIENTS) as pool:
            clients = [pool.submit(client, random.Random(dice.random())) for _ in range(CLIENTS)]
            try:
                yield
            finally:
                done.set()
        for finished in clients:
            finished.result()

    def audit(self, server: Server) -> dict[str, bytes]:
        """Checks the library against the record, and returns each listed upload's ending."""
        check(self.endings, "some uploads were kept")
        endings = {}
        for id in listed_ids(server):
            file = expect(server.get(f"{SNAPSHOTS}/{id}/original"), "a listed upload", "200").body
            check(file.startswith(self.snapshot), f"{id} is whole")
            endings[id] = file[len(self.snapshot) :]
        check(self.endings.items() <= endings.items(), "every upload answered 201 has its bytes")
        for id in self.endings:
            expect(server.get(f"{SNAPSHOTS}/{id}"), "the report of an upload", "200")
        for id in self.deleted:
            expect(server.get(f"{SNAPSHOTS}/{id}"), "a deleted upload", "410 deleted")
        return endings

    def audit_with_folder(self, server: Server) -> dict[str, bytes]:
        endings = self.audit(server)

        def stored_files() -> int:
            """A saved analysis counts too if its upload's file has gone."""
            paths = [path for path in server.folder.rglob("*") if path.is_file()]
            analyses = {f"{path.stem}.analysis" for path in paths if path.suffix == ".zst"}
            return sum(not path.name.startswith(OWN_FILES) and path.name not in analyses for path in paths)

        eventually(lambda: stored_files() == len(set(endings.values())), "no stray file remains")
        return endings


def listed_ids(server: Server) -> Iterator[str]:
    for page in itertools.count(1):
        listing = expect(server.get(f"{SNAPSHOTS}?page={page}"), "the library", "200").json()
        yield from (upload["id"] for upload in listing["uploads"])
        if not listing["has_more"]:
            return
