"""Tells the user about a file that was written: its headline, and its link on a server."""

from __future__ import annotations

import base64
import dataclasses
import json
import os
import shutil
import subprocess
import sysconfig
import time
from typing import Any
from urllib.error import HTTPError
from urllib.parse import unquote, urlencode, urlsplit
from urllib.request import Request, urlopen

from ._harmless import say
from ._options import Options

# The job waits for the upload, so a server that is away must not hold it up for long.
REACH_SECONDS, ANSWER_SECONDS = 10, 600
BUSY_ATTEMPTS, BUSY_SECONDS = 20, 3


@dataclasses.dataclass(frozen=True)
class Rank:
    number: int
    world_size: int
    restarts: int
    run_key: str | None


def publish(path: str, options: Options, rank: Rank | None) -> None:
    own = f"rank {rank.number}: " if rank else ""
    binary = options.binary or shutil.which("vramscope", path=sysconfig.get_path("scripts"))
    headline = _local_headline(binary, path) if binary else None
    if headline:
        say(own + headline)
    if not options.server:
        if options.job:
            say(f"{own}no server was given, so this is not added to the history of {options.job}.")
        return
    server = _Server(options.server)
    try:
        answer = server.upload(path, options, rank)
        if not headline:
            say(own + _headline(server.get(f"/api/v1/snapshots/{answer['snapshot_ids'][0]}")))
    except (OSError, ValueError) as error:
        say(f"{own}the upload failed ({error}). Send {path} later with `vramscope upload`.")
        return
    say(own + answer["peak_url"])
    if history := answer.get("job_url"):
        say(f"{own}history: {history}")
    if "VRAMSCOPE_RUN_KEY" not in os.environ:
        say(f"{own}delete token: {answer['delete_token']}")


def _local_headline(binary: str, path: str) -> str | None:
    report = subprocess.run(
        [binary, "report", "--format=json", path], stdin=subprocess.DEVNULL, capture_output=True
    )
    return _headline(json.loads(report.stdout)) if report.returncode == 0 else None


def _headline(report: dict[str, Any]) -> str:
    return next(
        str(each["headline"]) for each in report["devices"] if each["device"] == report["default_device"]
    )


class _Server:
    def __init__(self, address: str) -> None:
        url = urlsplit(address)
        self._base = url._replace(netloc=url.netloc.rpartition("@")[2]).geturl().rstrip("/")
        self._authorization = None
        if token := os.environ.get("VRAMSCOPE_TOKEN", "").strip():
            self._authorization = f"Bearer {token}"
        elif url.username:
            login = unquote(f"{url.username}:{url.password or ''}")
            self._authorization = "Basic " + base64.b64encode(login.encode()).decode()

    def get(self, route: str) -> dict[str, Any]:
        return dict(json.loads(self._send(Request(self._base + route), ANSWER_SECONDS)))

    def upload(self, path: str, options: Options, rank: Rank | None) -> dict[str, Any]:
        query: dict[str, object] = {
            "name": os.path.basename(path),
            "title": options.title or "",
            "job": options.job or "",
        }
        headers = {"Content-Length": str(os.path.getsize(path)), "Content-Type": "application/octet-stream"}
        if rank and rank.run_key:
            query.update(ranks=rank.world_size, attempt=rank.restarts)
            headers["Vramscope-Run"] = rank.run_key
        self._send(Request(f"{self._base}/healthz"), REACH_SECONDS)
        attempts_left = BUSY_ATTEMPTS
        while True:
            try:
                with open(path, "rb") as file:
                    request = Request(f"{self._base}/api/v1/snapshots?{urlencode(query)}", file, headers)
                    return dict(json.loads(self._send(request, ANSWER_SECONDS)))
            except BlockingIOError:
                if (attempts_left := attempts_left - 1) == 0:
                    raise
                time.sleep(BUSY_SECONDS)

    def _send(self, request: Request, seconds: float) -> bytes:
        if self._authorization:
            request.add_unredirected_header("Authorization", self._authorization)
        try:
            with urlopen(request, timeout=seconds) as answer:
                return bytes(answer.read())
        except HTTPError as failure:
            if failure.code == 401:
                raise OSError("the server needs its token in VRAMSCOPE_TOKEN") from None
            if failure.headers.get_content_type() != "application/json":
                raise
            error = json.load(failure).get("error", {})
            raise (BlockingIOError if error.get("code") == "busy" else OSError)(
                error.get("message", failure)
            ) from None
