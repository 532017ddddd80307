"""The database and the bucket going away and coming back, under uploads and deletions."""

from __future__ import annotations

import contextlib
import os
import socket
import socketserver
import threading
import time
from collections import Counter
from http import HTTPStatus
from urllib.parse import urlsplit

from serving import serve

from trials.ledger import Ledger
from trials.promises import Setup, check, eventually, expect

ROUNDS = 5
LONGEST_SPELL_SECONDS = 1
NO_DATABASE, NO_STORAGE = "503 database_unavailable", "503 storage_unavailable"
# As in scripts/with-servers.
BUCKET = ["--storage-url=s3://vramscope/stress", "--s3-access-key=test-access", "--s3-secret-key=test-secret"]


class Relay(socketserver.ThreadingTCPServer):
    """Passes connections on to a loopback port. While it is down, it cuts each at its next bytes."""

    daemon_threads = True

    def __init__(self, target_url: str) -> None:
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self.target_port = urlsplit(target_url).port
        self.url = target_url.replace(f":{self.target_port}", f":{self.server_address[1]}")
        self.is_up = True
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def finish_request(self, client: socket.socket, _: object) -> None:
        with socket.create_connection(("127.0.0.1", self.target_port)) as target:
            threading.Thread(target=self.pass_on, args=(target, client), daemon=True).start()
            self.pass_on(client, target)

    def pass_on(self, source: socket.socket, sink: socket.socket) -> None:
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            while (chunk := source.recv(1 << 16)) and self.is_up:
                sink.sendall(chunk)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


def run(setup: Setup) -> str:
    check("VRAMSCOPE_TEST_POSTGRES" in os.environ, "this runs under scripts/with-servers")
    database, bucket = (Relay(os.environ[f"VRAMSCOPE_TEST_{name}"]) for name in ["POSTGRES", "S3"])
    stores = [f"--database-url={database.url}/postgres", f"--s3-endpoint={bucket.url}", *BUCKET]
    ledger = Ledger()
    with serve(setup.binary, *stores) as server:
        with ledger.traffic(server, setup.dice, failures=(NO_DATABASE, NO_STORAGE)):
            for relay, failure in [(database, NO_DATABASE), (bucket, NO_STORAGE)] * ROUNDS:
                time.sleep(setup.dice.uniform(0, LONGEST_SPELL_SECONDS))
                relay.is_up = False
                expect(server.get("/readyz"), "/readyz in an outage", failure)
                expect(server.get("/healthz"), "/healthz in an outage", "200")
                time.sleep(setup.dice.uniform(0, LONGEST_SPELL_SECONDS))
                relay.is_up = True
                eventually(lambda: server.get("/readyz").status == HTTPStatus.OK, "the server recovers")
                expect(ledger.upload(server, b"after"), "an upload after an outage", "201")
        ledger.audit(server)
    failures = ", ".join(f"{count} got {failure}" for failure, count in Counter(ledger.failures).items())
    return f"{2 * ROUNDS} outages of PostgreSQL and S3: {failures}; {ledger}."
