"""Clients that hang up in the middle of an upload or a download, beside others that do not."""

from __future__ import annotations

import random
import socket
import struct

from serving import SNAPSHOTS, Server, serve

from trials.ledger import Ledger
from trials.promises import Setup, check, eventually, expect

DROPS = 300
DROPPED_ENDING = b"dropped"
RESET_ON_CLOSE = struct.pack("ii", 1, 0)


def upload_request(body: bytes, kind: str) -> bytes:
    head = f"POST {SNAPSHOTS} HTTP/1.1\r\nHost: localhost\r\nContent-Type: {kind}\r\n"
    return f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body


def hang_up(server: Server, request: bytes, dice: random.Random, read_bytes: int = 0) -> None:
    with socket.create_connection(server.address) as connection:
        if dice.random() < 0.5:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, RESET_ON_CLOSE)
        connection.sendall(request)
        if read_bytes:
            connection.recv(read_bytes, socket.MSG_WAITALL)


def holds_nothing(server: Server) -> bool:
    """An upload on its way in is a file without a name, which only its handle shows."""
    is_spooling = any("(deleted)" in str(handle.resolve()) for handle in (server.proc / "fd").iterdir())
    return not is_spooling and server.metric("analyses_running") == 0


def run(setup: Setup) -> str:
    ledger, dice = Ledger(), setup.dice
    file = ledger.snapshot + DROPPED_ENDING
    part = b'--edge\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n' + file + b"\r\n"
    uploads = [
        upload_request(file, "application/octet-stream"),
        upload_request(part + part + b"--edge--", "multipart/form-data; boundary=edge"),
    ]
    with serve(setup.binary) as server:
        id = expect(ledger.upload(server, b""), "an upload", "201").json()["id"]
        download = f"GET {SNAPSHOTS}/{id}/export/perfetto HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()
        with ledger.traffic(server, dice):
            for _ in range(DROPS):
                request = dice.choice(uploads)
                hang_up(server, request[: dice.randrange(len(request))], dice)
                hang_up(server, download, dice, read_bytes=dice.randrange(len(file) // 10))
        eventually(lambda: holds_nothing(server), "dropped uploads give back their workers and files")
        check(ledger.audit_with_folder(server) == ledger.endings, "a dropped upload leaves nothing")
    return f"{DROPS} uploads and {DROPS} downloads dropped: {ledger} beside them, no stray file."
