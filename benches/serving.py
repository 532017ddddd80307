"""A real server on loopback, for the benchmarks and the stress trials."""

from __future__ import annotations

import contextlib
import http.client
import io
import json
import os
import re
import subprocess
import tempfile
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import IO, Any, Union
from urllib.parse import urlencode

MIB = 1 << 20
SNAPSHOTS = "/api/v1/snapshots"
TIMEOUT_SECONDS = 120
# The developer's own settings may name a real database.
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("VRAMSCOPE_")}

Body = Union[bytes, IO[bytes], Iterable[bytes]]


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self) -> dict[str, Any]:
        return json.loads(self.body)

    @property
    def outcome(self) -> str:
        """Such as `201`, or `507 disk_full` for a failure."""
        if self.status < HTTPStatus.BAD_REQUEST:
            return str(self.status)
        return f"{self.status} {self.json()['error']['code']}"


class Server:
    """Like a browser, each thread that talks to it keeps a connection open."""

    def __init__(self, command: Sequence[str], folder: str) -> None:
        options = ["--listen", "127.0.0.1:0", "--data-dir", folder, "--log", "off"]
        self.process = subprocess.Popen(
            [*command, *options],
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=ENVIRONMENT,
            text=True,
        )
        announcement = re.search(r"http://127\.0\.0\.1:(\d+)", self.process.stdout.readline())
        if not announcement:
            raise RuntimeError(f"This did not start a server: {' '.join(self.process.args)}")
        self.address = ("127.0.0.1", int(announcement[1]))
        self.proc = Path(f"/proc/{self.process.pid}")
        # As the server sees it, which differs if it has mounts of its own.
        self.folder = Path(f"{self.proc}/root{folder}")
        self._thread = threading.local()

    def request(
        self,
        method: str,
        route: str,
        body: Body | None = None,
        headers: dict[str, str] | None = None,
    ) -> Answer:
        if not hasattr(self._thread, "connection"):
            self._thread.connection = http.client.HTTPConnection(*self.address, TIMEOUT_SECONDS)
        connection = self._thread.connection
        if isinstance(body, io.IOBase):
            # Python's own copying would take a core from the server.
            length = {"Content-Length": str(os.fstat(body.fileno()).st_size)}
            connection.request(method, route, headers={**length, **(headers or {})})
            connection.sock.sendfile(body)
        else:
            connection.request(method, route, body, headers or {})
        response = connection.getresponse()
        return Answer(response.status, response.headers, response.read())

    def get(self, route: str) -> Answer:
        return self.request("GET", route)

    def post_json(self, route: str, value: object) -> Answer:
        return self.request("POST", route, json.dumps(value).encode(), {"Content-Type": "application/json"})

    def upload(self, file: Body, **labels: str) -> Answer:
        return self.request("POST", f"{SNAPSHOTS}?{urlencode(labels)}", file)

    def metric(self, name: str) -> int:
        return int(
            re.search(rf"^vramscope_{name} (\d+)", self.get("/metrics").body.decode(), re.MULTILINE)[1]
        )

    def peak_mib(self) -> float:
        return self._status_mib("VmHWM")

    def own_mib(self) -> float:
        """Without the pages of mapped files, which the system takes back when it needs them."""
        return self._status_mib("RssAnon")

    def _status_mib(self, field: str) -> float:
        return int(re.search(rf"{field}:\s*(\d+)", (self.proc / "status").read_text())[1]) / 1024


@contextlib.contextmanager
def serve(*command: str, folder: str | None = None) -> Iterator[Server]:
    """Ends the server with SIGKILL. Without a `folder`, its data goes with it."""
    with contextlib.nullcontext(folder) if folder else tempfile.TemporaryDirectory() as data:
        server = Server(command, data)
        try:
            yield server
        finally:
            server.process.kill()
            server.process.communicate()
